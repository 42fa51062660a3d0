"""Residuals of lifetimes. Under delayed entry, survival is counted from entry."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.lifetime import Lifetime


def residuals(
    kind: str, family: Lifetime, response: Array, eta: list[Array], rng: np.random.Generator
) -> Array:
    """`deviance` is positive for an early event, and `quantile` for a late one."""
    event = response[1] < np.inf
    hazard = np.clip(_cumulative_hazard(family, response, eta, rng), 1e-300, 1e300)
    if kind == "quantile":
        # Beyond a censoring time, the hazard still to come is standard exponential.
        return -special.ndtri_exp(-hazard - ~event * rng.standard_exponential(hazard.shape))
    martingale = event - hazard
    return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + event * np.log(hazard)), 0))


def _cumulative_hazard(
    family: Lifetime, response: Array, eta: list[Array], rng: np.random.Generator
) -> Array:
    """At each row's time. An event known only to an interval is placed in it by a fitted draw."""
    lower, upper = response[0], response[1]
    log_survival = family.log_survival(lower, eta)
    if (bracketed := (lower < upper) & (upper < np.inf)).any():
        fall = np.expm1(family.log_survival(upper, eta) - log_survival)
        log_survival = log_survival + np.where(
            bracketed, np.log1p(rng.random(lower.shape) * fall), 0
        )
    if len(response) > 2:
        log_survival = log_survival - family.log_survival(response[2], eta)
    return -log_survival

"""Residuals of lifetimes. Under delayed entry, survival is counted from entry."""

from collections.abc import Callable

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.family import Family
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.simulation.value_residuals import glm_residuals


def residuals(
    kind: str, family: Family, response: Array, eta: list[Array], rng: np.random.Generator
) -> Array:
    if isinstance(family, Glm):
        return glm_residuals(kind, family, response, eta, rng)
    return KINDS[kind](response[1] < np.inf, _cumulative_hazard(family, response, eta, rng), rng)


def all_residuals(
    family: Family, response: Array, eta: list[Array], rng: np.random.Generator
) -> dict[str, Array]:
    hazard = _cumulative_hazard(family, response, eta, rng)
    return {kind: function(response[1] < np.inf, hazard, rng) for kind, function in KINDS.items()}


def _deviance(event: Array, hazard: Array, _: np.random.Generator) -> Array:
    """Positive for an early event."""
    martingale = event - hazard
    return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + event * np.log(hazard)), 0))


def _quantile(event: Array, hazard: Array, rng: np.random.Generator) -> Array:
    """Positive for a late one. Beyond a censoring time, the hazard still to come is exponential."""
    return -special.ndtri_exp(-hazard - ~event * rng.standard_exponential(hazard.shape))


KINDS: dict[str, Callable[[Array, Array, np.random.Generator], Array]] = {
    "cox_snell": lambda event, hazard, _: hazard,
    "martingale": lambda event, hazard, _: event - hazard,
    "deviance": _deviance,
    "quantile": _quantile,
}


def _cumulative_hazard(
    family: Family, response: Array, eta: list[Array], rng: np.random.Generator
) -> Array:
    """At each row's time. An event known only to an interval is placed in it by a fitted draw."""
    assert isinstance(family, Lifetime)
    lower, upper = response[0], response[1]
    log_survival = family.log_survival(lower, eta)
    if (bracketed := (lower < upper) & (upper < np.inf)).any():
        fall = np.expm1(family.log_survival(upper, eta) - log_survival)
        log_survival = log_survival + np.where(
            bracketed, np.log1p(rng.random(lower.shape) * fall), 0
        )
    if len(response) > 2:
        log_survival = log_survival - family.log_survival(response[2], eta)
    return np.clip(-log_survival, 1e-300, 1e300)

"""Lifetimes drawn from a fit, and residuals of lifetimes. Under delayed entry, survival counts from entry."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.family import Family
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.simulation.follow_up import FollowUpScheme


def time_residuals(
    kind: str, family: Family, response: Array, eta: list[Array], rng: Generator
) -> Array:
    return KINDS[kind](response[1] < np.inf, _cumulative_hazard(family, response, eta, rng), rng)


def all_residuals(
    family: Family, response: Array, eta: list[Array], rng: Generator
) -> dict[str, Array]:
    hazard = _cumulative_hazard(family, response, eta, rng)
    return {kind: function(response[1] < np.inf, hazard, rng) for kind, function in KINDS.items()}


def _deviance(event: Array, hazard: Array, _: Generator) -> Array:
    """The deviance residual, which is positive for an early event."""
    martingale = event - hazard
    return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + event * np.log(hazard)), 0))


def _quantile(event: Array, hazard: Array, rng: Generator) -> Array:
    """The quantile residual, positive for a late event. After censoring, the hazard still to come is exponential."""
    return -special.ndtri_exp(-hazard - ~event * rng.standard_exponential(hazard.shape))


KINDS: dict[str, Callable[[Array, Array, Generator], Array]] = {
    "cox_snell": lambda event, hazard, _: hazard,
    "martingale": lambda event, hazard, _: event - hazard,
    "deviance": _deviance,
    "quantile": _quantile,
}


def _cumulative_hazard(family: Family, response: Array, eta: list[Array], rng: Generator) -> Array:
    """The cumulative hazard at each row's time. An event known only to an interval is placed in it by a draw."""
    assert isinstance(family, Lifetime)
    lower, upper = response[0], response[1]
    log_survival = family.log_survival(lower, eta)
    if (bracketed := (lower < upper) & (upper < np.inf)).any():
        fall = np.expm1(family.log_survival(upper, eta) - log_survival)
        within = np.log1p(rng.random(lower.shape) * fall)
        log_survival = log_survival + np.where(bracketed, within, 0)
    if len(response) > 2:
        log_survival = log_survival - family.log_survival(response[2], eta)
    return np.clip(-log_survival, 1e-300, 1e300)


def draw_log_times(
    family: Lifetime,
    eta: list[Array],
    entry: Array | None,
    time_scale: TimeScale,
    strata: Array | None,
    rng: Generator,
) -> Array:
    """Draw log lifetimes, given survival to each row's log time of entry, if it has one."""
    log_survival = -rng.standard_exponential(eta[0].shape)
    if entry is None:
        return time_scale.times(family.log_time(log_survival, eta), strata)
    log_survival += family.log_survival(time_scale.read(entry, strata), eta)
    # A Cox baseline's step is spread back to the one before, which may precede the entry.
    return np.maximum(time_scale.times(family.log_time(log_survival, eta), strata), entry + 1e-6)


class TimeObserver(NamedTuple):
    """Simulated lifetimes are censored and inspected as the real ones were."""

    residual: str
    follow_up: FollowUpScheme
    time_scale: TimeScale

    def draw(self, model: Model, eta: list[Array], rng: Generator) -> Array:
        assert isinstance(model.family, Lifetime)
        entry = model.response[2:]
        first = entry[0] if len(entry) else None
        times = draw_log_times(model.family, eta, first, self.time_scale, model.baselines, rng)
        bounds = np.log(self.follow_up.observe(np.clip(np.exp(times), 1e-300, 1e300), rng))
        return np.concatenate([bounds, np.broadcast_to(entry[:, None], (len(entry), *times.shape))])

    def measure(self, model: Model, response: Array, eta: list[Array], rng: Generator) -> Array:
        values = time_residuals(self.residual, model.family, response, eta, rng)
        return values.reshape(-1, model.rows)

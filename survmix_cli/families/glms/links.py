"""Links from a mean μ to its predictor η."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, exp, log, log1mexp, log1p, reciprocal, softplus
from survmix_cli.families.lifetimes.lognormal import log_normal_cdf
from survmix_cli.families.lifetimes.weibull import gumbel_log_cdf


class Link(NamedTuple):
    name: str
    forward: Callable[[Array], Array]
    mean: Callable[[Jet], Jet]
    log_mean: Callable[[Jet], Jet]
    log_rest: Callable[[Jet], Jet]  # log(1 − μ)
    open_sides: tuple[int, ...] = ()  # where η runs to infinity as μ nears 0 (−1) or 1 (+1)
    ratio: str | None = None  # what the exponential of a difference in η is a ratio of

    def inverse(self, eta: Array) -> Array:
        return self.mean(Jet(eta)).value

    def slope(self, eta: Array) -> Array:
        return self.mean(Jet.variable(eta, 0, 1)).derivative(0) + 0 * eta


def _onto_probabilities(
    name: str,
    forward: Callable[[Array], Array],
    log_mean: Callable[[Jet], Jet],
    log_rest: Callable[[Jet], Jet],
    ratio: str | None = None,
) -> Link:
    return Link(name, forward, lambda eta: exp(log_mean(eta)), log_mean, log_rest, (-1, 1), ratio)


def _in_own_units(name: str, forward: Callable[[Array], Array], mean: Callable[[Jet], Jet]) -> Link:
    return Link(name, forward, mean, lambda eta: log(mean(eta)), lambda eta: log1p(-mean(eta)))


def _gumbel_log_survival(eta: Jet) -> Jet:
    return -exp(Jet(np.minimum(eta.value, 300), eta.terms, eta.order))


_ALL = (
    _onto_probabilities(
        "logit", special.logit, lambda e: -softplus(-e), lambda e: -softplus(e), "odds"
    ),
    _onto_probabilities("probit", special.ndtri, log_normal_cdf, lambda e: log_normal_cdf(-e)),
    _onto_probabilities(
        "cloglog",
        lambda mu: np.log(-np.log1p(-mu)),
        gumbel_log_cdf,
        _gumbel_log_survival,
        "hazards",
    ),
    Link(
        "log",
        np.log,
        exp,
        lambda e: e,
        lambda e: log1mexp(e) + 0 * np.log(-e.value),
        (-1,),
        "means",
    ),
    _in_own_units("identity", np.positive, lambda eta: eta),
    _in_own_units("inverse", np.reciprocal, reciprocal),
    _in_own_units("sqrt", np.sqrt, lambda eta: eta * eta),
)
LINKS = {link.name: link for link in _ALL}

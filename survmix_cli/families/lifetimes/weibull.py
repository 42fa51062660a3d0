"""The Weibull distribution, and with σ = 1 the exponential. Z = (log T − μ)/σ is minimum Gumbel:

log f(z) = z − eᶻ,    log S(z) = −eᶻ.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Part, exp, primitive
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.special import log_gamma


@primitive
def gumbel_log_cdf(z: Part) -> Iterator[Part]:
    """log G(z) for G = 1 − exp(−eᶻ)."""
    inside = np.clip(z, -600, 6.5)  # below this log G is z, and above it zero
    hazard = np.exp(inside)
    odds = 1 / np.expm1(hazard)
    yield np.minimum(z - inside, 0) - np.log1p(odds)
    yield (slope := hazard * odds)
    yield (curvature := slope * (1 - hazard - slope))
    yield curvature * (1 - hazard - slope) - slope * (hazard + curvature)


class Weibull(Lifetime):
    location_is = "the 63% quantile"

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return z * np.where(exact, 1.0, 0.0) - exp(z)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return gumbel_log_cdf(z)

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        return np.log(-log_survival)


class WeibullMean(Weibull):
    """Predictors for log E[T] and the log of the Weibull shape k = 1/σ."""

    location_is = "the mean"

    def parameters(self, eta: Sequence[Jet]) -> tuple[Jet, Jet, Jet]:
        log_mean, log_sigma = eta[0], -eta[1]
        return log_mean - log_gamma(1 + exp(log_sigma)), log_sigma, Jet(0.0)

    def predictor_values(self, mu: Part, log_sigma: Part, shape: float) -> list[Part]:
        return [mu + log_gamma(Jet(1 + np.exp(log_sigma))).value, -log_sigma]

"""The Weibull distribution, and with σ = 1 the exponential. Z = (log T − μ)/σ is minimum Gumbel:

log f(z) = z − eᶻ,    log S(z) = −eᶻ.
"""

from collections.abc import Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Part, exp
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.special import log_gamma


def gumbel_log_cdf(z: Array) -> tuple[Array, Array, Array]:
    """log G(z) for G = 1 − exp(−eᶻ), with its first two derivatives."""
    inside = np.clip(z, -600, 6.5)  # below this log G is z, and above it zero
    hazard = np.exp(inside)
    odds = 1 / np.expm1(hazard)
    slope = hazard * odds
    return np.minimum(z - inside, 0) - np.log1p(odds), slope, slope * (1 - hazard - slope)


class Weibull(Lifetime):
    location_is = "the 63% quantile"

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        event, log_survival = exact.astype(float), -np.exp(z.value)
        return z.chain(event * z.value + log_survival, event + log_survival, log_survival)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return z.chain(*gumbel_log_cdf(z.value))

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

"""The exponentiated Weibull, F = Gᵃ with G = 1 − exp(−eᶻ); with σ = 1 the exponentiated exponential.

The shape predictor is log a (Moral et al. 2020).
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, by_rows, exp, log, log1mexp, where
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.lifetimes.weibull import gumbel_log_cdf


class ExponentiatedWeibull(Lifetime):
    start_shapes = (0.0, 2.0, -1.5)

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return by_rows(exact, _log_density, _log_survival, z, shape)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return exp(shape) * gumbel_log_cdf(z)

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        log_g = log1mexp(Jet(log_survival)).value * np.exp(-shape)
        return np.where(log_g < -300, log_g, np.log(-log1mexp(Jet(np.maximum(log_g, -300))).value))


def _log_density(z: Jet, log_a: Jet) -> Jet:
    """log a + (a − 1) log G + z − eᶻ."""
    log_g = gumbel_log_cdf(z)
    # Grouped as log(g/G) + a log G, which keeps its digits as a → 0.
    return log_a + (z - log_g - exp(z)) + exp(log_a) * log_g


def _log_survival(z: Jet, log_a: Jet) -> Jet:
    """1 − Gᵃ is G(log a + w) with w = log(−log G(z)), which holds up far in the tail."""
    hazard = exp(z)
    w = where(hazard.value > 40, -hazard, log(-gumbel_log_cdf(z)))  # far out, w = −eᶻ
    return gumbel_log_cdf(log_a + w)

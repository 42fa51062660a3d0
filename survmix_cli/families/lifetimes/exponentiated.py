"""The exponentiated Weibull, F = Gᵃ with G = 1 − exp(−eᶻ); with σ = 1 the exponentiated exponential.

The shape predictor is log a (Moral et al. 2020).
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, by_rows, exp, log1mexp
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.lifetimes.weibull import gumbel_log_cdf


class ExponentiatedWeibull(Lifetime):
    start_shapes = (0.0, 2.0, -1.5)

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return by_rows(exact, _log_density, _log_survival, z, shape)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return exp(shape) * z.chain(*gumbel_log_cdf(z.value))

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        log_g = log1mexp(Jet(log_survival)).value * np.exp(-shape)
        return np.where(log_g < -300, log_g, np.log(-log1mexp(Jet(np.maximum(log_g, -300))).value))


def _log_density(z: Jet, log_a: Jet) -> Jet:
    """log a + (a − 1) log G + z − eᶻ."""
    hazard = np.exp(z.value)
    log_g, slope, curvature = gumbel_log_cdf(z.value)
    # Grouped as log(g/G) + a log G, which keeps its digits as a → 0.
    log_ratio = z.chain(z.value - log_g - hazard, 1 - hazard - slope, -hazard - curvature)
    return log_a + log_ratio + exp(log_a) * z.chain(log_g, slope, curvature)


def _log_survival(z: Jet, log_a: Jet) -> Jet:
    """1 − Gᵃ is G(log a + w) with w = log(−log G(z)), which holds up far in the tail."""
    hazard = np.exp(z.value)
    log_g, slope, curvature = gumbel_log_cdf(z.value)
    far, w_slope = hazard > 40, slope / log_g  # far out, w = −eᶻ
    w = z.chain(
        np.where(far, -hazard, np.log(-log_g)),
        np.where(far, -hazard, w_slope),
        np.where(far, -hazard, curvature / log_g - w_slope * w_slope),
    )
    shifted = log_a + w
    return shifted.chain(*gumbel_log_cdf(shifted.value))

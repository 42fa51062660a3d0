"""The log-logistic distribution: Z is standard logistic."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lifetime import Lifetime


class Loglogistic(Lifetime):
    location_is = "the median"

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        event = exact.astype(float)
        # log S = −log(1 + eᶻ), in a form that cannot overflow; the hazard equals the cdf.
        log_survival = -np.maximum(z.value, 0) - np.log1p(np.exp(-np.abs(z.value)))
        log_cdf = z.value + log_survival
        survival, cdf = np.exp(log_survival), np.exp(log_cdf)
        slope, curvature = event * survival - cdf, -(1 + event) * cdf * survival
        return z.chain(event * log_cdf + log_survival, slope, curvature)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return self.log_density_or_survival(-z, shape, np.asarray(False))

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        return np.log(-np.expm1(log_survival)) - log_survival

"""The log-logistic distribution: Z is standard logistic."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, softplus
from survmix_cli.families.lifetimes.lifetime import Lifetime


class Loglogistic(Lifetime):
    location_is = "the median"

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        """The hazard equals the cdf."""
        return -softplus(z) - softplus(-z) * np.where(exact, 1.0, 0.0)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return self.log_density_or_survival(-z, shape, np.asarray(False))

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        return np.log(-np.expm1(log_survival)) - log_survival

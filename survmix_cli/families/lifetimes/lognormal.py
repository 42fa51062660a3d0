"""The lognormal distribution: Z is standard normal."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, by_rows
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.special import LOG_ROOT_2PI


class Lognormal(Lifetime):
    location_is = "the median"

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return by_rows(exact, log_normal_density, lambda z: self.log_cdf(-z, shape), z)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return log_normal_cdf(z)

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        return -special.ndtri_exp(log_survival)


def log_normal_cdf(z: Jet) -> Jet:
    value = special.log_ndtr(z.value)
    slope = np.exp(-0.5 * z.value**2 - LOG_ROOT_2PI - value)
    return z.chain(value, slope, -slope * (z.value + slope))


def log_normal_density(z: Jet) -> Jet:
    return z.chain(-0.5 * z.value**2 - LOG_ROOT_2PI, -z.value, -1.0)

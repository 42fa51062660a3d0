"""The lognormal distribution: Z is standard normal."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Part, by_rows, primitive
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


@primitive
def log_normal_cdf(z: Part) -> Iterator[Part]:
    yield (value := special.log_ndtr(z))
    yield (slope := np.exp(-0.5 * z**2 - LOG_ROOT_2PI - value))
    yield (curvature := -slope * (z + slope))
    yield -curvature * (z + 2 * slope) - slope


def log_normal_density(z: Jet) -> Jet:
    return z * z * -0.5 - LOG_ROOT_2PI

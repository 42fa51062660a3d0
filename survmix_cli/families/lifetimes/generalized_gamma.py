"""Prentice's generalized gamma: exp(QZ)/Q² is Gamma(1/Q², 1). Q = 1 is Weibull, Q = 0 lognormal.

The textbook formulas divide by Q. They are rearranged here so that a fit passes through Q = 0.
"""

from collections.abc import Iterator
from functools import partial
from math import factorial

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, Part, by_rows, exp, expm1, primitive, through, where
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.special import LOG_ROOT_2PI, polynomial, stirling_error

EXP_REMAINDER_SERIES = tuple(1 / factorial(power + 2) for power in range(13))
TEMME_SERIES = (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835), (-1 / 540, -1 / 288)
Q_STEP = 2e-4


class GeneralizedGamma(Lifetime):
    start_shapes = (1.0, 0.0, -1.0)

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return by_rows(exact, log_density, _log_survival, z, shape)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return _log_survival(-z, -shape)  # −Z has shape −Q

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        normal, tiny = -special.ndtri_exp(log_survival), np.abs(shape) < 1e-4
        q = np.where(tiny, 1.0, shape)
        k = 1 / q**2
        survival, cdf = np.exp(log_survival), -np.expm1(log_survival)
        below, above = np.where(q > 0, cdf, survival), np.where(q > 0, survival, cdf)
        gamma = np.where(below < 0.5, special.gammaincinv(k, below), special.gammainccinv(k, above))
        underflowed = (np.log(below) + special.gammaln(k + 1)) / k
        log_quantile = np.where(gamma > 1e-300, np.log(np.maximum(gamma, 1e-300)), underflowed)
        return np.where(tiny, normal - shape * (normal**2 + 2) / 6, (log_quantile - np.log(k)) / q)


def log_density(z: Jet, q: Jet) -> Jet:
    return -(z * z * _exp_remainder(q * z) + stirling_error(q * q) + LOG_ROOT_2PI)


def _exp_remainder(x: Jet) -> Jet:
    """(eˣ − 1 − x)/x²."""

    def alone(x: Jet) -> Jet:
        series = partial(polynomial, coefficients=EXP_REMAINDER_SERIES)
        return by_rows(np.abs(x.value) < 0.2, series, lambda x: (expm1(x) - x) / (x * x), x)

    return through(alone, x)


def _log_survival(z: Jet, q: Jet) -> Jet:
    return through(_from_the_density, z, q)


def _from_the_density(z: Jet, q: Jet) -> Jet:
    """∂ log S/∂z = −f/S, and each pass through that equation is right to one more order."""
    total = along_q = primitive(partial(_slopes_in_q, z.value))(q)
    for _ in range(z.order):
        hazard = exp(log_density(z, q) - total)  # where it is 0, its log's slopes may be infinite
        total = along_q - where(hazard.value > 0, hazard, Jet(0.0)).integral(0)
    return total


def _slopes_in_q(z: Part, q: Part) -> Iterator[Part]:
    """log S and its derivatives in Q alone. Those have no closed form, so they are differences."""

    def at(step: float) -> Part:
        return by_rows(np.abs(q + step) < 0.01, _temme, _incomplete_gamma, z, q + step).value

    yield (value := at(0.0))
    above, below = at(Q_STEP), at(-Q_STEP)
    yield (above - below) / (2 * Q_STEP)
    yield (above - 2 * value + below) / Q_STEP**2
    wide = 20 * Q_STEP
    yield (at(2 * wide) - 2 * at(wide) + 2 * at(-wide) - at(-2 * wide)) / (2 * wide**3)


def _incomplete_gamma(z: Part, q: Part) -> Jet:
    k = 1 / q**2
    log_x = np.log(k) + q * z
    x = np.exp(log_x)
    # Take the smaller tail of the gamma variable, whose digits are all good.
    tails = (lambda *kx: Jet(special.gammainc(*kx))), (lambda *kx: Jet(special.gammaincc(*kx)))
    log_tail = np.log(by_rows(x < k, *tails, k, x).value)
    divisor = np.where(x < k, k * (1 - x / (k + 1)), x - k + 1)
    leading = k * log_x - x - special.gammaln(k) - np.log(divisor)  # for a tail that underflows
    log_tail = np.where((log_tail < -700) | (log_x < -700), leading, log_tail)
    return Jet(np.where((x < k) == (q < 0), log_tail, np.log1p(-np.exp(log_tail))))


def _temme(z: Part, q: Part) -> Jet:
    """Temme's uniform expansion of the incomplete gamma function for large k = 1/Q²."""
    w = z * np.sqrt(2 * _exp_remainder(Jet(q * z)).value)
    log_normal_tail = special.log_ndtr(-w)
    hazard = np.exp(-0.5 * w**2 - LOG_ROOT_2PI - log_normal_tail)
    c0, c1 = (polynomial(q * w, series) for series in TEMME_SERIES)
    return Jet(log_normal_tail + np.log1p(hazard * q * (c0 + q**2 * c1)))

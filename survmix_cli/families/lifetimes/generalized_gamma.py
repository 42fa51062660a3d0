"""Prentice's generalized gamma: exp(QZ)/Q² is Gamma(1/Q², 1). Q = 1 is Weibull, Q = 0 lognormal.

The textbook formulas divide by Q. They are rearranged here so that a fit passes through Q = 0.
"""

from math import factorial

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, by_rows
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.special import LOG_ROOT_2PI, stirling_error

EXP_REMAINDER_SERIES = np.array([1 / factorial(power + 2) for power in range(11)])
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


def _remainder_series(x: Array) -> tuple[Array, Array, Array]:
    """The series of `_exp_remainder` and its two derivatives, by Horner's rule."""
    value = slope = half_curvature = np.zeros(())
    for coefficient in EXP_REMAINDER_SERIES[::-1]:
        half_curvature = half_curvature * x + slope
        slope = slope * x + value
        value = value * x + coefficient
    return value, slope, 2 * half_curvature


def _exp_remainder(x: Jet) -> Jet:
    """(eˣ − 1 − x)/x²."""
    small = np.abs(x.value) < 0.2
    far = np.where(small, 1.0, x.value)
    grown, square = np.expm1(far), far * far
    value = (grown - far) / square
    slope = (grown - 2 * far * value) / square
    curvature = (grown + 1 - 2 * value - 4 * far * slope) / square
    if small.any():
        value[small], slope[small], curvature[small] = _remainder_series(x.value[small])
    return x.chain(value, slope, curvature)


def _log_survival(z: Jet, q: Jet) -> Jet:
    """Derivatives in z follow from the density. Those in Q have no closed form: difference them."""
    value = _log_survival_value(z.value, q.value)
    if not (z.first or q.first):
        return Jet(value)
    density = log_density(Jet.variable(z.value, 0), Jet.variable(q.value, 1))
    by_z = -np.exp(density.value - value)
    total = z.chain(value, by_z, by_z * (density.first[0] - by_z))
    if not q.first:
        return total
    above, below = (_log_survival_value(z.value, q.value + step) for step in (Q_STEP, -Q_STEP))
    by_q = (above - below) / (2 * Q_STEP)
    cross = (z - z.value) * (q - q.value) * (by_z * (density.first[1] - by_q))
    return total + q.chain(0.0, by_q, (above - 2 * value + below) / Q_STEP**2) + cross


def _log_survival_value(z: Array, q: Array) -> Array:
    z, q = np.broadcast_arrays(z, q)
    log_survival = np.empty(z.shape)
    near_normal = np.abs(q) < 0.01
    for rows, method in ((near_normal, _temme), (~near_normal, _incomplete_gamma)):
        if rows.any():
            log_survival[rows] = method(z[rows], q[rows])
    return log_survival


def _incomplete_gamma(z: Array, q: Array) -> Array:
    k = 1 / q**2
    log_x = np.log(k) + q * z
    x = np.exp(log_x)
    # Take the smaller tail of the gamma variable, whose digits are all good.
    low = x < k
    log_tail = np.empty(z.shape)
    log_tail[low] = np.log(special.gammainc(k[low], x[low]))
    log_tail[~low] = np.log(special.gammaincc(k[~low], x[~low]))
    if (lost := (log_tail < -700) | (log_x < -700)).any():  # underflow: the leading terms do
        k, x, log_x = k[lost], x[lost], log_x[lost]
        divisor = np.where(x < k, k * (1 - x / (k + 1)), x - k + 1)
        log_tail[lost] = k * log_x - x - special.gammaln(k) - np.log(divisor)
    return np.where(low == (q < 0), log_tail, np.log1p(-np.exp(log_tail)))


def _temme(z: Array, q: Array) -> Array:
    """Temme's uniform expansion of the incomplete gamma function for large k = 1/Q²."""
    w = z * np.sqrt(2 * _exp_remainder(Jet(q * z)).value)
    log_normal_tail = special.log_ndtr(-w)
    hazard = np.exp(-0.5 * w**2 - LOG_ROOT_2PI - log_normal_tail)
    c0, c1 = (polynomial.polyval(q * w, series) for series in TEMME_SERIES)
    return log_normal_tail + np.log1p(hazard * q * (c0 + q**2 * c1))

"""Special functions of jets."""

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, exp, log, where

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def log_gamma(x: Jet) -> Jet:
    value, curvature = special.gammaln(x.value), trigamma(x.value) if x.curved else 0.0
    return x.chain(value, special.digamma(x.value), curvature) if x.first else Jet(value)


def polygamma(order: int, x: Jet) -> Jet:
    orders = range(order, order + (3 if x.first else 1))
    value, *slopes = (special.polygamma(n, x.value) for n in orders)
    return x.chain(value, *slopes) if slopes else Jet(value)


def trigamma(x: Array) -> Array:
    """ψ′(x) to ten digits, by recurrence and series: SciPy's polygamma is twenty times slower."""
    total = sum(1 / (x + shift) ** 2 for shift in range(7))
    r = 1 / (x + 7)
    r2 = r * r
    return total + r * (1 + r / 2 + r2 * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42 - r2 / 30))))


def log_rising(log_base: Jet, count: Array) -> Jet:
    """log[Γ(a + count)/(Γ(a)·a^count)], which tends to 0 as a grows, with all its digits."""
    a = np.exp(log_base.value) + 0 * count
    large = a > 20
    small, big = np.where(large, 1.0, a), np.where(large, a, 21.0)
    end, growth = big + count, np.log1p(count / big)
    (end_0, end_1, end_2), (big_0, big_1, big_2) = _stirling_in_k(end), _stirling_in_k(big)
    value = np.where(
        large,
        (end - 0.5) * growth - count + end_0 - big_0,
        special.gammaln(small + count) - special.gammaln(small) - count * np.log(small),
    )
    if not log_base.first:
        return Jet(value)
    share = count / end
    by_series = big * (growth + end_1 - big_1) - count + share / 2
    by_gamma = small * (special.digamma(small + count) - special.digamma(small)) - count
    slope = np.where(large, by_series, by_gamma)
    if not log_base.curved:
        return log_base.chain(value, slope, 0.0)
    series_2 = by_series + share * (count - 0.5 * big / end - 0.5) + big * big * (end_2 - big_2)
    gamma_2 = by_gamma + count + small * small * (trigamma(small + count) - trigamma(small))
    return log_base.chain(value, slope, np.where(large, series_2, gamma_2))


def stirling_error(r: Jet) -> Jet:
    """log Γ(k) less Stirling's approximation to it, at k = 1/r. It is smooth through r = 0."""
    small = r.value < 0.04
    log_k = -log(where(small, Jet(1.0), r))
    k = exp(log_k)
    direct = log_gamma(k) - (k - 0.5) * log_k + k - LOG_ROOT_2PI
    return where(small, r.chain(*_stirling_series(r.value)), direct)


def _stirling_series(r: Array) -> tuple[Array, Array, Array]:
    """The series of `stirling_error` for small r, with its two derivatives in r."""
    r2 = r * r
    value = r * (1 / 12 - r2 * (1 / 360 - r2 / 1260))
    return value, 1 / 12 - r2 * (1 / 120 - r2 / 252), r * (r2 / 63 - 1 / 60)


def _stirling_in_k(k: Array) -> tuple[Array, Array, Array]:
    value, slope, curvature = _stirling_series(r := 1 / k)
    return value, -r * r * slope, r * r * r * (2 * slope + r * curvature)

"""exp, log and their kin as arithmetic alone, which takes several rows at once; the C library takes one.

Each is good to a few units in the last place. exp is zero below −708.
"""

from collections.abc import Callable
from math import factorial

import numpy as np

from survmix_cli.families.special import LOG_ROOT_2PI, SHIFT, stirling_series
from survmix_cli.families.symbol import Symbol

LOG_2 = 0.6931471803691238, 1.9082149292705877e-10  # the first part times an exponent is exact
EXPM1_SERIES = [1 / factorial(n) for n in range(2, 14)]
ATANH_SERIES = [2 / n for n in range(3, 23, 2)]


def _estrin(x: Symbol, coefficients: list[float]) -> Symbol:
    """A polynomial, by pairs of terms that need not wait for each other."""
    terms: list[Symbol | float] = list(coefficients)
    while len(terms) > 1:
        pairs = [low + x * high for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = [*pairs, *terms[2 * len(pairs) :]], x * x
    assert isinstance(terms[0], Symbol)
    return terms[0]


def _reduced(x: Symbol) -> tuple[Symbol, Symbol]:
    """2ᵏ/2 and eʳ − 1, where x = k log 2 + r."""
    x = np.clip(x, -708.4, 710)
    k = np.rint(x * (1 / np.log(2)))
    r = x - k * LOG_2[0] - k * LOG_2[1]
    return x.tracer.apply("power_of_two", k - 1), r + r * r * _estrin(r, EXPM1_SERIES)


def exp(x: Symbol) -> Symbol:
    half, rest = _reduced(x)
    return 2 * (half + half * rest)


def expm1(x: Symbol) -> Symbol:
    half, rest = _reduced(x)
    return 2 * (half - 0.5 + half * rest)


def log(x: Symbol) -> Symbol:
    """For x = 2ᵏm with m near 1, log m = 2 atanh[(m − 1)/(m + 1)]."""
    tiny = x < 1e-300
    scaled = np.where(tiny, x * 2.0**100, x)
    k, m = x.tracer.apply("exponent", scaled), x.tracer.apply("mantissa", scaled)
    k, m = k + np.where(m > 2**0.5, 1, 0) - np.where(tiny, 100, 0), np.where(m > 2**0.5, m * 0.5, m)
    s = (m - 1) / (m + 1)
    value = k * LOG_2[0] + (2 * s + (s**3 * _estrin(s * s, ATANH_SERIES) + k * LOG_2[1]))
    return np.where(x > 0, np.where(x < np.inf, value, x), np.where(x == 0, -np.inf, np.nan))


def log1p(x: Symbol) -> Symbol:
    """The second term is what rounding took from 1 + x."""
    rounded = 1 + x
    return log(rounded) + np.where(np.abs(x) < 1, (x - (rounded - 1)) / rounded, 0)


def gammaln(x: Symbol) -> Symbol:
    """For x > 0, by Stirling's series; a small x is first moved up. Near its roots it is good to 1e-14."""
    small, product = x < 2 * SHIFT, x
    for shift in range(1, SHIFT):
        product = product * (x + shift)
    k = np.where(small, x + SHIFT, x)
    stirling = (k - 0.5) * log(k) - k + LOG_ROOT_2PI + stirling_series(1 / k)
    return stirling - np.where(small, log(product), 0)


ELEMENTARY: dict[str, Callable[..., Symbol]] = {
    **{function.__name__: function for function in (exp, expm1, log, log1p, gammaln)},
    "sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "xlogy": lambda x, y: np.where(x == 0, 0, x * log(y)),
    # As in NumPy, a NaN in x comes through.
    "minimum": lambda x, y: np.where(y < x, y, x),
    "maximum": lambda x, y: np.where(x < y, y, x),
}

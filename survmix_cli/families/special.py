"""Special functions of jets."""

from collections.abc import Iterator
from itertools import count
from math import factorial

import numpy as np
from scipy import special

from survmix_cli.families.jet import Jet, Part, by_rows, exp, log, log1p, primitive, through

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄, …
SHIFT = 8  # of the gamma function's argument, to where Stirling's series has thirteen digits


def polynomial[Number: (Jet, Part)](x: Number, coefficients: tuple[float, ...]) -> Number:
    """By Horner's rule; the constant comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def stirling_series[Number: (Jet, Part)](r: Number, order: int = 0) -> Number:
    """log Γ(k) less Stirling's approximation to it, at a large k = 1/r; or its derivative in k over (−r)ⁿ."""
    sizes = (b * factorial(2 * j + order) / factorial(2 * j + 2) for j, b in enumerate(BERNOULLI))
    return polynomial(r * r, tuple(sizes)) * r


def _polygammas(x: Part, first: int) -> Iterator[Part]:
    """ψ⁽ⁿ⁾(x) for n from `first` on, by recurrence and series: SciPy's cannot be vectorised."""
    steps, r = [1 / (x + shift) for shift in range(SHIFT)], 1 / (x + SHIFT)
    for n in count(first):
        leading = r**n * factorial(n - 1) if n else -np.log(x + SHIFT)
        later = r ** (n + 1) * (stirling_series(r, n + 1) + factorial(n) / 2)
        recurrence = sum(step ** (n + 1) for step in steps) * factorial(n)
        yield (leading + later + recurrence) * (-1) ** (n + 1)


@primitive
def log_gamma(x: Part) -> Iterator[Part]:
    yield special.gammaln(x)
    yield from _polygammas(x, 0)


def polygamma(order: int, x: Jet) -> Jet:
    return primitive(lambda value: _polygammas(value, order))(x)


def log_rising(log_base: Jet, count: Part) -> Jet:
    """log[Γ(a + count)/(Γ(a)·a^count)], which tends to 0 as a grows, with all its digits."""

    def by_series(log_a: Jet, count: Part) -> Jet:
        a, r = exp(log_a), exp(-log_a)
        errors = stirling_series(r / (1 + r * count)) - stirling_series(r)
        return (a + count - 0.5) * log1p(r * count) - count + errors

    def by_gammas(log_a: Jet, count: Part) -> Jet:
        return log_gamma(exp(log_a) + count) - log_gamma(exp(log_a)) - log_a * count

    return through(lambda x: by_rows(x.value > 3, by_series, by_gammas, x, count), log_base)


def stirling_error(r: Jet) -> Jet:
    """log Γ(k) less Stirling's approximation to it, at k = 1/r. It is smooth through r = 0."""

    def directly(r: Jet) -> Jet:
        log_k = -log(r)
        k = exp(log_k)
        return log_gamma(k) - (k - 0.5) * log_k + k - LOG_ROOT_2PI

    return through(lambda x: by_rows(x.value < 0.08, stirling_series, directly, x), r)

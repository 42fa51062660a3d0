"""p-values and critical values for families of t tests, and the letters that sum them up."""

from collections.abc import Callable
from functools import cache
from string import ascii_letters
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array, members, significant, slices
from survmix_cli.model.design_df import LARGE_DF, t_critical

TILE = 500  # tests at once, which keeps their integrands in the cache


class Adjusted(NamedTuple):
    p_values: Array
    critical: Array  # for 95% intervals that hold for the whole family


def unadjusted(statistics: Array, df: Array) -> Adjusted:
    p_values = 2 * special.stdtr(np.minimum(df, LARGE_DF), -np.abs(statistics))
    return Adjusted(p_values, t_critical(df))


def holm(statistics: Array, df: Array) -> Adjusted:
    """Holm's p-values. His steps have no intervals of their own, so these are Bonferroni's."""
    raw, count = unadjusted(statistics, df).p_values, len(statistics)
    order, adjusted = np.argsort(raw), np.empty(count)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * (count - np.arange(count))), 1)
    return Adjusted(adjusted, t_critical(df, 0.05 / count))


def tukey(statistics: Array, df: Array, means: int) -> Adjusted:
    """Tukey and Kramer's test. SciPy's studentized range takes milliseconds for each value."""
    return _studentised(_range_tail(means), statistics, df)


def dunnett(statistics: Array, df: Array, roots: Array, untested: int = 0) -> Adjusted:
    """Exact when the means are independent; otherwise Hsu's one-factor approximation.

    The statistics have the correlation RR′. Further `untested` ones are taken to have 0.5 with all.
    """
    loadings = _one_factor(roots, untested)
    w, z = np.linspace(0, 12, 301)[:, None], np.linspace(-12, 12, 241)
    log_inside = np.zeros((len(w), len(z)))
    for loading, count in zip(*np.unique(loadings.round(4), return_counts=True), strict=True):
        unique_sd = np.sqrt(1 - loading**2)
        above, below = (special.ndtr((sign * loading * z - w) / unique_sd) for sign in (1, -1))
        log_inside += count * np.log1p(-np.minimum(above + below, 1))
    weights = np.exp(-z * z / 2)
    tail = -np.expm1(log_inside) @ weights / weights.sum()
    return _studentised(_interpolated(w[:, 0], tail), statistics, df)


Tail = Callable[[Array], Array]  # P(the largest |Z| of the family > w)


def _interpolated(w: Array, tail: Array) -> Tail:
    """Interpolate a tail as a multiple of one test's tail, which is nearly constant far out."""
    multiple = np.log(tail) - special.log_ndtr(-w)
    return lambda x: np.minimum(np.exp(np.interp(x, w, multiple)) * special.ndtr(-x), 1)


@cache
def _range_tail(means: int) -> Tail:
    w = np.linspace(0, 12, 1201)
    spread = np.sqrt(2) * w[:, None]
    z = spread / 2 + np.linspace(-8, 8, 129)  # the largest of the means
    below = special.ndtr(z)
    outside = -np.expm1((means - 1) * np.log1p(-special.ndtr(z - spread) / below))
    density = means * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below ** (means - 1)
    return _interpolated(w, (density * outside).sum(axis=1) / 8)


def _studentised(tail: Tail, statistics: Array, df: Array) -> Adjusted:
    p_values, critical = np.empty(len(df)), np.empty(len(df))
    df = significant(df, 4)  # each distinct value costs a search
    for rows in members(np.unique(df, return_inverse=True)[1]):
        scales, weights = _chi_nodes(df[rows[0]])
        for some in (rows[part] for part in slices(len(rows), TILE)):
            p_values[some] = tail(np.abs(statistics[some])[:, None] * scales) @ weights
        low, high = 1.0, 1000.0
        for _ in range(40):
            middle = np.sqrt(low * high)
            low, high = (middle, high) if tail(middle * scales) @ weights > 0.05 else (low, middle)
        critical[rows] = high
    return Adjusted(np.minimum(p_values, 1), critical)


def _chi_nodes(df: float) -> tuple[Array, Array]:
    """The distribution of an estimated SD over the true one, on an even grid of its log."""
    if df >= LARGE_DF:
        return np.ones(1), np.ones(1)
    width = 1 / np.sqrt(2 * df)
    log_s = np.linspace(-12 * width - 12 / df, min(8 * width, 2.5), 240)
    weights = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    return np.exp(log_s), weights / weights.sum()


def _one_factor(roots: Array, untested: int) -> Array:
    """λ with λᵢλⱼ near each correlation, by alternating least squares."""
    loadings = np.full(len(roots) + untested, 0.7)
    for _ in range(200):
        known, rest = np.split(loadings, [len(roots)])
        others = np.r_[
            roots @ (known @ roots) - known + rest.sum() / 2, (loadings.sum() - rest) / 2
        ]
        best = others / np.maximum(loadings @ loadings - loadings**2, 1e-12)
        loadings = np.clip((loadings + best) / 2, -0.995, 0.995)
    return loadings


def letters(means: Array, differ: Array) -> list[str]:
    """Two means share a letter exactly when they do not differ. The largest gets `a`."""
    order = np.argsort(-means, kind="stable")
    alike = ~differ[np.ix_(order, order)]
    unshown, groups = alike.copy(), []
    while unshown.any():
        first = int(np.argmax(unshown.any(axis=1)))
        others = np.flatnonzero(unshown[first])
        group, allowed = [], alike[first].copy()
        for candidate in [first, *others, *range(len(means))]:
            if allowed[candidate]:
                group.append(candidate)
                allowed &= alike[candidate]
                allowed[candidate] = False
        unshown[np.ix_(group, group)] = False
        groups.append(sorted(group))
    shown = [""] * len(means)
    for index, group in enumerate(sorted(groups)):
        round_, letter = divmod(index, len(ascii_letters))
        for member in group:
            shown[order[member]] += ascii_letters[letter] + (str(round_ + 1) if round_ else "")
    return shown

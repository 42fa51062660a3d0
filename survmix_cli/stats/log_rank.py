"""Log-rank tests, from the curve of all rows together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from survmix_cli.arrays import Array
from survmix_cli.stats.nonparametric import StepCurve
from survmix_cli.stats.ratio_distribution import f_with_p_value


class RankTest(NamedTuple):
    statistic: float
    df: int
    p_value: float
    df_den: float | None = None


def log_rank(strata: list[tuple[StepCurve, Array]], cells: Array) -> RankTest:
    """The log-rank test, with individuals as replicates. Each stratum has its pooled curve, and its rows."""
    count = int(cells.max()) + 1
    overlap = any(pooled.shared.any() for pooled, _ in strata)
    moments = _by_permutation if overlap else _hypergeometric
    parts = [moments(pooled, cells[rows], count) for pooled, rows in strata]
    return _chi_squared(*(np.sum(part, axis=0) for part in zip(*parts, strict=True)))


def _hypergeometric(pooled: StepCurve, cells: Array, count: int) -> tuple[Array, Array]:
    """Each cell's events less those expected, and their covariance."""
    by_cell = np.array([pooled.risk_sets(cells == cell) for cell in range(count)])
    deaths, at_risk = by_cell.swapaxes(0, 1)
    total = np.maximum(pooled.at_risk, 1)
    shares = at_risk / total
    spread = pooled.deaths * (total - pooled.deaths) / np.maximum(total - 1, 1)
    excess = deaths.sum(axis=1) - shares @ pooled.deaths
    return excess, np.diag(shares @ spread) - (shares * spread) @ shares.T


def scores(pooled: StepCurve) -> Array:
    """Each row's events less those expected; in an interval, averaged over where it may have been."""
    hazard = np.r_[0, np.cumsum(pooled.deaths / np.maximum(pooled.at_risk, 1e-12))]
    first, last, mass = pooled.first, pooled.last, -np.diff(pooled.levels)
    moment = np.r_[0, np.cumsum(mass * hazard[1:])]
    inside = np.maximum(pooled.levels[first] - pooled.levels[last], 1e-300)
    averaged = (moment[last] - moment[first]) / inside
    reached = np.where(pooled.shared, averaged, hazard[np.where(pooled.event, last, first)])
    return pooled.event - reached + hazard[pooled.entered]


def _by_permutation(pooled: StepCurve, cells: Array, count: int) -> tuple[Array, Array]:
    weights, score = pooled.weights, scores(pooled)
    score, sizes = score - np.average(score, weights=weights), np.bincount(cells, weights, count)
    variance = weights @ score**2 / max(sizes.sum() - 1, 1)
    covariance = variance * (np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum())
    return np.bincount(cells, weights * score, count), covariance


def _chi_squared(excess: Array, covariance: Array) -> RankTest:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * max(values[-1], 1e-10)
    statistic = float(((excess @ vectors[:, kept]) ** 2 / values[kept]).sum())
    if not (df := int(kept.sum())):
        return RankTest(np.nan, 0, np.nan)
    return RankTest(statistic, df, special.chdtrc(df, statistic))


def between_units(
    scores: Array, weights: Array, cells: Array, units: Array, blocks: Array
) -> RankTest:
    """An analysis of variance of the units' mean scores. Each unit lies in one cell and one block.

    Cells that never share a block are compared between the blocks, as in a split plot.
    """
    sizes = np.bincount(units, weights)
    means = np.bincount(units, weights * scores) / sizes
    within = weights @ (scores - means[units]) ** 2 / max(weights.sum() - len(sizes), 1)
    cell, block = (codes[np.unique(units, return_index=True)[1]] for codes in (cells, blocks))
    cell_sets, block_sets = _connected(cell, block)
    tests = [_anova(means, within / sizes, cell, block, cell_sets.max() + 1)]
    if cell_sets.any():
        totals = np.bincount(blocks, weights)
        block_means = np.bincount(blocks, weights * scores) / totals
        tests.append(_anova(block_means, within / totals, block_sets, 0 * block_sets, 1))
    tests = [test for test in tests if test.df] or tests[:1]
    if len(tests) == 1:
        return tests[0]
    df, df_den = sum(test.df for test in tests), min(test.df_den or 0 for test in tests)
    chi_squared = sum(special.chdtri(test.df, max(test.p_value, 1e-300)) for test in tests)
    p_value = special.chdtrc(df, chi_squared)
    return RankTest(f_with_p_value(max(p_value, 1e-300), df, df_den), df, p_value, df_den)


def _connected(cell: Array, block: Array) -> tuple[Array, Array]:
    """Sets of cells, and of blocks, that comparisons within blocks tie together."""
    count = cell.max() + 1
    size = count + block.max() + 1
    graph = sparse.csr_array((np.ones(len(cell)), (cell, count + block)), shape=(size, size))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return labels[:count], labels[count:]


def _anova(means: Array, noise: Array, cell: Array, block: Array, sets: int) -> RankTest:
    """The F test of cells after blocks. A mean's variance is its own noise and a share that all units have."""
    df = int(cell.max()) + 1 - sets
    df_den = len(means) - int(block.max()) - 1 - df
    if df < 1 or df_den < 1:
        return RankTest(np.nan, df, np.nan)

    def sums_of_squares(weights: Array) -> tuple[float, float]:
        """The sums of squares explained by the cells, and left over."""
        in_block = np.bincount(block, weights)
        centred = means - (np.bincount(block, weights * means) / in_block)[block]
        shared = sparse.csr_array((weights, (cell, block)))
        by_blocks = ((shared / in_block) @ shared.T).toarray()
        information = np.diag(np.bincount(cell, weights)) - by_blocks
        totals = np.bincount(cell, weights * centred)
        explained = totals @ np.linalg.lstsq(information, totals, rcond=1e-10)[0]
        return explained, max(weights @ centred**2 - explained, 0.0)

    between = max(sums_of_squares(np.ones(len(means)))[1] / df_den - noise.mean(), 1e-12)
    explained, left = sums_of_squares(1 / (between + noise))
    ratio = np.divide(explained / df, left / df_den)
    return RankTest(ratio, df, special.fdtrc(df, df_den, ratio), df_den)

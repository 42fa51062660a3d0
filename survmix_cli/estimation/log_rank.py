"""Log-rank tests, from the curve of all rows together."""

from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.estimation.nonparametric import StepCurve


class RankTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


def log_rank(pooled: StepCurve, cells: Array) -> RankTest:
    if pooled.shared.any():
        return _by_permutation_variance(pooled, cells)
    deaths, at_risk = np.array(
        [pooled.risk_sets(cells == cell) for cell in range(cells.max() + 1)]
    ).swapaxes(0, 1)
    total = np.maximum(pooled.at_risk, 1)
    shares = at_risk / total
    spread = pooled.deaths * (total - pooled.deaths) / np.maximum(total - 1, 1)
    excess = deaths.sum(axis=1) - shares @ pooled.deaths
    return _chi_squared(excess, np.diag(shares @ spread) - (shares * spread) @ shares.T)


def scores(pooled: StepCurve) -> Array:
    """Each row's events less those expected; in an interval, averaged over where it may have been."""
    hazard = np.r_[0, np.cumsum(pooled.deaths / np.maximum(pooled.at_risk, 1e-12))]
    first, last, mass = pooled.first, pooled.last, -np.diff(pooled.levels)
    moment = np.r_[0, np.cumsum(mass * hazard[1:])]
    averaged = (moment[last] - moment[first]) / np.maximum(
        pooled.levels[first] - pooled.levels[last], 1e-300
    )
    reached = np.where(pooled.shared, averaged, hazard[np.where(pooled.event, last, first)])
    return pooled.event - reached + hazard[pooled.entered]


def _by_permutation_variance(pooled: StepCurve, cells: Array) -> RankTest:
    weights, own = pooled.weights, scores(pooled)
    own, sizes = own - np.average(own, weights=weights), np.bincount(cells, weights)
    variance = weights @ own**2 / (sizes.sum() - 1)
    covariance = variance * (np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum())
    return _chi_squared(np.bincount(cells, weights * own), covariance)


def _chi_squared(excess: Array, covariance: Array) -> RankTest:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * max(values[-1], 1e-10)
    statistic = float(((excess @ vectors[:, kept]) ** 2 / values[kept]).sum())
    df = int(kept.sum())
    return (
        RankTest(statistic, df, special.chdtrc(df, statistic))
        if df
        else RankTest(np.nan, 0, np.nan)
    )


def between_groups(pooled: StepCurve, cells: Array, groups: Array) -> RankTest | None:
    """An F test on each group's mean score, if every group lies in one cell and some cell has two."""
    cell_of = np.zeros(groups.max() + 1, int)
    cell_of[groups] = cells
    df, df_den = int(cells.max()), len(cell_of) - int(cells.max()) - 1
    if (cell_of[groups] != cells).any() or df_den < 1:
        return None
    means = np.bincount(groups, pooled.weights * scores(pooled)) / np.bincount(
        groups, pooled.weights
    )
    fitted = (np.bincount(cell_of, means) / np.bincount(cell_of))[cell_of]
    statistic = ((fitted - means.mean()) ** 2).sum() / df / (((means - fitted) ** 2).sum() / df_den)
    return RankTest(statistic, df, special.fdtrc(df, df_den, statistic))

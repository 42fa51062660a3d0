"""Each mean beside its control's: percent control, and Abbott's correction."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.sampling.draws import TAILS
from survmix_cli.stats.multiplicity import t_critical

ANGLES = np.linspace(0, 2 * np.pi, 1440, endpoint=False)


def against_control(grid: Grid, means: Combinations, controls: Array, scale: Scale) -> pd.DataFrame:
    """`controls` is the row of each mean's control, or −1."""
    rows = np.flatnonzero((controls >= 0) & (controls != np.arange(grid.size)))
    base, columns = controls[rows], dict[str, Array]()
    plausible = _plausible(means, rows, base) if means.draws is None else means.draws[[rows, base]]
    for name in ("percent_control", "abbott")[: 1 + scale.bounded]:
        percent = _percent(name, scale.inverse(plausible))
        limits = np.quantile(percent, (0, 1) if means.draws is None else TAILS, axis=1)
        estimate = _percent(name, scale.inverse(means.values)[[rows, base]])
        estimate = estimate if means.draws is None else np.median(percent, axis=1)
        columns |= {name: estimate, f"{name}_low": limits[0], f"{name}_high": limits[1]}
    return grid.take(rows).table(columns)


def _percent(name: str, means: Array) -> Array:
    own, control = 1 - means if name == "abbott" else means
    return np.where(control > 1e-12, 100 * (1 - own / control), np.nan)


def _plausible(means: Combinations, rows: Array, base: Array) -> Array:
    """Pairs of predictors around their joint 95% ellipse. The extreme ratios there are Fieller's limits.

    Where a contrast is profiled, they are its limits, with the control at its estimate.
    """
    gap = Combinations(
        means.fitted,
        0,
        means.rows[rows] - means.rows[base],
        means.offset[rows] - means.offset[base],
    )
    reach = (t_critical(gap.df) * np.sqrt(gap.inflation))[:, None]
    shared = np.vecdot(means.root[rows], means.root[base]) / means.error[base]
    apart = np.sqrt(np.maximum(means.error[rows] ** 2 - shared**2, 0))
    control = means.estimate[base, None] + reach * np.outer(means.error[base], np.cos(ANGLES))
    own = means.estimate[rows, None] + reach * (
        np.outer(shared, np.cos(ANGLES)) + np.outer(apart, np.sin(ANGLES))
    )
    if len(infinite := np.arange(len(rows)) if gap.profiled else gap.infinite):
        ends = np.resize(
            gap.limits(t_critical(gap.df))[:, infinite], (len(ANGLES), len(infinite))
        ).T
        control[infinite] = means.estimate[base[infinite], None]
        own[infinite] = control[infinite] + np.where(
            np.isnan(ends), gap.sides[infinite, None] * np.inf, ends
        )
    return np.array([own, control])

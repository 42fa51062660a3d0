"""Each mean beside its control's: percent control, and Abbott's correction."""

import numpy as np
import pandas as pd

from survmix_cli.analyses.combinations import Combinations
from survmix_cli.analyses.grid import Grid
from survmix_cli.analyses.scales import Scale
from survmix_cli.arrays import Array
from survmix_cli.estimation.multiplicity import t_critical


def against_control(grid: Grid, means: Combinations, controls: Array, scale: Scale) -> pd.DataFrame:
    """`controls` is the row of each mean's control, or −1. Limits are by the delta method on a log ratio."""
    rows = np.flatnonzero((controls >= 0) & (controls != np.arange(grid.size)))
    base, mean, slope = controls[rows], scale.inverse(means.values), scale.slope(means.estimate)
    gap = Combinations(means.fitted, 0, means.rows[rows] - means.rows[base], np.zeros(len(rows)))
    reach, columns = t_critical(gap.df) * np.sqrt(gap.inflation), dict[str, Array]()
    for name, share, rise in [("percent_control", mean, slope), ("abbott", 1 - mean, -slope)][
        : 1 + scale.bounded
    ]:
        roots = np.where(
            (mean == 0)[:, None] & (name == "abbott"), 0, means.root * (rise / share)[:, None]
        )
        ratio = np.where(share[base] > 0, share[rows] / share[base], np.nan)
        spread = np.exp(reach * np.linalg.norm(roots[rows] - roots[base], axis=1))
        ratios = (
            ratio,
            np.where(ratio > 0, ratio * spread, np.nan),
            np.where(ratio > 0, ratio / spread, np.nan),
        )
        columns |= {
            name + end: 100 * (1 - own)
            for end, own in zip(("", "_low", "_high"), ratios, strict=True)
        }
    return grid.take(rows).table(columns)

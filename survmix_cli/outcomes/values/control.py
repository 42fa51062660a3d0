"""What goes with the means of values: percent control, Abbott's correction, and the mean over groups."""

from functools import partial

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.errors import quoted
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.controls import control_level, controls_of
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.outcomes.values.expected import expected, has_marginal
from survmix_cli.results import Results


def against_control(grid: Grid, means: Combinations, controls: Array, scale: Scale) -> pd.DataFrame:
    """Tabulate each mean as a percentage of its control. `controls` is the row of each one's control, or −1."""
    rows = np.flatnonzero((controls >= 0) & (controls != np.arange(grid.size)))
    base, columns = controls[rows], dict[str, Array]()
    for name in ("percent_control", "abbott")[: 1 + scale.bounded]:
        percents = means.of_pairs(partial(_percent, name, scale), rows, base)
        columns |= dict(zip((name, f"{name}_low", f"{name}_high"), percents, strict=True))
    return grid.take(rows).table(columns)


def _percent(name: str, scale: Scale, pairs: Array) -> Array:
    treated, control = 1 - scale.inverse(pairs) if name == "abbott" else scale.inverse(pairs)
    return np.where(control > 1e-12, 100 * (1 - treated / control), np.nan)


def add_to_value_means(
    grid: Grid, means: Combinations, scale: Scale, of: list[str], results: Results
) -> dict[str, Array]:
    """Add the table against the control, and return the columns of the marginal means."""
    control = control_level(grid.fitted)
    zeros = grid.fitted.formulas.get("zero_inflation")
    if zeros and (also := set(zeros.columns).intersection(of)):
        message = f"{quoted(min(also))} also changes the share of structural zeros, which these means leave out."
        mend = "For overall means, and to compare with a control, use `predict`."
        results.warn("location-only", f"{message} {mend}")
    elif control and control[0] in of:
        _add_control(grid, means, np.array(controls_of(grid, of, results)), scale, results)
    if not has_marginal(grid.fitted, results):
        return {}
    results.note("`marginal` is the mean over all groups and rows.")
    marginal = expected(grid, marginal=True)
    limits = {"marginal_low": marginal["conf_low"], "marginal_high": marginal["conf_high"]}
    return {"marginal": marginal["mean"]} | limits


def _add_control(
    grid: Grid, means: Combinations, controls: Array, scale: Scale, results: Results
) -> None:
    if not scale.bounded and (scale.inverse(means.values)[controls] == 0).all():
        return  # nothing is a percentage of zero
    table = against_control(grid, means, controls, scale)
    earlier = filter(len, [results.tables.get("control", ())])
    results.tables["control"] = pd.concat([*earlier, table], ignore_index=True)
    abbott = ", and `abbott` the rise as a percentage of what the control leaves" * scale.bounded
    results.note(
        f"`percent_control` is the fall from the control's mean{abbott}. Their limits are not adjusted."
    )

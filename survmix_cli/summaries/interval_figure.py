"""A table's estimates and intervals, as a figure."""

from collections.abc import Iterable

import pandas as pd

from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.results import Drawing


def interval_figure(
    table: pd.DataFrame,
    names: Iterable[str],
    axis: str,
    log: bool = False,
    panels: Iterable[str] | None = None,
    notes: Iterable[str] | None = None,
    of: str = "estimate",
) -> Drawing:
    """Draw a line for each row: its value of the column `of`, from `conf_low` to `conf_high`."""
    panels, notes = ([""] * len(table) if texts is None else texts for texts in (panels, notes))
    numbers = table[of], table.conf_low, table.conf_high
    marks = list(map(Interval, panels, names, *numbers, notes, strict=True))
    return lambda figure: draw_intervals(figure, marks, axis, log)

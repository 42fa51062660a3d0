"""Predicted group effects in order, each with its 95% interval."""

from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.figures.style import BAND, BLUE, COLUMN_WIDTH, GREY, PAGE_WIDTH, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

MOST_NAMED, MOST_BARS = 40, 500


def draw_group_effects(figure: Figure, effects: DataFrame) -> None:
    panels = list(effects.groupby(["group", "effect"], sort=False))
    across = min(len(panels), 2 if len(panels) == 4 else 3)
    down = -(-len(panels) // across)
    named = max(len(rows) if len(rows) <= MOST_NAMED else 20 for _, rows in panels)
    figure.set_size_inches(PAGE_WIDTH if across > 1 else COLUMN_WIDTH, down * (1.3 + 0.11 * named))
    for place, ((group, effect), rows) in enumerate(panels, start=1):
        axes = figure.add_subplot(down, across, place)
        _draw(axes, rows.sort_values("estimate", kind="stable"), label(group))
        axes.set_xlabel(f"Effect on {label(effect)}")


def _draw(axes: Axes, rows: DataFrame, group: str) -> None:
    rank, estimate = np.arange(1, len(rows) + 1), rows.estimate.to_numpy()
    margin = 1.96 * rows.std_error.to_numpy()
    axes.axvline(0, color=GREY, lw=0.6, ls="--")
    shown = slice(None, None, -(-len(rows) // MOST_BARS))
    few = len(rows) <= MOST_NAMED
    bars = rank[shown], (estimate - margin)[shown], (estimate + margin)[shown]
    axes.hlines(*bars, color=BLUE if few else BAND, lw=0.9)
    axes.plot(estimate[shown], rank[shown], "o", color=BLUE, markersize=3 if few else 1.5)
    if few:
        axes.set_yticks(rank, [label(level, 24) for level in rows.level], fontsize=7)
    axes.set_ylabel(group if few else f"{group}, by rank")
    if not margin.any():
        axes.set_title("The variance is estimated as zero", fontsize=8)

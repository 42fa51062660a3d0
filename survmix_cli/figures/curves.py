"""Fitted survival curves over the observed ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import COLOURS, GREY, PAGE_WIDTH, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_MARKS = 60


class Curve(NamedTuple):
    panel: str
    label: str
    times: Array
    fitted: Array
    start: Array  # the observed curve falls to `observed` between `start` and `stop`
    stop: Array
    observed: Array
    censored: Array


class CurvePlot(NamedTuple):
    curves: list[Curve]
    time_name: str
    legend_title: str
    estimator: str


def draw_curves(figure: Figure, plot: CurvePlot) -> None:
    from matplotlib.lines import Line2D

    panels = list(dict.fromkeys(curve.panel for curve in plot.curves))
    labels = list(dict.fromkeys(curve.label for curve in plot.curves))
    late = any(curve.times[0] > 0 for curve in plot.curves)
    across = 2 if len(panels) == 4 else min(len(panels), 3 if len(panels) < 13 else 4)
    down = -(-len(panels) // across)
    figure.set_size_inches(
        PAGE_WIDTH if across > 1 else 5.8, 3.5 if across == 1 else 2.1 * down + 0.7
    )
    axes = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for curve in plot.curves:
        _draw(axes[panels.index(curve.panel)], curve, COLOURS[labels.index(curve.label)])
    for place, panel in enumerate(panels):
        axes[place].set_title("\n".join(label(part, 30) for part in panel.split(", ")), fontsize=8)
        axes[place].tick_params(labelbottom=True)
        if place + across >= len(panels):
            axes[place].set_xlabel(label(plot.time_name))
        if place % across == 0:
            axes[place].set_ylabel("Survival from the time first shown" if late else "Survival")
    for spare in axes[len(panels) :]:
        spare.remove()
    axes[0].set(ylim=(-0.02, 1.02), xlim=(min(curve.times[0] for curve in plot.curves), None))
    keys = [
        (Line2D([], [], color=COLOURS[i], lw=3), label(t, 40)) for i, t in enumerate(labels) if t
    ]
    title = label(plot.legend_title, 30) if keys else None
    keys += [(Line2D([], [], color=GREY, lw=1.6), "Fitted")]
    keys += [(Line2D([], [], color=GREY, lw=0.7), plot.estimator)]
    beside: dict[str, Any] = {"loc": "outside right upper", "alignment": "left"}
    below = {"loc": "outside lower center", "ncols": min(len(keys), 6)}
    figure.legend(*zip(*keys, strict=True), title=title, **(beside if across == 1 else below))


def _draw(axes: Axes, curve: Curve, colour: str) -> None:
    levels = np.r_[1, curve.observed]
    corners = np.r_[
        curve.times[0], np.column_stack([curve.start, curve.stop]).ravel(), curve.times[-1]
    ]
    axes.plot(corners, np.repeat(levels, 2), color=colour, lw=0.7)
    if len(curve.censored) <= MOST_MARKS:
        heights = levels[np.searchsorted(curve.stop, curve.censored, "right")]
        axes.plot(curve.censored, heights, "|", color=colour, markersize=4, markeredgewidth=0.7)
    axes.plot(curve.times, curve.fitted, color=colour, lw=1.6)

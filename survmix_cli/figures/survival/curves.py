"""Fitted survival curves over the observed ones."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import COLOURS, GREY
from survmix_cli.figures.survival.panels import colour_legend, same_times, survival_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_MARKS, MOST_STEPS = 60, 1500


class Observed(NamedTuple):
    times: Array
    survival: Array
    censored: Array


class Curve(NamedTuple):
    panel: str
    label: str
    times: Array
    fitted: Array
    observed: Observed | None


class CurvePlot(NamedTuple):
    curves: list[Curve]
    time_name: str
    legend_title: str
    estimator: str
    shared: bool = False  # the curves of a panel have one observed curve between them
    y_name: str = "Survival"


def corners(
    begin: float, start: Array, stop: Array, end: float, levels: Array
) -> tuple[Array, Array]:
    """The outline of a curve that falls from level to level between each start and stop."""
    kept = np.arange(len(stop))[:: -max(1, len(stop) // MOST_STEPS)][::-1]
    times = np.r_[begin, np.column_stack([start[kept], stop[kept]]).ravel(), end]
    return times, np.repeat(levels[np.r_[0, kept + 1]], 2)


def draw_curves(figure: Figure, plot: CurvePlot) -> None:
    begin = min(c.times[0] for c in plot.curves)
    end = max(c.times[-1] for c in plot.curves)
    y_name = plot.y_name + " from the time first shown" * bool(begin > 0)
    panels = survival_panels(figure, [curve.panel for curve in plot.curves], plot.time_name, y_name)
    labels = list(dict.fromkeys(curve.label for curve in plot.curves))
    for curve in plot.curves:
        axes = panels[curve.panel]
        colour = COLOURS[labels.index(curve.label) % len(COLOURS)]
        axes.plot(curve.times, curve.fitted, color=colour, lw=1.1 if plot.shared else 1.6)
        if seen := curve.observed:
            colour = GREY if plot.shared else colour
            axes.plot(seen.times, seen.survival, color=colour, lw=0.7)
            if len(seen.censored) <= MOST_MARKS:
                heights = seen.survival[np.searchsorted(seen.times, seen.censored, "right") - 1]
                axes.plot(seen.censored, heights, "|", color=colour, ms=4, mew=0.7)
    same_times(panels, begin, end)
    styles = [("Fitted", {"color": GREY, "lw": 1.6}), (plot.estimator, {"color": GREY, "lw": 0.7})]
    colour_legend(figure, labels, plot.legend_title, styles[plot.shared :])

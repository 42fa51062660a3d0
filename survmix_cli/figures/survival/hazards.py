"""Conditional beside marginal curves: cumulative hazards, or hazard ratios."""

from typing import TYPE_CHECKING, NamedTuple

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BAND_KEY, COLOURS, GREY
from survmix_cli.figures.survival.panels import arrange, colour_legend, same_times, survival_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINES = {"conditional": "-", "marginal": "--"}


class HazardPlot(NamedTuple):
    names: list[str]
    cells: list[tuple[str, ...]]
    times: Array
    curves: dict[str, Array]  # by kind: (cells, times)
    band: Array  # limits for the last kind of curve: (2, cells, times)
    x_name: str
    y_name: str
    ratio: bool


def draw_hazards(figure: Figure, plot: HazardPlot) -> None:
    places, title = arrange(plot.names, plot.cells)
    labels = list(dict.fromkeys(colour for _, colour in places))
    panels = survival_panels(figure, [panel for panel, _ in places], plot.x_name, plot.y_name)
    for cell, (panel, name) in enumerate(places):
        axes, colour, (low, high) = panels[panel], COLOURS[labels.index(name)], plot.band[:, cell]
        axes.fill_between(plot.times, low, high, step="post", color=colour, alpha=0.12, lw=0)
        for kind, values in plot.curves.items():
            axes.step(plot.times, values[cell], LINES[kind], where="post", color=colour, lw=1.2)
    for axes in panels.values():
        axes.autoscale(axis="y")
        if plot.ratio:
            axes.axhline(1, color=GREY, lw=0.5, ls=":")
    limits = [limit for axes in panels.values() for limit in axes.get_ylim()]
    for axes in panels.values():
        axes.set_ylim(max(min(limits), 0), max(limits))
    same_times(panels, 0, plot.times[-1])
    styles = [(kind.title(), {"color": GREY, "ls": LINES[kind]}) for kind in plot.curves]
    band = "95% band" + ", marginal" * (len(styles) > 1), BAND_KEY
    colour_legend(figure, labels, title, [*styles[len(styles) == 1 :], band])

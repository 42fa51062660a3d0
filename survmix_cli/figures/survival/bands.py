"""Survival curves with their 95% bands, and the numbers at risk if there are any."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BAND_KEY, COLOURS, GREY
from survmix_cli.figures.survival.panels import arrange, colour_legend, same_times, survival_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROW_POINTS = 10


class Band(NamedTuple):
    levels: tuple[str, ...]
    times: Array
    survival: Array
    low: Array
    high: Array
    at_risk: Array | None = None


class BandPlot(NamedTuple):
    bands: list[Band]
    names: list[str]
    x_name: str
    y_name: str
    ticks: Array | None = None  # the times at which the numbers at risk are shown


def draw_bands(figure: Figure, plot: BandPlot) -> None:
    places, title = arrange(plot.names, [band.levels for band in plot.bands])
    labels = list(dict.fromkeys(colour for _, colour in places))
    table_rows = 0 if plot.ticks is None else len(labels) + 1
    titles, table_height = [panel for panel, _ in places], table_rows * ROW_POINTS / 72
    panels = survival_panels(figure, titles, plot.x_name, plot.y_name, table_height)
    for band, (panel, label) in zip(plot.bands, places, strict=True):
        axes, colour = panels[panel], COLOURS[labels.index(label)]
        axes.fill_between(band.times, band.low, band.high, color=colour, alpha=0.15, lw=0)
        axes.plot(band.times, band.survival, color=colour, lw=1.3)
        if plot.ticks is not None and band.at_risk is not None:
            for time, count in zip(plot.ticks, band.at_risk, strict=True):
                _below(axes, str(count), time, labels.index(label) + 1, colour)
    if plot.ticks is not None:
        for axes in panels.values():
            axes.set_xticks(plot.ticks)
            axes.xaxis.labelpad = ROW_POINTS * table_rows + 6
            _below(axes, "At risk", plot.ticks[0], 0, GREY)
    ends = [band.times[[0, -1]] for band in plot.bands]
    times = np.concatenate(ends if plot.ticks is None else [*ends, plot.ticks])
    same_times(panels, times.min(), times.max())
    colour_legend(figure, labels, title, [("95% band", BAND_KEY)])


def _below(axes: Axes, text: str, time: float, row: int, colour: str) -> None:
    from matplotlib.transforms import offset_copy

    drop = -26 - ROW_POINTS * row
    place = offset_copy(axes.get_xaxis_transform(), axes.get_figure(root=True), 0, drop, "points")
    axes.text(time, 0, text, transform=place, ha="center", fontsize=7, color=colour)

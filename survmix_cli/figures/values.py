"""Observed counts, proportions or measurements, with their means."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BAND_KEY, BLUE, COLOURS, GREY, label, log_x_axis
from survmix_cli.figures.survival.panels import arrange, colour_legend, survival_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 400  # drawn for each treatment


class Strip(NamedTuple):
    name: str
    values: Array
    weights: Array
    mean: float
    low: float
    high: float


class Trend(NamedTuple):
    levels: tuple[str, ...]
    x: Array
    y: Array
    along: Array
    mean: Array
    low: Array
    high: Array


def draw_strips(figure: Figure, strips: list[Strip], axis: str, mark: str) -> None:
    few = len(strips) < 40
    figure.set_size_inches(5.8, 1.2 + (0.26 if few else 0.12) * len(strips))
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for line, strip in enumerate(strips):
        count = int(min(strip.weights.sum(), MOST_POINTS))
        even = (np.arange(count) + 0.5) / max(count, 1) * strip.weights.sum()
        shown = strip.values[np.searchsorted(np.cumsum(strip.weights), even)]
        heights = line + rng.uniform(-0.22, 0.22, count)
        name = "" if line else "Observed"
        axes.plot(shown, heights, "o", color=GREY, alpha=0.45, ms=2.6, mew=0, label=name)
    mean, low, high = np.array([strip[3:] for strip in strips], float).T
    lines = range(len(strips))
    axes.hlines(lines, low, high, color=BLUE, lw=1.4)
    axes.plot(mean, lines, "D", color=BLUE, markersize=4 if few else 2.5, label=mark)
    axes.set_yticks(lines, [label(strip.name, 44) for strip in strips], fontsize=8 if few else 6)
    axes.set(ylim=(len(strips) - 0.4, -0.6), xlabel=label(axis))
    figure.legend(loc="outside lower center", ncols=2)


def draw_trends(
    figure: Figure, trends: list[Trend], names: list[str], x_name: str, y_name: str, log: bool
) -> None:
    places, title = arrange(names, [trend.levels for trend in trends])
    labels = list(dict.fromkeys(colour for _, colour in places))
    panels = survival_panels(figure, [panel for panel, _ in places], x_name, label(y_name, 30))
    for trend, (panel, name) in zip(trends, places, strict=True):
        axes, colour = panels[panel], COLOURS[labels.index(name)]
        shown = slice(None, None, -(-len(trend.x) // MOST_POINTS))
        axes.fill_between(trend.along, trend.low, trend.high, color=colour, alpha=0.15, lw=0)
        axes.plot(trend.along, trend.mean, color=colour, lw=1.4)
        axes.plot(trend.x[shown], trend.y[shown], "o", color=colour, alpha=0.6, ms=3, mew=0)
    heights = np.concatenate([np.r_[trend.y, trend.mean] for trend in trends])
    low, high = np.nanmin(heights), np.nanmax(heights)
    for axes in panels.values():
        axes.set(ylim=(low - 0.05 * (high - low) - 1e-9, high + 0.05 * (high - low)))
    for axes in figure.axes if log else ():
        log_x_axis(axes)
    colour_legend(figure, labels, title, [("95% band", BAND_KEY)])

"""One measure of a study, across its scenarios."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import COLOURS, GUIDE, PAGE_WIDTH, label
from survmix_cli.figures.survival.panels import colour_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SHARES = "Power", "Coverage"


class Curve(NamedTuple):
    legend: str
    name: str
    places: list[str]
    values: Array
    errors: Array


def _positions(places: list[str]) -> dict[str, float]:
    """Place the scenarios on the axis. Numbers stand at their values, unless that would crowd their labels."""
    try:
        values = np.array(places, float)
    except ValueError:
        values = np.zeros(len(places))
    clear = np.diff(np.sort(values)).min(initial=np.inf) > np.ptp(values) / 25
    return dict(zip(places, values if clear else range(len(places)), strict=True))


def draw_performance(
    figure: Figure, panels: dict[str, list[Curve]], x_name: str, y_name: str, goal: float | None
) -> None:
    across = min(len(panels), 2)
    curves = [curve for panel in panels.values() for curve in panel]
    names = list(dict.fromkeys(c.name for c in curves))
    places = _positions(list(dict.fromkeys(p for c in curves for p in c.places)))
    nudge = 0.006 * np.ptp(list(places.values()))  # so that bars do not hide each other
    down = -(-len(panels) // across)
    figure.set_size_inches(PAGE_WIDTH if across > 1 else 5.8, 1.6 + 1.7 * down)
    for place, (title, panel) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, place + 1)
        for curve in panel:
            c = names.index(curve.name)
            x = np.array([places[p] for p in curve.places]) + nudge * (c - (len(names) - 1) / 2)
            bars = 1.96 * curve.errors + np.zeros((2, 1))
            if y_name in SHARES:
                bars = np.minimum(bars, [curve.values, 1 - curve.values])
            colour = COLOURS[c % len(COLOURS)]
            axes.errorbar(x, curve.values, bars, fmt="o-", color=colour, lw=1, ms=3)
        if goal is not None:
            axes.axhline(goal, **GUIDE)
        axes.set_xticks(list(places.values()), [label(p, 18) for p in places], fontsize=7)
        axes.set_title(label(title), fontsize=8)
        axes.set_xlabel(label(x_name) if place + across >= len(panels) else "")
        axes.set_ylabel("" if place % across else y_name)
    colour_legend(figure, names * (len(names) > 1), curves[0].legend)

"""Estimates with their intervals, one to a line."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.figures.style import BLUE, GREY, label, log_x_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS, MOST_NAMED = 12, 120


class Interval(NamedTuple):
    panel: str
    name: str
    estimate: float
    low: float
    high: float
    note: str


def draw_intervals(figure: Figure, marks: list[Interval], axis: str, log: bool) -> None:
    panels: dict[str, list[Interval]] = {}
    for mark in marks:
        panels.setdefault(mark.panel, []).append(mark)
    if len(panels) > MOST_PANELS:
        panels = {"": [mark._replace(name=f"{mark.panel}: {mark.name}") for mark in marks]}
    sizes = map(len, panels.values())
    heights = [0.35 + (0.19 if size < 40 else 0.11) * min(size, MOST_NAMED) for size in sizes]
    figure.set_size_inches(5.8, min(0.8 + sum(heights), 30))
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, members) in zip(grid, panels.items(), strict=True):
        _draw(axes, members)
        axes.set_title(label(title, 70), loc="left", fontsize=8)
    numbers = np.array([mark[2:5] for mark in marks], float)
    finite = numbers[np.isfinite(numbers)]
    if log and len(finite) and finite.max() > 12 * finite.min() > 0:
        log_x_axis(grid[-1])
    for axes in () if log else grid:
        axes.axvline(0, color=GREY, lw=0.6, ls="--")
    beyond = "\n* extrapolated beyond the data" if any(mark.note == "*" for mark in marks) else ""
    if np.any(np.isnan(numbers[:, 0]) & np.isfinite(numbers[:, 1:]).any(axis=1)):
        beyond += "\nAn arrowhead is the one finite limit of an infinite estimate"
    grid[-1].set_xlabel(label(axis, 80) + beyond)


def _draw(axes: Axes, marks: list[Interval]) -> None:
    numbers = np.array([mark[2:5] for mark in marks], float)
    estimate, low, high = np.nan_to_num(numbers.T, nan=np.nan, posinf=np.nan)
    beside = axes.get_yaxis_transform()  # x is a share of the panel's width, y is a line
    lines, size = np.arange(len(marks)), 8 if len(marks) < 40 else 6
    axes.hlines(lines, low, high, color=BLUE, lw=1.1)
    axes.plot(estimate, lines, "o", color=BLUE, markersize=3.5)
    for end, marker in ((low, ">"), (high, "<")):  # the one end of an infinite estimate's interval
        axes.plot(np.where(np.isnan(estimate), end, np.nan), lines, marker, color=BLUE, ms=4)
    # An open end runs off the panel.
    for end, other, edge in ((high, low, 1), (low, high, 0)):
        for line in lines[np.isfinite(estimate + other) & np.isnan(end)]:
            axes.hlines(line, other[line], estimate[line], color=BLUE, lw=1.1)
            arrow = {"arrowstyle": "->", "color": BLUE, "lw": 0.8, "ls": ":"}
            axes.annotate("", (edge, line), (estimate[line], line), beside, "data", arrow)
    axes.set_ylim(len(marks) - 0.4, -0.6)
    named = marks if len(marks) <= MOST_NAMED else []
    axes.set_yticks(lines[: len(named)], [label(mark.name, 44) for mark in named], fontsize=size)
    for line, mark in enumerate(named):
        if mark.note:
            axes.text(
                1.01, line, label(mark.note, 24), transform=beside, va="center", fontsize=size
            )

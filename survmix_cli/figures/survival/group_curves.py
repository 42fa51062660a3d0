"""Every group's observed curve, behind its treatment's."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BLUE, label
from survmix_cli.figures.survival.panels import colour_legend, same_times, survival_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PALE = "#AAB4BC"


class GroupPanel(NamedTuple):
    title: str
    overall: tuple[Array, Array]
    groups: list[tuple[Array, Array]]


def draw_group_curves(figure: Figure, parts: list[GroupPanel], group: str, time_name: str) -> None:
    from matplotlib.collections import LineCollection

    panels = survival_panels(figure, [part.title for part in parts], time_name, "Survival")
    for part in parts:
        axes = panels[part.title]
        lines = [np.column_stack(line) for line in part.groups]
        axes.add_collection(LineCollection(lines, colors=PALE, lw=0.6))
        axes.plot(*part.overall, color=BLUE, lw=1.6)
    times = [part.overall[0] for part in parts]
    same_times(panels, min(t[0] for t in times), max(t[-1] for t in times))
    styles = [
        ("All together", {"color": BLUE, "lw": 1.6}),
        (f"Each {label(group)}", {"color": PALE, "lw": 0.8}),
    ]
    colour_legend(figure, [], "", styles)

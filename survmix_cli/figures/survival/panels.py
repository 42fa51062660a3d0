"""Survival curves sorted into panels and colours."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from survmix_cli.figures.style import COLOURS, PAGE_WIDTH, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def arrange(
    names: Sequence[str], cells: Sequence[Sequence[str]]
) -> tuple[list[tuple[str, str]], str]:
    """Each cell's panel and colour label, and the legend's title."""
    if len(cells) <= 4 or (len(names) == 1 and len(cells) <= len(COLOURS)):
        return [("", ", ".join(cell)) for cell in cells], ", ".join(names)
    sizes = [len(set(levels)) for levels in zip(*cells, strict=True)]
    coloured = max(range(len(names)), key=lambda j: sizes[j] if sizes[j] <= 4 else -sizes[j])
    if sizes[coloured] > len(COLOURS):
        coloured = -1

    def panel(cell: Sequence[str]) -> str:
        pairs = enumerate(zip(names, cell, strict=True))
        return "\n".join(f"{name} = {level}" for j, (name, level) in pairs if j != coloured)

    if coloured < 0:
        return [(panel(cell), "") for cell in cells], ""
    return [(panel(cell), cell[coloured]) for cell in cells], names[coloured]


def survival_panels(
    figure: Figure, titles: Sequence[str], x_name: str, y_name: str, extra_height: float = 0
) -> dict[str, Axes]:
    titles = list(dict.fromkeys(titles))
    most_across = 3 if len(titles) < 10 else 4 if len(titles) < 21 else 5
    across = 2 if len(titles) == 4 else min(len(titles), most_across)
    down = -(-len(titles) // across)
    height = 3.5 if across == 1 else min(1.9, 6.5 / across) * down + 0.8
    figure.set_size_inches(PAGE_WIDTH if across > 1 else 5.8, height + extra_height * down)
    panels, width = {}, 100 // across
    for place, title in enumerate(titles):
        axes = panels[title] = figure.add_subplot(down, across, place + 1)
        parts = (textwrap.wrap(label(part, 3 * width), width) for part in title.split("\n"))
        axes.set_title("\n".join(line for part in parts for line in part), fontsize=8)
        axes.set_ylim(-0.02, 1.02)
        if place + across >= len(titles):
            axes.set_xlabel(label(x_name))
        if place % across == 0:
            axes.set_ylabel(y_name)
        else:
            axes.tick_params(labelleft=False)
        axes.locator_params(nbins=4 if across > 1 else "auto", steps=[1, 2, 5, 10])
    return panels


def same_times(panels: dict[str, Axes], begin: float, end: float) -> None:
    for axes in panels.values():
        axes.set_xlim(begin, end + 0.03 * (end - begin))


def colour_legend(
    figure: Figure,
    labels: Sequence[str],
    title: str,
    styles: Sequence[tuple[str, dict[str, Any]]] = (),
) -> None:
    from matplotlib.lines import Line2D

    keys = [
        (Line2D([], [], color=COLOURS[i % len(COLOURS)], lw=3), label(t, 40))
        for i, t in enumerate(labels)
        if t
    ]
    heading = label(title, 40) if keys else None
    keys += [(Line2D([], [], **style), name) for name, style in styles]
    place: dict[str, Any] = {"loc": "outside right upper", "alignment": "left"}
    if len(figure.axes) != 1:
        one_row = sum(len(text) + 6 for _, text in keys) < 105
        place = {"loc": "outside lower center", "ncols": len(keys) if one_row else 3}
    if keys:
        figure.legend(*zip(*keys, strict=True), title=heading, **place)

"""Trace plots."""

from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.style import COLOURS, PAGE_WIDTH, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 400  # drawn for each chain


def draw_chains(figure: Figure, traces: dict[str, Array]) -> None:
    down = -(-len(traces) // 2)
    figure.set_size_inches(PAGE_WIDTH, 0.5 + 1.15 * down)
    for place, (name, chains) in enumerate(traces.items()):
        axes = figure.add_subplot(down, 2, place + 1)
        shown = np.arange(0, chains.shape[1], chains.shape[1] // MOST_POINTS + 1)
        for c, chain in enumerate(chains):
            axes.plot(shown + 1, chain[shown], lw=0.4, alpha=0.7, color=COLOURS[c % len(COLOURS)])
        axes.set_title(label(name), fontsize=8)
    figure.supxlabel("Draw; each colour is a chain", fontsize=9)

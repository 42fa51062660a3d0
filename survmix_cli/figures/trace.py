"""The steps of a selection, by their p-values."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.figures.style import BLUE, GREY, RED, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

SMALLEST = 1e-4


def draw_trace(figure: Figure, trace: DataFrame, alpha: float, test: str) -> None:
    axes, steps = figure.subplots(), trace.step.to_numpy()
    p_values, accepted = trace.p_value.to_numpy(float), trace.accepted.to_numpy(bool)
    floor = min(SMALLEST, alpha / 10)
    axes.axvline(alpha, color=GREY, lw=0.8, ls="--", label=f"α = {alpha:g}")
    shown = np.maximum(p_values, floor)
    axes.plot(shown[accepted], steps[accepted], "o", color=BLUE, label="Accepted")
    axes.plot(shown[~accepted], steps[~accepted], "X", color=RED, label="Refused")
    for step in steps[p_values < floor]:
        text = f"< {floor:g}"
        axes.annotate(text, (floor, step), (6, 0), textcoords="offset points", va="center")
    names = []
    for row in trace.fillna({"predictor": "", "levels": "", "term": ""}).itertuples():
        detail = f" ({row.predictor or row.levels})" if row.predictor or row.levels else ""
        action = f"{row.action.title()} {row.term}{detail}"
        words = "Global test" if row.action == "global" else action
        names.append("\n".join(textwrap.wrap(label(words, 400), 52, max_lines=4)))
    lines = max((name.count("\n") + 1 for name in names), default=1)
    figure.set_size_inches(6.2, min(1.3 + (0.1 + 0.14 * lines) * len(trace), 40))
    axes.set_yticks(steps, names)
    axes.set(xscale="log", xlim=(floor / 1.6, 1.3), ylim=(len(trace) + 0.6, 0.4))
    axes.set_xlabel(f"{test} p-value")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(axis="y", color="#EEEEEE")
    figure.legend(loc="outside upper right", ncols=3)

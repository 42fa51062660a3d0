"""Residuals against their simulated bands."""

from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.figures.style import BAND, BLUE, COLUMN_WIDTH, GUIDE, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

MOST_POINTS = 3000


def draw_half_normal(figure: Figure, table: DataFrame, residual: str, level: float) -> None:
    figure.set_size_inches(COLUMN_WIDTH, 3.6)
    axes = figure.subplots()
    _draw(axes, table, 0, f"{100 * level:g}% pointwise band")
    axes.set(xlabel="Half-normal quantile", ylabel=f"Absolute {residual} residual")
    axes.legend(loc="upper left")


def draw_global_envelope(
    figure: Figure, table: DataFrame, residual: str, level: float, p_value: float
) -> None:
    """Plot the residuals less their simulated median, or the band would be too thin to show a crossing."""
    figure.set_size_inches(5.2, 3.6)
    axes = figure.subplots()
    _draw(axes, table, table["median"].to_numpy(), f"{100 * level:g}% global envelope")
    axes.set(xlabel="Normal quantile", ylabel=f"Sorted {residual} residual − simulated median")
    axes.set_title(f"Global rank envelope test: p = {p_value:.3g}", loc="left")
    figure.legend(loc="outside lower center", ncols=4, columnspacing=1, handletextpad=0.4)


def _draw(axes: Axes, table: DataFrame, centre: object, band: str) -> None:
    x, outside = table["quantile"].to_numpy(), table.outside.to_numpy()
    columns = ["residual", "lower", "median", "upper"]
    residual, lower, median, upper = table[columns].to_numpy().T - centre
    # Of very many points, those that would land on the same spot are drawn once.
    spot = ((x - x[0]) / max(x[-1] - x[0], 1e-9) * MOST_POINTS).astype(int)
    shown = np.diff(2 * spot + outside, prepend=-1) != 0
    axes.fill_between(x[shown], lower[shown], upper[shown], color=BAND, lw=0, label=band)
    axes.plot(x[shown], median[shown], **GUIDE, label="Simulated median")
    kinds = (~outside, "o", 2.2, BLUE, "Inside"), (outside, "x", 3.5, RED, "Outside")
    for chosen, marker, size, colour, name in kinds:
        if (points := chosen & shown).any():
            axes.plot(x[points], residual[points], marker, color=colour, ms=size, label=name)

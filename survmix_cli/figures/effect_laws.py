"""The gradient function, and the fitted laws of random effects."""

from typing import TYPE_CHECKING, Any, NamedTuple

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BAND, BLUE, COLOURS, GREY, GUIDE, label, panel_grid
from survmix_cli.figures.survival.panels import colour_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Density(NamedTuple):
    name: str
    effects: Array
    values: Array


def draw_gradients(figure: Figure, table: DataFrame, p_values: Array, effects: list[Array]) -> None:
    panels = list(table.groupby(["group", "effect"], sort=False))
    grid = panel_grid(figure, len(panels), 2, 2.9)
    parts = zip(grid, panels, p_values, effects, strict=True)
    for axes, ((group, effect), rows), p_value, b in parts:
        band = axes.fill_between(rows.value, rows.lower, rows.upper, color=BAND, lw=0)
        axes.axhline(1, **GUIDE)
        (line,) = axes.plot(rows.value, rows.gradient, color=BLUE)
        foot: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "rasterized": len(b) > 2000,
        }
        (rug,) = axes.plot(b, 0.03 + 0 * b, "|", color=GREY, markersize=6, **foot)
        axes.margins(y=0.1)
        axes.set_title(f"{label(group)}: p = {p_value:.2g}", fontsize=8)
        axes.set(xlabel=f"Effect on {label(effect)}", ylabel="Gradient function")
    keys = "these data", "95% of simulations", "groups"
    figure.legend([line, band, rug], keys, loc="outside lower center", ncols=3, fontsize=7)


def draw_densities(figure: Figure, panels: dict[str, tuple[Array, list[Density]]]) -> None:
    names = list(dict.fromkeys(curve.name for _, curves in panels.values() for curve in curves))
    grid = panel_grid(figure, len(panels), 2, 2.9)
    figure.set_figwidth(max(figure.get_figwidth(), 5.8))
    for axes, (title, (effects, curves)) in zip(grid, panels.items(), strict=True):
        axes.hist(effects, int(min(2 * len(effects) ** 0.5, 40)), density=True, color=BAND)
        for name, values, density in curves:
            axes.plot(values, density, color=COLOURS[names.index(name)])
        axes.set(xlabel=label(title), ylabel="Density")
    colour_legend(figure, names, "", [("predicted effects", {"color": BAND, "lw": 8})])

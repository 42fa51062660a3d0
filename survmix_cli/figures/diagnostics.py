"""The figures of `diagnose`."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.figures.style import BLUE, GREY, GUIDE, RED, label, legend_below, panel_grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

MOST_POINTS = 3000


def _dots(axes: Axes, x: Array, y: Array, colour: str = BLUE, name: str = "") -> None:
    """Plot points. If there are very many, plot an even sample and both extremes."""
    shown = np.argsort(y)
    if len(y) > MOST_POINTS:
        shown = np.r_[shown[:: len(y) // MOST_POINTS], shown[:50], shown[-50:]]
    axes.plot(x[shown], y[shown], "o", color=colour, markersize=2.2, label=name)


def _normal_plot(axes: Axes, values: Array, name: str) -> None:
    quantiles = special.ndtri((np.arange(len(values)) + 5 / 8) / (len(values) + 1 / 4))
    _dots(axes, quantiles, np.sort(values))
    axes.set(xlabel="Normal quantile", ylabel=name)


def draw_residuals(figure: Figure, residuals: DataFrame, times: Array, hazard: Array) -> None:
    main = "hazard" if "hazard" in residuals else "location"
    cox_snell, quantile, *against_location = panel_grid(figure, 4, 2, 2.7)
    _dots(cox_snell, times, hazard)
    cox_snell.set(xlabel="Cox–Snell residual", ylabel="Its cumulative hazard")
    _normal_plot(quantile, residuals["quantile"].to_numpy(), "Quantile residual")
    for axes in (cox_snell, quantile):
        axes.axline((0, 0), slope=1, **GUIDE)
    for axes, kind in zip(against_location, ("martingale", "deviance"), strict=True):
        for event, colour, name in ((True, BLUE, "Event"), (False, RED, "Censored")):
            rows = residuals[residuals.event == event]
            _dots(axes, rows[main].to_numpy(), rows[kind].to_numpy(), colour, name)
        axes.axhline(0, **GUIDE)
        fitted = "Fitted log hazard ratio" if main == "hazard" else "Fitted location"
        axes.set(xlabel=fitted, ylabel=f"{kind.title()} residual")
    legend_below(figure, against_location[0], ncols=2, markerscale=2)


def draw_value_residuals(figure: Figure, residuals: DataFrame) -> None:
    normal, against_fit, observed = panel_grid(figure, 3, 3, 2.3)
    fitted, quantile = residuals.fitted.to_numpy(), residuals["quantile"].to_numpy()
    _normal_plot(normal, quantile, "Quantile residual")
    normal.axline((0, 0), slope=1, **GUIDE)
    _dots(against_fit, fitted, quantile)
    against_fit.axhline(0, **GUIDE)
    against_fit.set(xlabel="Fitted mean", ylabel="Quantile residual")
    _dots(observed, fitted, residuals.observed.to_numpy())
    observed.axline((fitted.mean(),) * 2, slope=1, **GUIDE)
    observed.set(xlabel="Fitted mean", ylabel="Observed")


def draw_group_quantiles(figure: Figure, effects: DataFrame) -> None:
    parts = list(effects.groupby(["group", "effect"], sort=False))
    panels = panel_grid(figure, len(parts), 2, 2.9)
    for axes, ((group, effect), rows) in zip(panels, parts, strict=True):
        values = rows.estimate.to_numpy()
        _normal_plot(axes, values, f"Effect on {label(effect, 30)}")
        axes.axline((0, values.mean()), slope=values.std(), **GUIDE)
        remark = "" if values.any() else ": the variance is estimated as zero"
        axes.set_title(label(group) + remark)


def draw_profiles(figure: Figure, profiles: DataFrame) -> None:
    parts = list(profiles.groupby("parameter", sort=False))
    across = 3 if len(parts) < 10 else 4
    panels = panel_grid(figure, len(parts), across, 1.6)
    for place, (axes, (name, rows)) in enumerate(zip(panels, parts, strict=True)):
        axes.plot(rows.value, np.sqrt(rows.wald), color=GREY, lw=0.7, label="Wald approximation")
        axes.plot(rows.value, np.sqrt(rows.lr), "o-", color=BLUE, lw=1.2, ms=2, label="Profile")
        axes.axhline(1.96, color=RED, lw=0.6, ls="--", label="χ² limit, 95%")
        axes.set_title("\n".join(label(part, 28) for part in name.split(":", 1)), fontsize=7, y=1)
        ticks, title = ([], "") if place % across else ([0, 1, 2, 3], "√LR")
        axes.set(ylim=(0, 3.3), yticks=ticks, ylabel=title)
        axes.locator_params("x", nbins=3)
        axes.tick_params(labelsize=7)
    legend_below(figure, panels[0], ncols=3)


def draw_influence(figure: Figure, influence: DataFrame) -> None:
    parts = list(influence.groupby("group", sort=False))
    for axes, (group, rows) in zip(panel_grid(figure, len(parts), 2, 2.7), parts, strict=True):
        distance, places = rows.cook_distance.to_numpy(), np.arange(1, len(rows) + 1)
        axes.vlines(places, 0, distance, color=BLUE, lw=1.2 if len(rows) < 100 else 0.6)
        for worst in np.argsort(-np.nan_to_num(distance))[:3]:
            height, name = np.nan_to_num(distance[worst]), label(rows.level.iloc[worst], 16)
            axes.text(places[worst], height, name, ha="center", va="bottom", fontsize=7)
        if len(lost := places[np.isnan(distance)]):
            axes.plot(lost, 0 * lost, "x", color=RED, clip_on=False, label="No estimate without it")
            axes.legend()
        x_name = f"{label(group)} left out, in order"
        axes.set(xlabel=x_name, ylabel="Cook's distance", ylim=(0, None))
        axes.locator_params("x", integer=True)

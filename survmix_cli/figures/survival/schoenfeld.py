"""Each log hazard ratio as it seems at each time: scaled Schoenfeld residuals and their trend."""

from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.figures.diagnostics import MOST_POINTS
from survmix_cli.figures.style import BAND, BLUE, GREY, GUIDE, label, legend_below, panel_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

WIDTH = 0.15  # the smoother's width, as a share of the axis


def draw_schoenfeld(figure: Figure, residuals: DataFrame, time_name: str) -> None:
    parts = list(residuals.groupby("term", sort=False))
    across = 2 if len(parts) in (2, 4) else 3
    panels = panel_grid(figure, len(parts), across, 2.0 if len(parts) > 2 else 3.0)
    for place, (axes, (term, rows)) in enumerate(zip(panels, parts, strict=True)):
        x, y = rows.share_dead.to_numpy(), (rows.estimate + rows.residual).to_numpy()
        grid = np.linspace(x[0], x[-1], 40)
        trend, error = _smooth(x, y, rows.std_error.to_numpy(), grid)
        shown = slice(None, None, -(-len(x) // MOST_POINTS))
        sizes = 3 + 15 * (rows.events / max(rows.events.max(), 10)).to_numpy()
        low, high = trend - 1.96 * error, trend + 1.96 * error
        axes.fill_between(grid, low, high, color=BAND, lw=0, label="95% band")
        axes.scatter(
            x[shown], y[shown], sizes[shown], color=GREY, lw=0, alpha=0.5, label="Each event time"
        )
        axes.plot(grid, trend, color=BLUE, lw=1.4, label="Trend")
        axes.axhline(rows.estimate.iloc[0], **GUIDE, label="Constant ratio")
        ticks = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], 4) - 1e-12))
        axes.set_xticks(x[ticks], [f"{float(f'{time:.3g}'):g}" for time in rows.time.iloc[ticks]])
        axes.set_title(label(term, 34), fontsize=8)
        axes.set_ylabel("" if place % across else "Log hazard ratio")
        axes.set_xlabel(label(time_name) if place + across >= len(parts) else "")
    legend_below(figure, panels[0], ncols=2 * min(len(parts), 2))


def _smooth(x: Array, y: Array, errors: Array, grid: Array) -> tuple[Array, Array]:
    """A weighted running mean, and its standard error."""
    width, points = max(WIDTH * np.ptp(x), np.diff(x).max(initial=1e-9) / 2), []
    for centre in grid:
        weights = np.exp(-(((x - centre) / width) ** 2) / 2) / errors**2
        points.append(np.array([weights @ y, np.linalg.norm(weights * errors)]) / weights.sum())
    trend, error = np.transpose(points)
    return trend, error

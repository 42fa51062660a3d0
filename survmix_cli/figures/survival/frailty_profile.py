"""The profile likelihood of a frailty's one parameter."""

from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.figures.style import BLUE, COLUMN_WIDTH, RED, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CRITICAL = 3.841


def draw_frailty_profile(
    figure: Figure, points: list[tuple[float, float]], parameter: str, group: str
) -> None:
    """Draw the profile. `points` are values with their likelihood ratios, the estimate first."""
    from scipy.interpolate import PchipInterpolator

    estimate = points[0][0]
    values, ratios = np.array([p for p in points if np.isfinite(p).all()]).T
    values, first = np.unique(values, return_index=True)
    figure.set_size_inches(COLUMN_WIDTH, 3.1)
    axes, grid = figure.subplots(), np.linspace(values[0], values[-1], 200)
    if len(values) > 2:  # the signed root is nearly straight, except at a boundary
        inside = values[0] < estimate < values[-1]
        curve = np.sqrt(ratios[first]) * np.sign(values - estimate) if inside else ratios[first]
        axes.plot(grid, PchipInterpolator(values, curve)(grid) ** (1 + inside), color=BLUE, lw=1.4)
    axes.plot(estimate, 0, "o", color=BLUE, markersize=4, clip_on=False, label="Estimate")
    axes.axhline(CRITICAL, color=RED, lw=0.7, ls="--", label="95% limit")
    x_name = f"Frailty {parameter} by {label(group, 30)}"
    axes.set(xlabel=x_name, ylabel="Likelihood ratio", ylim=(0, 8))
    axes.legend(loc="upper center", ncols=2)

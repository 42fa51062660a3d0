"""What the figures have in common."""

import unicodedata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
BLUE, RED, BAND, GREY = COLOURS[0], COLOURS[1], "#DCE6EE", "#555555"
COLUMN_WIDTH, PAGE_WIDTH = 4.2, 7.0  # inches
GUIDE: dict[str, Any] = {"color": GREY, "lw": 0.7, "ls": "--"}  # a reference line
BAND_KEY: dict[str, Any] = {"color": GREY, "lw": 7, "alpha": 0.2}  # a band, in a legend


def panel_grid(figure: Figure, count: int, across: int, height: float) -> list[Axes]:
    across = min(count, across)
    down = -(-count // across)
    figure.set_size_inches(PAGE_WIDTH if across > 1 else COLUMN_WIDTH, down * height + 0.3)
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def legend_below(figure: Figure, axes: Axes, **options: Any) -> None:
    """Put one panel's legend under the whole figure."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", **options)


def label(text: object, most: int = 48) -> str:
    """Shorten a user's text in the middle, since labels often differ at the end, and drop control characters."""
    shown = "".join(" " if unicodedata.category(c)[0] == "C" else c for c in str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[-(most // 2 - 1) :]}"


def log_x_axis(axes: Axes) -> None:
    """Use a log axis with plain numbers. Matplotlib's labels need mathtext, which is off to keep users' text plain."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())

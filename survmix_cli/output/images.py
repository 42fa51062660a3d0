"""Figures to image files."""

import io
import logging
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from survmix_cli.output.formats import DPI

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a label's $ is a dollar
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals ask for TrueType
    "svg.hashsalt": "survmix",
}
OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 2}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}


def render(draw: Callable[[Figure], None], kind: str) -> bytes:
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    image = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(image, format=kind, dpi=DPI, **OPTIONS[kind])
    return image.getvalue()

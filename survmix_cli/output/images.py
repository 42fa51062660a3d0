"""Rendering figures as image files."""

import io
import logging
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from survmix_cli.output.formats import DPI

MISSING_GLYPH = re.compile(r"Glyph (\d+) .*missing")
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
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(draw: Callable[[Figure], None], kind: str) -> tuple[bytes, set[str]]:
    """The image, and the characters that no installed font could draw."""
    image, lacking = _render(draw, kind, [])
    if lacking and (fonts := _fonts_with(frozenset(lacking))):
        return _render(draw, kind, fonts)
    return image, lacking


def _render(draw: Callable[[Figure], None], kind: str, fonts: list[str]) -> tuple[bytes, set[str]]:
    for name in ("fontTools", "matplotlib.font_manager"):
        logging.getLogger(name).setLevel(logging.ERROR)
    style: dict[Any, Any] = STYLE | {"font.family": ["sans-serif", *fonts]}
    image = io.BytesIO()
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", MISSING_GLYPH.pattern)
        figure = Figure(layout="constrained")
        draw(figure)
        if kind == "png":
            _save_png(figure, image)
        else:
            figure.savefig(image, format=kind, dpi=DPI, metadata=UNDATED[kind])
    matches = (MISSING_GLYPH.match(str(warning.message)) for warning in caught)
    return image.getvalue(), {chr(int(glyph[1])) for glyph in matches if glyph}


def _save_png(figure: Figure, image: io.BytesIO) -> None:
    """`savefig` would draw twice, once for the layout, and compress an alpha channel that is all opaque."""
    figure.set_dpi(DPI)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    opaque = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    opaque.save(image, "png", dpi=(DPI, DPI), compress_level=2)


@cache
def _fonts_with(characters: frozenset[str]) -> list[str]:
    """Choose installed fonts that between them have as many of these characters as possible."""
    wanted, fonts = set(characters), list[str]()
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        if wanted and not entry.name.startswith("Last Resort"):  # which has only boxes
            with suppress(OSError, RuntimeError):
                font = font_manager.get_font(entry.fname)
                if has := {c for c in wanted if font.get_char_index(ord(c))}:
                    fonts, wanted = [*fonts, entry.name], wanted - has
    return fonts

"""What the figures have in common."""

import unicodedata

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
BLUE, RED, BAND, GREY = COLOURS[0], COLOURS[1], "#DCE6EE", "#555555"
COLUMN_WIDTH, PAGE_WIDTH = 4.2, 7.0  # inches


def label(text: object, most: int = 48) -> str:
    """A user's text, short enough to fit and free of control characters. Labels often differ at the end."""
    shown = "".join(" " if unicodedata.category(c)[0] == "C" else c for c in str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[-(most // 2 - 1) :]}"

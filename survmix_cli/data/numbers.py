"""Numbers as people write them."""

import re
from collections.abc import Iterable, Sequence

# A thousands mark looks like a decimal one before exactly three digits: 1.250 and 1,250.
TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WHOLE = re.compile(r"[-+]?\d+(?:[eE][-+]?\d+)?", re.ASCII)
FRACTION = re.compile(r"[-+]?(?:\d+([.,])\d*|([.,])\d+)(?:[eE][-+]?\d+)?", re.ASCII)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?", re.ASCII)
PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．−", "0123456789.-")
INFINITE = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)


def _mark(text: str) -> str | None:
    """The decimal mark that this text shows beyond doubt."""
    match = FRACTION.fullmatch(text)
    return match[1] or match[2] if match and not TWO_WAYS.fullmatch(text) else None


def decimal_mark(cells: Iterable[str], separator: str = "") -> str | None:
    """The decimal mark of a column or a file, if its cells agree on one."""
    marks = {_mark(cell.strip()) for cell in set(cells)} - {None}
    if len(marks) == 1:
        return marks.pop()
    return "." if not marks and separator == "," else None


def column_mark(cells: Sequence[str], file_mark: str | None) -> str | None:
    """The decimal mark by which to read a column's doubtful cells, if that is safe.

    Only a cell such as 1.250,5 proves a thousands mark: elsewhere another mark may be a slip.
    """
    doubtful = {text[-4] for text in cells if TWO_WAYS.fullmatch(text)}
    if len(doubtful) != 1:
        return None
    (mark,) = doubtful
    grouped = (GROUPED.fullmatch(text) for text in cells if not TWO_WAYS.fullmatch(text))
    if any(match and match[1] == mark for match in grouped):
        return "." if mark == "," else ","
    return mark if mark == (decimal_mark(cells) or file_mark) else None


def has_fraction(cells: Iterable[str], mark: str) -> bool:
    return any(_mark(cell) == mark for cell in cells)


def to_number(text: str, decimal: str | None) -> float | None:
    """Parse a number. Return None if the text is not one, or is ambiguous and `decimal` does not settle it."""
    if not text.isascii():
        text = text.translate(PLAIN_DIGITS)
    if WHOLE.fullmatch(text):
        return float(text)
    if TWO_WAYS.fullmatch(text):
        if decimal is None:
            return None
        return float(text.replace(",", ".") if decimal in text else re.sub("[.,]", "", text))
    if FRACTION.fullmatch(text):
        return float(text.replace(",", "."))
    if match := GROUPED.fullmatch(text):
        return float(text.replace(match[1], "").replace(",", "."))
    return float(text.replace("∞", "inf")) if INFINITE.fullmatch(text) else None


def show(value: float) -> str:
    return f"{value:.15g}"

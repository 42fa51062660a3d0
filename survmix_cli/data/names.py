"""Finding the spec's columns in a file. Nothing here imports NumPy."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from survmix_cli.errors import InputError, Problem, quoted, suggestion
from survmix_cli.spec.source import Source
from survmix_cli.spec.uses import Use

HEAD_ROWS = 200  # the header must be among these
WORDY = re.compile(r"(?!NA$|N/A$).*[^\W\d_]", re.IGNORECASE)


class Request(NamedTuple):
    """What to read. With nothing `wanted`, every named column is read, as text."""

    wanted: Sequence[str] = ()
    labels: Collection[str] = ()  # the wanted columns that must stay text
    sheet: str | None = None
    encoding: str | None = None
    spare: bool = False  # also read the other columns, in which a cage may hide

    def spare_places(self, header: Sequence[str], taken: Collection[int]) -> dict[str, int]:
        named = locate(header, (), Problem("", None, "")) if self.spare else {}
        return {name: place for name, place in named.items() if place not in taken}


class UnknownColumns(Exception):
    """Names that the header lacks, each with its message."""

    def __init__(self, messages: dict[str, str]) -> None:
        self.messages = messages

    def problems(self, uses: Iterable[Use], source: Source) -> list[Problem]:
        faulty = (use for use in uses if use.column in self.messages)
        return list(dict.fromkeys(source.problem(u.keys, self.messages[u.column]) for u in faulty))


class UnknownSheet(Exception):
    """The sheet named is not in the workbook, or one has to be named."""


def tidy(text: str) -> str:
    """Normalise spacing, invisible marks and the encoding of accents, none of which carries meaning."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.split())


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def is_blank(record: Sequence[str]) -> bool:
    return not tidy("".join(record)).strip("\x1a")


def choose_header(
    rows: Sequence[Sequence[str]], wanted: Collection[str]
) -> tuple[tuple[int, float], int]:
    """Return the header's score and its row: the first row that has most of the wanted names.

    Failing any, it is the first row that is nearly as full of words as the fullest.
    """
    names = {fold(name) for name in wanted}
    filled = []
    for row in rows:
        filled.append([cell for cell in map(fold, row) if cell])
        if names and names.issubset(filled[-1]):
            break
    matches = [len(names.intersection(cells)) for cells in filled]
    if any(matches):
        return (max(matches), 0), matches.index(max(matches))
    wordy = [sum(1 if WORDY.match(cell) else 0.5 for cell in cells) for cells in filled]
    best = max(wordy, default=0)
    return (0, best), next((top for top, score in enumerate(wordy) if score >= 0.7 * best), 0)


def whole_header(
    rows: Sequence[Sequence[str]], top: int, wanted: Collection[str]
) -> tuple[int, list[str]]:
    """Return the header's last row and its names. It has two rows if the wanted names are spread over them."""
    names = {fold(name) for name in wanted}
    options = [(top, list(rows[top]))]
    for lower in range(max(top, 1), min(top + 2, len(rows))):
        pairs = zip_longest(rows[lower - 1], rows[lower], fillvalue="")
        options.append((lower, [below if tidy(below) else above for above, below in pairs]))
    return max(options, key=lambda option: len(names.intersection(map(fold, option[1]))))


def locate(header: Sequence[str], wanted: Collection[str], place: Problem) -> dict[str, int]:
    """Find each wanted name's column. Case counts only where it tells two columns apart."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for column, cell in enumerate(header):
        exact.setdefault(tidy(cell), []).append(column)
        folded.setdefault(fold(cell), []).append(column)
    if not wanted:
        return {name: places[0] for name, places in exact.items() if name and len(places) == 1}
    columns, unknown = {}, {}
    for name in wanted:
        places = exact.get(tidy(name)) or folded.get(fold(name), [])
        if len(places) > 1:
            message = f"columns {places[0] + 1} and {places[1] + 1} are both called {quoted(name)}."
            raise InputError(place._replace(message=f"{message} Rename one."))
        if places:
            columns[name] = places[0]
        else:
            mend = suggestion(name, filter(None, exact), "columns")
            unknown[name] = f"{place.file} has no column {quoted(name)}. {mend}"
    if unknown:
        raise UnknownColumns(unknown)
    return columns

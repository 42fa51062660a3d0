"""The columns that a spec uses, as they stand in the file."""

import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.errors import InputError, Problem, quoted, suggestion


class Cells(NamedTuple):
    """A column of text, each distinct text held once."""

    codes: Array
    texts: list[str]


@dataclass(frozen=True)
class Sheet:
    file: str
    columns: dict[str, Cells | Array]  # floats where the reader found nothing but plain numbers
    size: int
    decimal: str | None  # the file's decimal mark; None if nothing shows it
    line: Callable[[int], int]  # of a row; slow, for messages
    blank: Callable[[Array], Array]  # whether these rows are empty in every column of the file

    def problem(self, row: int, message: str) -> Problem:
        return Problem(self.file, self.line(int(row)), message)

    def refuse(self, faulty: Array, message: Callable[[int], str]) -> None:
        """Stop at the first faulty row, and say how many more there are."""
        if faulty.any():
            rows = np.flatnonzero(faulty)
            more = f" ({len(rows) - 1} more rows are like it.)" if len(rows) > 1 else ""
            raise InputError(self.problem(rows[0], message(rows[0]) + more))


class UnknownColumns(Exception):
    """Names that the header lacks, each with its message. The caller knows their spec lines."""

    def __init__(self, messages: dict[str, str]) -> None:
        self.messages = messages


def tidy(text: str) -> str:
    """Spacing and invisible marks carry no meaning, nor does the way an accent is encoded."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.split())


def fold(text: str) -> str:
    return tidy(text).casefold()


def header_score(row: Sequence[str], wanted: Collection[str]) -> int:
    return len({fold(cell) for cell in row} & {fold(name) for name in wanted})


def locate(header: Sequence[str], wanted: Collection[str], file: str, line: int) -> dict[str, int]:
    """Each wanted name's place in the header. Case counts only where it tells two apart."""
    exact, folded = [tidy(cell) for cell in header], [fold(cell) for cell in header]
    places, unknown = {}, {}
    for name in wanted:
        found = [i for i, cell in enumerate(exact) if cell == tidy(name)]
        found = found or [i for i, cell in enumerate(folded) if cell == fold(name)]
        if len(found) > 1:
            message = f"columns {found[0] + 1} and {found[1] + 1} are both called {quoted(name)}."
            raise InputError(Problem(file, line, f"{message} Rename one."))
        if found:
            places[name] = found[0]
        else:
            mend = suggestion(name, filter(None, exact), "columns")
            unknown[name] = f"{file} has no column {quoted(name)}. {mend}"
    if unknown:
        raise UnknownColumns(unknown)
    return places


def encode(texts: Sequence[str]) -> Cells:
    known: dict[str, int] = {}
    codes = np.fromiter((known.setdefault(text, len(known)) for text in texts), np.intp, len(texts))
    return Cells(codes, [tidy(text) for text in known])

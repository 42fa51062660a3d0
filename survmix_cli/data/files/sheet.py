"""The columns that a spec uses, as they stand in the file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from survmix_cli.arrays import Array
from survmix_cli.data.names import tidy
from survmix_cli.errors import InputError, Problem

Message = str | Callable[[int], str]  # a text, or a function that writes it for a faulty entry


def arrow_input(raw: bytes) -> pa.BufferReader:
    """Arrow's threads let go of their input a moment after they finish, and abort the process if it
    is Python's memory and Python has begun to exit. A small run can end that soon, so it gets a copy.
    """
    if len(raw) > 1 << 24:
        return pa.BufferReader(raw)
    buffer = pa.allocate_buffer(len(raw))
    memoryview(buffer).cast("B")[:] = raw
    return pa.BufferReader(buffer)


class Cells(NamedTuple):
    """A column of text, each distinct text held once."""

    codes: Array
    texts: list[str]

    @staticmethod
    def of(texts: Sequence[str]) -> Cells:
        known: dict[str, int] = {}
        codes = np.fromiter((known.setdefault(t, len(known)) for t in texts), np.intp, len(texts))
        return Cells(codes, [tidy(text) for text in known])

    @staticmethod
    def of_arrow(column: pa.ChunkedArray, spell: Callable[[object], str] = str) -> Cells:
        """Convert an Arrow dictionary column."""
        whole = column.unify_dictionaries().combine_chunks()
        texts = [tidy(spell(value)) for value in whole.dictionary.to_pylist()]
        if whole.null_count:
            return Cells(whole.indices.fill_null(len(texts)).to_numpy(), [*texts, ""])
        return Cells(whole.indices.to_numpy(), texts)


def repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary column has at most half as many values as rows, as a grouping does."""
    if not column.num_chunks:
        return False
    return 2 * len(column.unify_dictionaries().chunk(0).dictionary) <= len(column)


@dataclass(frozen=True)
class Sheet:
    file: str
    columns: dict[str, Cells | Array]  # floats where the reader found nothing but plain numbers
    decimal: str | None  # the file's decimal mark; None if nothing shows it
    line: Callable[[int], int]  # gives a row's line in the file; may be slow, so for messages only
    blank: Callable[[Array], Array]  # whether these rows are empty in every column of the file
    line_word: str = "line"
    tab: str | None = None  # the sheet's name, in a workbook
    spare: dict[str, Cells] = field(default_factory=dict)  # unused columns whose values repeat
    encoding: str | None = None  # set only for a text file that is not Unicode

    @property
    def size(self) -> int:
        first = next(iter(self.columns.values()), np.empty(0))
        return len(first.codes if isinstance(first, Cells) else first)

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.line(int(row))}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(Problem(self.file, self.line(int(row)), message, self.line_word))

    def refuse(self, faulty: Array, message: Message, rows: Array | None = None) -> None:
        """Stop at the first fault, and say how many more there are.

        `faulty` has an entry for each row of the sheet, or for each of `rows`.
        """
        if len(faults := np.flatnonzero(faulty)):
            more = f" ({len(faults) - 1} more like it.)" if len(faults) > 1 else ""
            text = message if isinstance(message, str) else message(faults[0])
            raise self.error(faults[0] if rows is None else rows[faults[0]], text + more)

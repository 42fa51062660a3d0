"""A text table's records, and its header. Nothing here imports NumPy."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from survmix_cli.data.names import HEAD_ROWS, UnknownColumns, choose_header, locate, whole_header
from survmix_cli.errors import InputError, Problem
from survmix_cli.spec.load import FaultySpec
from survmix_cli.spec.source import decode
from survmix_cli.spec.uses import column_uses

SEPARATORS = ",;\t| "
HEAD_BYTES = 200_000

Record = tuple[int, list[str]]  # the line that a record starts on, and its cells


@dataclass(frozen=True)
class TextFile:
    name: str
    utf8: bytes
    separator: str

    def records(self, skip: int = 0) -> Iterator[Record]:
        lines = io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8-sig", "replace", newline="")
        stripped = (line.strip() for line in lines) if self.separator == " " else lines
        reader = csv.reader(stripped, delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for index, record in enumerate(reader):
                if index >= skip:
                    yield line, record
                line = reader.line_num + 1
        except csv.Error:
            raise self.open_quote(line) from None

    def open_quote(self, line: int) -> InputError:
        message = 'a quote (") opens here and swallows the rows below. Close it or remove it.'
        return InputError(Problem(self.name, line, message))


class Head(NamedTuple):
    separator: str
    top: int  # the header's place among the records
    line: int
    header: list[str]
    sample: list[list[str]]


def find_header(utf8: bytes, name: str, wanted: Collection[str]) -> Head:
    """Find the separator and the header's row, from the names that the spec wants."""
    if b"\0" in utf8[:HEAD_BYTES]:
        message = "this is not a table that survmix reads. Save it as CSV (UTF-8) or xlsx."
        raise InputError(Problem(name, None, message))
    best, chosen = (0, 0.0), None
    for separator in SEPARATORS:
        head = list(islice(TextFile(name, utf8[:HEAD_BYTES], separator).records(), 2 * HEAD_ROWS))
        rows = [cells for _, cells in head]
        score, top = choose_header(rows[:HEAD_ROWS], wanted)
        if score <= best:
            continue
        top, header = whole_header(rows, top, wanted)
        if _has_row_names(header, rows[top + 1 : -1], separator):
            header.insert(0, "")
        # A title's words are separated by spaces too, and may well mention the columns.
        if separator != " " or _is_aligned([header, *rows[top + 1 :]]):
            best, chosen = score, Head(separator, top, head[top][0], header, rows[top + 1 :])
            if wanted and score[0] == len(wanted):
                break
    if chosen is None:
        raise InputError(Problem(name, None, "the file is empty. Give it a header row and data."))
    return chosen


def _has_row_names(header: list[str], rows: list[list[str]], separator: str) -> bool:
    """Whether the rows begin with rising numbers that the header has no name for, as R's write.table leaves them."""
    if separator == "," or len(rows) < 2:
        return False
    numbered = all(len(row) == len(header) + 1 and row[-1] and row[0].isdecimal() for row in rows)
    return numbered and all(int(a[0]) < int(b[0]) for a, b in pairwise(rows))


def _is_aligned(rows: list[list[str]]) -> bool:
    widths = [len(row) for row in rows[:6] if row]
    return len(widths) > 1 and len(set(widths)) == 1


def with_unknown_columns(error: FaultySpec) -> InputError:
    """Add to a faulty spec's errors any misspelt columns that the header of a text table shows."""
    loaded = error.sound_part
    if loaded is None or loaded.data_path is None or not loaded.data_path.is_file():
        return error
    uses, name = column_uses(loaded.spec, "select"), str(loaded.data_path)
    wanted = list(dict.fromkeys(use.column for use in uses))
    try:
        with loaded.data_path.open("rb") as file:
            start = file.read(HEAD_BYTES)
        if len(start) == HEAD_BYTES:  # a character may be cut in two
            start = start[: start.rfind(b"\n") + 1]
        utf8 = decode(start, loaded.spec.data.encoding)[0].encode()
        locate(find_header(utf8, name, wanted).header, wanted, Problem(name, None, ""))
    except UnknownColumns as unknown:
        problems = [*error.problems, *unknown.problems(uses, loaded.source)]
        return InputError(*sorted(problems, key=Problem.order))
    except InputError, OSError, UnicodeError:
        pass  # the full reader will say what is wrong with the file, once the spec is sound
    return error

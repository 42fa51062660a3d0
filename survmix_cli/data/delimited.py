"""CSV and its relatives. The names that the spec wants tell the separator and the header row."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from survmix_cli.arrays import Array
from survmix_cli.data.numbers import decimal_mark, has_fraction
from survmix_cli.data.sheet import Cells, Sheet, encode, header_score, locate, tidy
from survmix_cli.errors import InputError, Problem
from survmix_cli.spec.text import decode

SEPARATORS = ",;\t| "
HEAD_BYTES = 200_000
HEAD_ROWS = 200  # the header must be among these


@dataclass(frozen=True)
class _File:
    name: str
    utf8: bytes
    separator: str

    def records(self, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each record after the first `skip`, with the line that it starts on."""
        lines = io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", "replace", newline="")
        spaced = self.separator == " "
        reader = csv.reader(
            (line.strip() for line in lines) if spaced else lines,
            delimiter=self.separator,
            skipinitialspace=True,
        )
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


def read_delimited(
    raw: bytes, name: str, wanted: Collection[str], labels: Collection[str]
) -> Sheet:
    """`labels` are the wanted columns that must stay text."""
    utf8 = raw if raw.isascii() else decode(raw).encode("utf-8", "replace")
    if b"\0" in utf8[:HEAD_BYTES]:
        raise InputError(Problem(name, None, "this is not a text table. Save it as CSV (UTF-8)."))
    separator, top, head = _find_header(utf8, name, wanted)
    file, (header_line, header) = _File(name, utf8, separator), head[top]
    places = locate(header, wanted, name, header_line)
    sample = [record for _, record in head[top + 1 :]]
    decimal = decimal_mark([cell for record in sample for cell in record], separator)
    mark = decimal or "."
    fractional = {
        place
        for column, place in places.items()
        if column not in labels and has_fraction([r[place] for r in sample if r[place:]], mark)
    } - {places[column] for column in labels}
    used = set(places.values())
    columns = (
        _read_regular(file, header_line, len(header), used, fractional, mark)
        or _read_regular(file, header_line, len(header), used, set(), mark)
        or _read_ragged(file, top + 1, header, used)
    )
    first = next(iter(columns.values()))

    def line(row: int) -> int:
        return next(file.records(top + 1 + row))[0]

    def blank(rows: Array) -> Array:
        records = islice(file.records(top + 1), rows.max() + 1)
        return np.array([is_blank(record) for _, record in records])[rows]

    size = len(first.codes if isinstance(first, Cells) else first)
    return Sheet(
        name, {c: columns[place] for c, place in places.items()}, size, decimal, line, blank
    )


def is_blank(record: list[str]) -> bool:
    return not tidy("".join(record)).strip("\x1a")


def _find_header(
    utf8: bytes, name: str, wanted: Collection[str]
) -> tuple[str, int, list[tuple[int, list[str]]]]:
    """The first row that has most of the names; failing any, the first of the widest."""
    best = (-1, 0), ",", 0, [(1, [""])]
    for separator in SEPARATORS:
        head = list(islice(_File(name, utf8[:HEAD_BYTES], separator).records(), 2 * HEAD_ROWS))
        for index, (_, record) in enumerate(head[:HEAD_ROWS]):
            names = header_score(record, wanted)
            if separator == " " and not _is_aligned(head[index:]):
                continue  # a title may well mention the columns
            score = names, 0 if names else sum(map(bool, record))
            if score > best[0]:
                best = score, separator, index, head
            if names == len(wanted):
                return best[1:]
    if best[0] <= (0, 0):
        raise InputError(Problem(name, None, "the file is empty. Give it a header row and data."))
    return best[1:]


def _is_aligned(records: list[tuple[int, list[str]]]) -> bool:
    return len({len(record) for _, record in records[:4] if record}) == 1


def _read_regular(
    file: _File, header_line: int, width: int, used: set[int], fractional: set[int], mark: str
) -> dict[int, Cells | Array] | None:
    """Arrow's reader, for a file whose rows are all as wide as its header."""
    quotes = b'"' in file.utf8
    if file.separator == " " or (quotes and _has_loose_quotes(file)):
        return None
    text = pa.dictionary(pa.int32(), pa.string())
    types = {str(place): pa.float64() if place in fractional else text for place in used}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(file.utf8),
            arrow_csv.ReadOptions(skip_rows=header_line, column_names=list(map(str, range(width)))),
            arrow_csv.ParseOptions(delimiter=file.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", "NA"],
                decimal_point=mark,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return {place: from_arrow(table[str(place)]) for place in used}


def _has_loose_quotes(file: _File) -> bool:
    """Whether a quote follows padding or spans lines: those need the careful reader."""
    data = np.frombuffer(file.utf8, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    breaks = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
    unpaired = len(quotes) % 2 or (np.searchsorted(quotes, breaks) % 2).any()
    return bool(unpaired or (data[quotes[::2] - 1] == ord(" ")).any())


def from_arrow(column: pa.ChunkedArray) -> Cells | Array:
    if not pa.types.is_dictionary(column.type):
        return column.to_numpy()
    whole = column.unify_dictionaries().combine_chunks()
    return Cells(whole.indices.to_numpy(), [tidy(text) for text in whole.dictionary.to_pylist()])


def _read_ragged(
    file: _File, skip: int, header: list[str], used: set[int]
) -> dict[int, Cells | Array]:
    """Short rows are filled with empty cells. A long one means that its cells have shifted."""
    width, columns = len(header), {place: list[str]() for place in used}
    for line, record in file.records(skip):
        if record and record[0].startswith("#") and len(record) != width:
            record = []
        if len(record) > width and not is_blank(record[width:]):
            message = (
                f"this row has {len(record)} cells but the header has {width}. Name every column "
                f"in the header, and put quotes around any cell that contains '{file.separator}'."
            )
            raise InputError(Problem(file.name, line, message))
        if any(_swallows_rows(cell, file.separator, width) for cell in record if len(cell) > width):
            raise file.open_quote(line)
        for place, column in columns.items():
            column.append(record[place] if place < len(record) else "")
    return {place: encode(column) for place, column in columns.items()}


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    later_lines = re.split(r"[\r\n]+", cell)[1:]
    return any(line.count(separator) == width - 1 > 0 for line in later_lines)

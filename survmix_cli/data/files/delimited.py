"""Reading CSV and other delimited text: with Arrow for speed, or row by row if the file is irregular."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from survmix_cli.arrays import Array
from survmix_cli.data.files.sheet import Cells, Sheet, arrow_input, repeats
from survmix_cli.data.files.text_file import Head, TextFile, find_header
from survmix_cli.data.names import Request, is_blank, locate
from survmix_cli.data.numbers import decimal_mark, has_fraction
from survmix_cli.errors import InputError, Problem
from survmix_cli.spec.source import decode

Columns = dict[int, Cells | Array]


def read_delimited(raw: bytes, name: str, request: Request) -> Sheet:
    utf8, encoding = _as_utf8(raw, name, request.encoding)
    head = find_header(utf8, name, request.wanted)
    file = TextFile(name, utf8, head.separator)
    places = locate(head.header, request.wanted, Problem(name, head.line, ""))
    decimal = decimal_mark([cell for record in head.sample for cell in record], head.separator)
    used, mark = set(places.values()), decimal or "."
    as_text = {places[column] for column in request.labels} if request.wanted else used
    floats = {p for p in used - as_text if has_fraction([r[p] for r in head.sample if r[p:]], mark)}
    others = request.spare_places(head.header, used)
    spare = {place for place in others.values() if not _is_measured(head, place, mark)}
    columns = None
    if head.separator != " " and not _has_loose_quotes(utf8):
        columns = _read_regular(file, head, used, spare, floats, mark)
        if columns is None and floats:  # a note among the numbers, perhaps
            columns = _read_regular(file, head, used, spare, set(), mark)
    by_place = _read_ragged(file, head, used | spare) if columns is None else columns

    def line(row: int) -> int:
        return next(file.records(head.top + 1 + row))[0]

    def blank(rows: Array) -> Array:
        records = islice(file.records(head.top + 1), rows.max() + 1)
        return np.array([is_blank(cells) or _is_comment(cells) for _, cells in records])[rows]

    wanted = {column: by_place[place] for column, place in places.items()}
    unused = {n: cells for n, p in others.items() if isinstance(cells := by_place.get(p), Cells)}
    return Sheet(name, wanted, decimal, line, blank, spare=unused, encoding=encoding)


def _as_utf8(raw: bytes, name: str, stated: str | None) -> tuple[bytes, str | None]:
    """Convert to UTF-8. Also return the file's encoding, unless that is Unicode."""
    if not stated and _is_utf8(raw):
        return raw, None
    try:
        text, encoding = decode(raw, stated)
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"this is not text in {stated}. Correct `encoding`, or save the file as UTF-8."
        raise InputError(Problem(name, line, message)) from None
    return text.encode("utf-8", "replace"), None if "utf" in encoding.lower() else encoding


def _is_measured(head: Head, place: int, mark: str) -> bool:
    cells = [record[place] for record in head.sample if record[place:]]
    return has_fraction(cells, mark) and 2 * len(set(cells)) > len(cells)


def _is_utf8(raw: bytes) -> bool:
    """Check for UTF-8 without decoding, which spares a large file two copies."""
    ends = pa.py_buffer(np.array([0, len(raw)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(raw)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _is_comment(record: list[str]) -> bool:
    return record[:1] != [] and record[0].startswith("# ")


def _read_regular(
    file: TextFile, head: Head, used: set[int], spare: set[int], floats: set[int], mark: str
) -> Columns | None:
    """Read with Arrow. Return None if a row is not as wide as the header, or one of `floats` has a word."""
    text = pa.dictionary(pa.int32(), pa.string())
    names = list(map(str, range(len(head.header))))
    types = {names[place]: pa.float64() if place in floats else text for place in used | spare}
    try:
        table = arrow_csv.read_csv(
            arrow_input(file.utf8),
            arrow_csv.ReadOptions(skip_rows=head.line, column_names=names),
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
    columns: Columns = {}
    spare = {place for place in spare if repeats(table[names[place]])}
    for place in used | spare:  # one at a time, so that each copy can reuse the memory of the last
        column, table = table[names[place]], table.drop_columns([names[place]])
        columns[place] = column.to_numpy() if place in floats else Cells.of_arrow(column)
    return columns


def _has_loose_quotes(utf8: bytes) -> bool:
    """Whether a quote follows padding or spans lines, which only the row-by-row reader handles."""
    if b'"' not in utf8:
        return False
    data = np.frombuffer(utf8, np.uint8)
    marks = np.flatnonzero(data <= ord('"'))  # one pass finds quotes and line breaks alike
    characters = data[marks]
    is_quote = characters == ord('"')
    inside = np.logical_xor.accumulate(is_quote)
    spans_lines = (
        inside[-1] or (inside & ((characters == ord("\n")) | (characters == ord("\r")))).any()
    )
    return bool(spans_lines or (data[marks[is_quote & inside] - 1] == ord(" ")).any())


def _read_ragged(file: TextFile, head: Head, used: set[int]) -> Columns:
    """Read row by row. Short rows are padded; a long one is refused, since its cells have shifted."""
    width, columns = len(head.header), {place: list[str]() for place in used}
    for line, record in file.records(head.top + 1):
        if len(record) != width and _is_comment(record):
            record = []
        too_long = len(record) > width and not is_blank(record[width:])
        # Between spaces, nothing shows which cell of a short row is the empty one.
        if too_long or (file.separator == " " and 0 < len(record) < width):
            message = (
                f"this row has {len(record)} cells but the header has {width}. Name every column in "
                f"the header, write NA for a missing value, and put quotes around any cell that "
                f"contains '{file.separator}'."
            )
            raise InputError(Problem(file.name, line, message))
        if any(_swallows_rows(cell, file.separator, width) for cell in record if len(cell) > width):
            raise file.open_quote(line)
        for place, column in columns.items():
            column.append(record[place] if place < len(record) else "")
    return {place: Cells.of(column) for place, column in columns.items()}


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    later_lines = re.split(r"[\r\n]+", cell)[1:]
    return any(line.count(separator) == width - 1 > 0 for line in later_lines)

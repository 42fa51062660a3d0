"""Workbooks: xlsx, xls and ods."""

import io
import re
from datetime import date, time, timedelta
from typing import Any, NamedTuple

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
)

from survmix_cli.arrays import Array
from survmix_cli.data.files.sheet import Cells, Sheet
from survmix_cli.data.files.workbook_xml import Cell, survey
from survmix_cli.data.names import (
    HEAD_ROWS,
    Request,
    UnknownSheet,
    choose_header,
    fold,
    is_blank,
    locate,
    whole_header,
)
from survmix_cli.data.numbers import TWO_WAYS, show
from survmix_cli.errors import InputError, Problem, listing, quoted, suggestion

RECALCULATE = "Open the file in a spreadsheet, recalculate it, and save it again."
ISO_DURATION = re.compile(r"PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")  # in ods, from 24 hours up
UNREADABLE = "Open it in a spreadsheet, remove any password, and save it as xlsx or CSV."


class _Candidate(NamedTuple):
    score: tuple[int, float]
    top: int
    tab: CalamineSheet


def spell(value: Any) -> str:
    """Write a typed cell as text that can be read only one way."""
    if isinstance(value, str):
        duration = value.startswith("PT") and ISO_DURATION.fullmatch(value)
        return ":".join(duration.groups()) if duration else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = show(value)
        return text + "0" if TWO_WAYS.fullmatch(text) else text
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, date | time):
        return value.isoformat()
    return value.value if isinstance(value, CellError) else str(value)


def read_workbook(raw: bytes, name: str, request: Request) -> Sheet:
    try:
        notes, book = survey(raw, name), CalamineWorkbook.from_filelike(io.BytesIO(raw))
        _, top, tab = _choose(book, name, request)
    except CalamineError as error:
        message = f"cannot read this workbook ({quoted(error)}). {UNREADABLE}"
        raise InputError(Problem(name, None, message)) from None
    rows = tab.to_python(skip_empty_area=False, preserve_errors=True)
    head = [list(map(spell, row)) for row in rows[: top + 2]]
    top, header = whole_header(head, top, request.wanted)
    index = book.sheet_names.index(tab.name)
    _fill_merged(rows, notes.merged[index] if notes.merged else tab.merged_cell_ranges, top)
    file, body = f"{name}, sheet {quoted(tab.name)}", rows[top + 1 :]
    places = locate(header, request.wanted, Problem(file, top + 1, "", "row"))
    used = places.values() if request.wanted else ()
    for (first, left), (last, right) in sorted(notes.uncalculated.get(tab.name, ())):
        for place in (place for place in used if left <= place <= right and last > top):
            message = f"the formula under {quoted(header[place])} has no saved value. {RECALCULATE}"
            raise InputError(Problem(file, max(first, top + 1) + 1, message, "row"))

    def cells(place: int) -> Cells:
        return Cells.of([spell(row[place]) for row in body])

    spare = {n: cells(p) for n, p in request.spare_places(header, places.values()).items()}
    columns: dict[str, Cells | Array] = {column: cells(place) for column, place in places.items()}
    empty = np.array(
        [all(type(c) is str for c in row) and is_blank(list(map(str, row))) for row in body]
    )
    return Sheet(
        file, columns, None, lambda row: top + 2 + row, lambda at: empty[at], "row", tab.name, spare
    )


def _choose(book: CalamineWorkbook, name: str, request: Request) -> _Candidate:
    """The sheet that was named, or else the only one that has the spec's columns."""
    tabs = book.sheet_names
    if request.sheet is not None:
        tabs = [tab for tab in tabs if fold(tab) == fold(request.sheet)][:1]
        if not tabs:
            mend = suggestion(request.sheet, book.sheet_names, "sheets")
            raise UnknownSheet(f"{name} has no sheet {quoted(request.sheet)}. {mend}")
    candidates = [c for tab in tabs if (c := _candidate(_load(book, tab), request))]
    if not candidates:
        raise InputError(Problem(name, None, "the sheet is empty. Give it a header row and data."))
    full = [c for c in candidates if request.wanted and c.score[0] == len(request.wanted)]
    if len(full) > 1:
        raise UnknownSheet(
            f"several sheets of {name} have these columns: {listing(quoted(c.tab.name) for c in full)}. "
            f"Name one under `data`, as in `sheet: {full[0].tab.name}`."
        )
    return max(candidates, key=lambda c: (c.score[0], c.tab.height * c.tab.width))


def _load(book: CalamineWorkbook, tab: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(tab, load_merged_cells=True)
    except MergedCellsNotSupported:  # an ods file
        return book.get_sheet_by_name(tab, load_merged_cells=False)


def _candidate(tab: CalamineSheet, request: Request) -> _Candidate | None:
    head = tab.to_python(skip_empty_area=False, nrows=HEAD_ROWS) if tab.height else []
    rows = [[spell(cell) for cell in row] for row in head]
    return _Candidate(*choose_header(rows, request.wanted), tab) if rows else None


def _fill_merged(rows: list[list[Any]], ranges: list[tuple[Cell, Cell]], top: int) -> None:
    """Copy a label that is merged down several rows into each of them."""
    for (first, column), (last, _) in ranges:
        if top < first < len(rows) and column < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]

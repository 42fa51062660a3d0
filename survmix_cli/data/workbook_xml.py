"""What must be read from a workbook's own XML: its size before it is unpacked, and what calamine omits."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass, field

from survmix_cli.errors import InputError, Problem

MOST_UNPACKED_BYTES = 600_000_000
MOST_CELLS = 30_000_000  # in the rectangle from A1 to the last filled cell

XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")
ODS_PART = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^>]*)?/?>")
ODS_REPEAT = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,18})""")


ODS_SPAN = re.compile(rb"""number-rows-spanned=["'](\d{1,18})""")
UNCALCULATED = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)

Cell = tuple[int, int]  # row and column, from zero


@dataclass
class Survey:
    # Formulas with no saved value, on any sheet.
    uncalculated: set[Cell] = field(default_factory=set)
    merged: list[list[tuple[Cell, Cell]]] = field(default_factory=list)  # on each sheet of an ods


def survey(raw: bytes, name: str) -> Survey:
    found = Survey()
    if not raw.startswith(b"PK"):
        return found  # an xls sheet has at most 17 million cells
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
                message = (
                    f"unpacked, this workbook is over the limit of {MOST_UNPACKED_BYTES:,} bytes."
                )
                raise InputError(Problem(name, None, f"{message} Save the sheet as CSV."))
            for part in archive.infolist():
                measure = _ods_cells if part.filename == "content.xml" else _xlsx_cells
                if measure(archive.read(part), found) > MOST_CELLS:
                    message = f"a sheet spans over the limit of {MOST_CELLS:,} cells."
                    mend = "Delete any stray cell far from the table, or save the sheet as CSV."
                    raise InputError(Problem(name, None, f"{message} {mend}"))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        message = "this workbook is damaged or incomplete. Copy or save it again."
        raise InputError(Problem(name, None, message)) from None
    return found


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[:8][::-1]))


def _xlsx_cells(xml: bytes, notes: Survey) -> int:
    letters, rows = set(), 0
    for found in XLSX_CELL.finditer(xml):
        letters.add(found[1])
        rows = max(rows, int(found[2][:18]))
    if b"<f>" in xml:
        notes.uncalculated |= {
            (int(row) - 1, _column_number(word) - 1) for word, row in UNCALCULATED.findall(xml)
        }
    return rows * max(map(_column_number, letters), default=0)


def _ods_cells(xml: bytes, notes: Survey) -> int:
    most = row = column = height = width = 0
    for found in ODS_PART.finditer(xml):
        kind, attributes = found[1], found[2] or b""
        repeat = int(number[1]) if (number := ODS_REPEAT.search(attributes)) else 1
        if kind == b"table":
            row = height = width = 0
            notes.merged.append([])
        elif kind == b"table-row":
            row, column = row + repeat, 0
        else:
            if (span := ODS_SPAN.search(attributes)) and notes.merged:
                notes.merged[-1].append(((row - 1, column), (row - 2 + int(span[1]), column)))
            column += repeat
            if b"value-type" in attributes or b"formula" in attributes:
                height, width = row, max(width, column)
                most = max(most, height * width)
    return most

"""What must be read from a workbook's own XML: its size before it is unpacked, and what calamine omits."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree import ElementTree

from survmix_cli.errors import InputError, Problem

MOST_UNPACKED_BYTES = 600_000_000
MOST_CELLS = 30_000_000  # in the rectangle from A1 to the last filled cell

DAMAGE: tuple[type[Exception], ...] = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError)
DAMAGE += (EOFError, KeyError, OSError, RuntimeError, ValueError)

XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")
ODS_PART = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^>]*)?/?>")
ODS_REPEAT = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,18})""")
ODS_SPAN = re.compile(rb"""number-rows-spanned=["'](\d{1,18})""")
FORMULA = re.compile(
    rb'<c r="(?P<cell>[A-Z]{1,3}\d{1,7})"(?P<type>[^>]*)><f\b(?P<options>[^>]*?)(?:/>|>[^<]*</f>)'
    rb"(?:<v>(?P<value>[^<]*)</v>)?"
)
SPILL = re.compile(rb't="array"[^>]*ref="\w+:([A-Z]{1,3}\d{1,7})"')

Cell = tuple[int, int]  # row and column, from zero


@dataclass
class Survey:
    # By sheet, the first and last cell of each formula that has no saved value.
    uncalculated: dict[str, list[tuple[Cell, Cell]]] = field(default_factory=dict)
    merged: list[list[tuple[Cell, Cell]]] = field(default_factory=list)  # on each sheet of an ods


def survey(raw: bytes, name: str) -> Survey:
    notes, by_part = Survey(), dict[str, list[re.Match[bytes]]]()
    if not raw.startswith(b"PK"):
        return notes  # an xls sheet has at most 17 million cells
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
                limit = f"the limit of {MOST_UNPACKED_BYTES:,} bytes"
                message = f"unpacked, this workbook is over {limit}. Save the sheet as CSV."
                raise InputError(Problem(name, None, message))
            for part in archive.infolist():
                xml, is_ods = archive.read(part), part.filename == "content.xml"
                if (_ods_cells(xml, notes) if is_ods else _xlsx_cells(xml)) > MOST_CELLS:
                    message = f"a sheet spans over the limit of {MOST_CELLS:,} cells."
                    mend = "Delete any stray cell far from the table, or save the sheet as CSV."
                    raise InputError(Problem(name, None, f"{message} {mend}"))
                if b"<f" in xml and (formulas := list(FORMULA.finditer(xml))):
                    by_part[PurePosixPath(part.filename).name] = formulas
            if by_part:
                notes.uncalculated = _uncalculated(archive, by_part)
    except DAMAGE:
        message = "this workbook is damaged or incomplete. Copy or save it again."
        raise InputError(Problem(name, None, message)) from None
    return notes


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[:8][::-1]))


def _cell(reference: bytes) -> Cell:
    letters = reference.rstrip(b"0123456789")
    return int(reference[len(letters) :]) - 1, _column_number(letters) - 1


def _uncalculated(
    archive: zipfile.ZipFile, by_part: dict[str, list[re.Match[bytes]]]
) -> dict[str, list[tuple[Cell, Cell]]]:
    """Find formulas without a value. A library that cannot calculate saves none, or 0 and asks to recalculate."""
    workbook = archive.read("xl/workbook.xml")
    saved = {formula["value"] for formulas in by_part.values() for formula in formulas}
    placeholders = b"fullCalcOnLoad" in workbook and saved <= {None, b"", b"0"}

    def lacks_value(formula: re.Match[bytes]) -> bool:
        return placeholders or not (formula["value"] or b't="str"' in formula["type"])

    def extent(formula: re.Match[bytes]) -> tuple[Cell, Cell]:
        spill = SPILL.search(formula["options"])
        return _cell(formula["cell"]), _cell(spill[1] if spill else formula["cell"])

    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.get("Id"): PurePosixPath(link.get("Target", "")).name for link in links}
    return {
        sheet.get("name", ""): list(map(extent, filter(lacks_value, by_part.get(parts[link], ()))))
        for sheet in ElementTree.fromstring(workbook).iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _xlsx_cells(xml: bytes) -> int:
    letters, rows = set(), 0
    for match in XLSX_CELL.finditer(xml):
        letters.add(match[1])
        rows = max(rows, int(match[2][:18]))
    return rows * max(map(_column_number, letters), default=0)


def _ods_cells(xml: bytes, notes: Survey) -> int:
    most = row = column = height = width = 0
    for match in ODS_PART.finditer(xml):
        kind, attributes = match[1], match[2] or b""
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

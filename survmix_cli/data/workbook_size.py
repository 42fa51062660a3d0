"""A workbook's size once unpacked, found before it is: a small file can describe a vast grid."""

import io
import re
import zipfile
import zlib

from survmix_cli.errors import InputError, Problem

MOST_UNPACKED_BYTES = 600_000_000
MOST_CELLS = 30_000_000  # in the rectangle from A1 to the last filled cell

XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")
ODS_PART = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^>]*)?/?>")
ODS_REPEAT = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,18})""")


def check_size(raw: bytes, name: str) -> None:
    if not raw.startswith(b"PK"):
        return  # an xls sheet has at most 17 million cells
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
                message = (
                    f"unpacked, this workbook is over the limit of {MOST_UNPACKED_BYTES:,} bytes."
                )
                raise InputError(Problem(name, None, f"{message} Save the sheet as CSV."))
            for part in archive.infolist():
                measure = _ods_cells if part.filename == "content.xml" else _xlsx_cells
                if measure(archive.read(part)) > MOST_CELLS:
                    message = f"a sheet spans over the limit of {MOST_CELLS:,} cells."
                    mend = "Delete any stray cell far from the table, or save the sheet as CSV."
                    raise InputError(Problem(name, None, f"{message} {mend}"))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        message = "this workbook is damaged or incomplete. Copy or save it again."
        raise InputError(Problem(name, None, message)) from None


def _xlsx_cells(xml: bytes) -> int:
    letters, rows = set(), 0
    for found in XLSX_CELL.finditer(xml):
        letters.add(found[1])
        rows = max(rows, int(found[2][:18]))
    widths = (
        sum((c - 64) * 26**i for i, c in enumerate(word.upper()[:8][::-1])) for word in letters
    )
    return rows * max(widths, default=0)


def _ods_cells(xml: bytes) -> int:
    most = row = column = height = width = 0
    for found in ODS_PART.finditer(xml):
        kind, attributes = found[1], found[2] or b""
        repeat = int(number[1]) if (number := ODS_REPEAT.search(attributes)) else 1
        if kind == b"table":
            row = height = width = 0
        elif kind == b"table-row":
            row, column = row + repeat, 0
        else:
            column += repeat
            if b"value-type" in attributes or b"formula" in attributes:
                height, width = row, max(width, column)
                most = max(most, height * width)
    return most

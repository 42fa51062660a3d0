"""Tables and specs as text."""

import csv
import io
import json
import math
import re
from typing import Any

from pandas import DataFrame

# A spreadsheet runs a cell that starts like this, unless it is a number.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
DPI = 300
WHOLE_COLUMNS = ("df", "df_den", "lr_df", "at_risk")


def plain_columns(table: DataFrame) -> dict[str, list[Any]]:
    """Convert the columns to Python values, with None for NaN and infinities."""
    columns = {}
    for name, column in table.items():
        values = column.tolist()
        values = [None if type(v) is float and not math.isfinite(v) else v for v in values]
        if name in WHOLE_COLUMNS:
            values = [int(v) if type(v) is float and v == int(v) else v for v in values]
        columns[name] = values
    return columns


def records(table: DataFrame) -> list[dict[str, Any]]:
    columns = plain_columns(table)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_json(tables: dict[str, DataFrame]) -> str:
    return json.dumps({name: records(table) for name, table in tables.items()}, allow_nan=False)


def as_csv(table: DataFrame) -> bytes:
    text, columns = io.StringIO(), plain_columns(table)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(zip(*(map(_inert, column) for column in columns.values()), strict=True))
    return text.getvalue().encode("utf-8", "replace")


def _inert(value: Any) -> Any:
    if type(value) is bool:
        return str(value).lower()
    if type(value) is str and FORMULA.match(value) and not NUMBER.fullmatch(value):
        return f"'{value}"
    return value

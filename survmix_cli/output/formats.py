"""Tables and specs as text."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from pandas import DataFrame, Series, factorize

from survmix_cli.arrays import Array, slices

# A spreadsheet runs a cell that starts like this, unless it is a number.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
NEEDS_QUOTES = re.compile(r'[,"\r\n]')
JSON = json.JSONEncoder(allow_nan=False)
DPI = 300
ROWS_AT_ONCE = 20_000  # as Python objects, a table takes many times the room of its text
WHOLE_COLUMNS = ("df", "df_den", "lr_df", "at_risk")


def plain_columns(table: DataFrame) -> dict[str, list[Any]]:
    return {name: _plain(name, column.tolist()) for name, column in table.items()}


def _plain(name: str, values: list[Any]) -> list[Any]:
    """The values with None for NaN and infinities."""
    values = [None if type(v) is float and not math.isfinite(v) else v for v in values]
    if name in WHOLE_COLUMNS:
        values = [int(v) if type(v) is float and v == int(v) else v for v in values]
    return values


def as_json(tables: dict[str, DataFrame]) -> str:
    parts = []
    for name, table in tables.items():
        keys = (json.dumps(str(key)).replace("%", "%%") for key in dict.fromkeys(table))
        record = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
        blocks = (", ".join(map(record.__mod__, rows)) for rows in _blocks(table, _json_cell))
        parts.append(f"{json.dumps(name)}: [{', '.join(blocks)}]")
    return f"{{{', '.join(parts)}}}"


def as_csv(table: DataFrame) -> bytes:
    def lines(rows: Iterable[Iterable[str]]) -> bytes:
        return "".join(f"{line or '""'}\n" for line in map(",".join, rows)).encode(
            "utf-8", "replace"
        )

    text = io.BytesIO()
    text.writelines(
        map(lines, chain([[map(_csv_cell, dict.fromkeys(table))]], _blocks(table, _csv_cell)))
    )
    return text.getvalue()


def _blocks(table: DataFrame, cell: Callable[[Any], str]) -> Iterator[Iterator[tuple[str, ...]]]:
    """The rows as text, some thousands at a time."""
    columns = [_texts(name, column, cell) for name, column in dict(table.items()).items()]
    for rows in slices(len(table), ROWS_AT_ONCE):
        yield zip(*(texts[codes[rows]].tolist() for texts, codes in columns), strict=True)


def _texts(name: str, column: Series, cell: Callable[[Any], str]) -> tuple[Array, Array]:
    """The text of each distinct value, and each row's place among them. Long tables repeat much."""
    if len(column) < ROWS_AT_ONCE or column.dtype == object:
        codes, values = np.arange(len(column)), column
    else:
        codes, values = factorize(column, use_na_sentinel=False)
    texts = list(map(cell, _plain(name, values.tolist())))
    return np.array(texts, object), codes.astype(np.int32)


def _json_cell(value: Any) -> str:
    if value is None:
        return "null"
    return repr(value) if type(value) in (float, int) else JSON.encode(value)


def _csv_cell(value: Any) -> str:
    if type(value) is float:
        return repr(value)
    if type(value) is bool:
        return str(value).lower()
    text = "" if value is None else str(value)
    if type(value) is str and FORMULA.match(text) and not NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text

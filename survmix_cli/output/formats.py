"""Tables and specs as text."""

import csv
import io
import json
import math
import os
import re
from pathlib import Path
from typing import Any

import yaml
from pandas import DataFrame

# A spreadsheet runs a cell that starts like this, unless it is a number.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
WHOLE_COLUMNS = ("df", "df_den")


def plain_columns(table: DataFrame) -> dict[str, list[Any]]:
    """Python values, with None for whatever does not exist."""
    columns = {}
    for name, column in table.items():
        values = column.tolist()
        values = [None if type(v) is float and not math.isfinite(v) else v for v in values]
        if name in WHOLE_COLUMNS:
            values = [int(v) if v is not None and v == int(v) else v for v in values]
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


class _SpecDumper(yaml.SafeDumper):
    """A spec is read as text, so `1` and `no` need no quotes."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith(":null")]
        for first, rules in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


def as_spec(spec: dict[str, Any], folder: Path) -> bytes:
    """The spec as it must read from inside this folder."""
    path = spec["data"]["path"]
    if isinstance(path, Path):
        path, folder = path.absolute().parent.resolve() / path.name, folder.resolve()
        path = Path(
            os.path.relpath(path, folder) if path.anchor == folder.anchor else path
        ).as_posix()
    moved = spec | {"data": spec["data"] | {"path": path}}
    options: dict[str, Any] = {"allow_unicode": True, "default_flow_style": None, "width": 1000}
    return yaml.dump(moved, Dumper=_SpecDumper, sort_keys=False, **options).encode()

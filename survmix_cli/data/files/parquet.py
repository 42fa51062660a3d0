"""Parquet files."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from survmix_cli.arrays import Array
from survmix_cli.data.files.sheet import Cells, Sheet, arrow_input, repeats
from survmix_cli.data.files.workbook import spell
from survmix_cli.data.names import Request, locate
from survmix_cli.errors import InputError, Problem, quoted

MOST_CELLS = 500_000_000


def read_parquet(raw: bytes, name: str, request: Request) -> Sheet:
    try:
        file = parquet.ParquetFile(arrow_input(raw))
        header = file.schema_arrow.names
        places = locate(header, request.wanted, Problem(name, None, ""))
        if file.metadata.num_rows * len(places) > MOST_CELLS:
            message = f"the columns used hold over the limit of {MOST_CELLS:,} cells."
            raise InputError(Problem(name, None, f"{message} Use fewer rows."))
        table = file.read(list(dict.fromkeys(header[place] for place in places.values())))
        spare = dict(_spare(file, request.spare_places(header, places.values())))
        columns = {
            column: _convert(table[header[place]], column in request.labels or not request.wanted)
            for column, place in places.items()
        }
    except (pa.ArrowException, OSError) as error:
        message = f"cannot read this Parquet file ({quoted(error, 100)}). Write it again, with plain columns."
        raise InputError(Problem(name, None, message)) from None

    def none_blank(rows: Array) -> Array:
        return np.zeros(len(rows), bool)

    return Sheet(name, columns, None, lambda row: row + 1, none_blank, "row", spare=spare)


def _spare(file: parquet.ParquetFile, places: dict[str, int]) -> Iterator[tuple[str, Cells]]:
    for name, place in places.items():
        field = file.schema_arrow.field(place)
        with suppress(pa.ArrowException):  # such a column is no grouping, and no fault either
            labels = _plain(file.read([field.name])[0]).dictionary_encode()
            if repeats(labels):
                yield name, Cells.of_arrow(labels, spell)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())  # so that 0.1 stays 0.1
    is_bytes = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return column.cast(pa.large_string()) if is_bytes else column


def _convert(column: pa.ChunkedArray, as_text: bool) -> Cells | Array:
    column = _plain(column)
    if not as_text and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return Cells.of_arrow(column.dictionary_encode(), spell)

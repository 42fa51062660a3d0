"""Parquet files."""

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from survmix_cli.arrays import Array
from survmix_cli.data.names import Request, locate
from survmix_cli.data.sheet import Cells, Sheet, arrow_input
from survmix_cli.data.workbook import spell
from survmix_cli.errors import InputError, Problem, quoted

MOST_CELLS = 500_000_000


def read_parquet(raw: bytes, name: str, request: Request) -> Sheet:
    try:
        file = parquet.ParquetFile(arrow_input(raw))
        header = file.schema_arrow.names
        places = locate(header, request.wanted, Problem(name, None, ""))
        if file.metadata.num_rows * len(places) > MOST_CELLS:
            message = (
                f"the columns used hold over the limit of {MOST_CELLS:,} cells. Use fewer rows."
            )
            raise InputError(Problem(name, None, message))
        table = file.read(list(dict.fromkeys(header[place] for place in places.values())))
        columns = {
            column: _convert(table[header[place]], column in request.labels or not request.wanted)
            for column, place in places.items()
        }
    except (pa.ArrowException, OSError) as error:
        message = f"cannot read this Parquet file ({quoted(error, 100)}). Write it again, with plain columns."
        raise InputError(Problem(name, None, message)) from None
    return Sheet(
        name, columns, None, lambda row: row + 1, lambda rows: np.zeros(len(rows), bool), "row"
    )


def _convert(column: pa.ChunkedArray, as_text: bool) -> Cells | Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_float32(column.type):  # so that 0.1 stays 0.1
        column = column.cast(pa.string()).cast(pa.float64())
    if not as_text and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return Cells.of_arrow(column.dictionary_encode(), spell)

"""A DataFrame in the place of a spec's file."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import TYPE_CHECKING

from survmix_cli.errors import InputError, Problem
from survmix_cli.spec.load import Loaded

if TYPE_CHECKING:
    from pandas import DataFrame


def with_frame(loaded: Loaded, frame: DataFrame) -> Loaded:
    """A DataFrame is read as a Parquet file would be. Its categories keep their order."""
    if not hasattr(frame, "to_parquet") or not hasattr(frame, "dtypes"):
        raise InputError(Problem("data", None, "give a pandas DataFrame, or the path of a file."))
    frame = frame.rename(
        columns=lambda name: str(name).removesuffix(" 00:00:00")
    )  # as in a workbook
    if frame.columns.has_duplicates:
        raise InputError(
            Problem("the DataFrame", None, "two columns have the same name. Rename one.")
        )
    levels = {
        name: tuple(map(str, column.cat.categories))
        for name, column in frame.items()
        if column.dtype == "category"
    }
    buffer = io.BytesIO()
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind == "object"}
    frame.astype(mixed).to_parquet(buffer, index=False, compression=None)
    data = loaded.spec.data
    factors = levels | {name: own or levels.get(name) for name, own in data.factors.items()}
    return replace(loaded.with_data(factors=factors), content=("the DataFrame", buffer.getvalue()))

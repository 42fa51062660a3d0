"""A DataFrame in the place of a spec's file."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING

from survmix_cli.errors import InputError, Problem, quoted
from survmix_cli.spec.load import Loaded

if TYPE_CHECKING:
    from pandas import DataFrame


def with_frame(loaded: Loaded, frame: DataFrame) -> Loaded:
    """Use a DataFrame as the data, read as a Parquet file would be. Its categories keep their order."""
    if not hasattr(frame, "to_parquet") or not hasattr(frame, "dtypes"):
        raise InputError(Problem("data", None, "give a pandas DataFrame, or the path of a file."))
    frame = frame.rename(columns=_label)
    if frame.columns.has_duplicates:
        message = "two columns have the same name. Rename one."
        raise InputError(Problem("the DataFrame", None, message))
    levels, frame = {}, frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype == "category":
            labels = levels[name] = tuple(map(_label, column.cat.categories))
            if len(set(labels)) < len(labels):
                message = f"two categories of {quoted(name)} are written alike. Rename one."
                raise InputError(Problem("the DataFrame", None, message))
            frame[name] = column.cat.rename_categories(labels)
        elif column.dtype.kind in "Oc":
            frame[name] = column.astype("string")
    buffer = io.BytesIO()
    frame.to_parquet(buffer, index=False, compression=None)
    data = loaded.spec.data
    levels = {name: labels for name, labels in levels.items() if name not in data.numbers}
    factors = levels | {name: listed or levels.get(name) for name, listed in data.factors.items()}
    return replace(loaded.with_data(factors=factors), content=("the DataFrame", buffer.getvalue()))


def _label(value: object) -> str:
    """Write a value as text. A date at midnight loses its time, as in a workbook."""
    return str(value).removesuffix(" 00:00:00")

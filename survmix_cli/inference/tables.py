"""Building the tables of results."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd


def table(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns))


def labelled(labels: Mapping[str, Any], columns: Mapping[str, Any]) -> pd.DataFrame:
    """A column for each factor, then the results. A factor named like a result gets a `_`."""
    renamed = {f"{name}_" if name in columns else name: values for name, values in labels.items()}
    return pd.DataFrame({**renamed, **columns}).infer_objects()


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables end to end. A factor that only a later table has goes in beside the other factors."""
    order = list(tables[0])
    for names in map(list, tables[1:]):
        for before, name in pairwise([None, *names]):
            if name not in order:
                order.insert(0 if before is None else order.index(before) + 1, name)
    return pd.concat(tables, ignore_index=True)[order]


NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]

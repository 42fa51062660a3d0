"""A file of new rows, read in the terms of the data that were fitted."""

from collections.abc import Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column, Factor
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.files.reading import read_sheet
from survmix_cli.data.names import Request, UnknownColumns
from survmix_cli.errors import InputError, Problem, quoted, suggestion
from survmix_cli.spec.load import Loaded

KEYS = "predict", "data"


def read_new_rows(
    loaded: Loaded, dataset: Dataset, names: Sequence[str], most: int
) -> tuple[dict[str, Array | Factor], Array]:
    """Read `predict.data`. Return its columns, and the rows of the file that they come from."""
    source, labels = loaded.source, [name for name in names if dataset.factor(name)]
    if not names:
        message = "the model has no covariates, so all rows are alike. Remove `data` here."
        raise source.error(KEYS, message)
    path = loaded.beside(str(loaded.spec.predict.data), KEYS)
    request = Request(names, labels, encoding=loaded.spec.data.encoding)
    try:
        sheet, _ = read_sheet(path, request, lambda _, m: source.error(KEYS, m))
    except UnknownColumns as unknown:
        raise InputError(*(source.problem(KEYS, m) for m in unknown.messages.values())) from None
    levels = {name: getattr(dataset.columns[name], "levels", ()) for name in names}
    columns = [Column(sheet, name, levels[name], loaded.spec.data.decimal) for name in names]
    used = ~np.logical_and.reduce([column.missing for column in columns])
    if not 0 < used.sum() <= most:
        message = f"there are {used.sum():,} rows to predict for. Give from 1 to {most:,}."
        raise InputError(Problem(sheet.file, None, message))
    typed: dict[str, Array | Factor] = {}
    for column in columns:
        empty = f"column {quoted(column.name)} is empty. A prediction needs it: fill the cell."
        sheet.refuse(used & column.missing, empty)
        pools = loaded.spec.data.pool.get(column.name, ())
        known = levels[column.name]
        values = _factor(column, known, pools, used) if known else column.numbers(used)
        typed[column.name] = values[used]
    return typed, np.flatnonzero(used)


def _factor(
    column: Column, levels: tuple[str, ...], pools: Sequence[Sequence[str]], used: Array
) -> Factor:
    pooled = {part for pool in pools for part in pool}
    codes = np.full(column.sheet.size, -1)
    for code, level in enumerate(levels):
        members = [part for part in pooled if f"+{part}+" in f"+{level}+"]
        codes[column.among([level, *members])] = code
    column.sheet.refuse(
        used & (codes < 0),
        lambda row: (
            f"{quoted(column.text(row))} is not a level of {quoted(column.name)} in the data that were "
            f"fitted, so nothing is known of it. {suggestion(column.text(row), levels, 'levels')}"
        ),
    )
    return Factor(codes, levels)

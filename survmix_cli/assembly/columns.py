"""The treatments of a data set, and the cells that its columns make."""

from collections.abc import Mapping

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Factor, cross_levels
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.design import Design
from survmix_cli.data.numbers import show
from survmix_cli.data.terms import Terms
from survmix_cli.errors import listing


def as_factor(column: Array | Factor) -> Factor:
    if isinstance(column, Factor):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Factor(codes, tuple(map(show, values)))


def cross(dataset: Dataset, names: list[str]) -> tuple[Array, list[tuple[str, ...]]]:
    """Each row's combination of these columns' levels, and the combinations that occur."""
    factors = [as_factor(dataset.columns[name]) for name in names]
    return cross_levels(factors, len(dataset.rows))


def is_categorical(column: Array | Factor) -> bool:
    """Whether a column is a factor, or numbers with just two values."""
    if isinstance(column, Factor):
        return True
    return len(np.unique(column[:100])) < 3 and len(np.unique(column)) == 2


def treatments(dataset: Dataset, formulas: Mapping[str, Terms]) -> list[str]:
    """The columns that split the rows into the model's cells."""
    used = (c for terms in formulas.values() for c in terms.columns)
    return [name for name in dict.fromkeys(used) if is_categorical(dataset.columns[name])]


def baseline_codes(job: Job) -> tuple[Array | None, list[tuple[str, ...]]]:
    return cross(job.dataset, list(job.spec.strata)) if job.spec.strata else (None, [()])


def describe_rows(job: Job, designs: list[Design], chosen: Array) -> str:
    """The marked rows, by the simplest treatments that make them up exactly, or else by line."""
    if chosen.all():
        return "all rows"
    dataset, counted = job.dataset, job.dataset.treated | chosen
    options = [names for design in designs for names in cell_columns(job, design)]
    options.append(list(dict.fromkeys(name for option in options for name in option)))
    for names in options:
        codes, cells = cross(dataset, names)
        touched = np.unique(codes[chosen])
        if np.count_nonzero(np.isin(codes, touched) & counted) == np.count_nonzero(chosen):
            pairs = (zip(names, cells[cell], strict=True) for cell in touched)
            return listing((" with ".join(f"{n} = {v}" for n, v in pair) for pair in pairs), 6)
    rows = dataset.rows[chosen]
    return f"{len(rows)} rows (the first is on {dataset.sheet.place(rows[0])})"


def cell_columns(job: Job, design: Design) -> list[list[str]]:
    """The columns of each term that is made of treatments alone."""
    columns = [[name for v in term for name in v.columns] for term in design.terms.terms]
    return [n for n in columns if all(is_categorical(job.dataset.columns[name]) for name in n)]


def codes_or_values(column: Array | Factor) -> Array:
    return column.codes if isinstance(column, Factor) else column

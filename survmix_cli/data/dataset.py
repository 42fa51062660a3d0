"""The rows that a command analyses: chosen once, for every model that it fits."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column, Factor
from survmix_cli.data.delimited import read_delimited
from survmix_cli.data.lifetimes import LifetimeReader, Lifetimes
from survmix_cli.data.numbers import show
from survmix_cli.data.sheet import Sheet, UnknownColumns
from survmix_cli.errors import InputError, Problem, listing, quoted, suggestion
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.source import Keys
from survmix_cli.spec.text import read_bytes

MOST_BYTES = 4_000_000_000


@dataclass
class Ledger:
    """What became of the file's rows."""

    read: int = 0
    outside_subset: int = 0
    dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)  # by column
    without_information: int = 0
    cautions: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, Array | Factor]
    lifetimes: Lifetimes
    weights: Array
    rows: Array  # in the sheet
    sheet: Sheet
    ledger: Ledger
    sha256: str

    def factor(self, name: str) -> Factor | None:
        column = self.columns[name]
        return column if isinstance(column, Factor) else None

    def pooled(self, name: str, levels: Sequence[str]) -> Dataset:
        factor = self.factor(name)
        assert factor is not None
        return replace(self, columns=self.columns | {name: factor.pooled(levels)})


@dataclass(frozen=True)
class Use:
    """One mention of a column in the spec."""

    column: str
    keys: Keys
    role: str  # covariate, label, number, response, flag, filter, declared or present


def load_dataset(loaded: Loaded, with_offered: bool = False) -> Dataset:
    """`with_offered` counts the columns of the terms that `select` may add."""
    uses, data = list(_uses(loaded, with_offered)), loaded.spec.data
    sheet, sha256 = _read(loaded, uses)
    columns = {
        name: Column(sheet, name, data.factors.get(name) or (), data.decimal)
        for name in sheet.columns
    }
    ledger, reader = Ledger(), LifetimeReader(loaded.spec.response, columns)
    used = _choose_rows(loaded, uses, columns, reader, ledger)
    _check_flag_values(loaded, columns, ledger)
    weights = _weights(columns, data.weights, used, sheet.size)
    lifetimes = reader.read(used & (weights > 0))
    informative = used & lifetimes.informative & (weights > 0)
    ledger.without_information = int(np.count_nonzero(used & ~informative))
    if not informative.any():
        raise InputError(Problem(sheet.file, None, _nothing_left(ledger)))
    rows = np.flatnonzero(informative)
    pick = slice(None) if len(rows) == sheet.size else rows
    typed = {
        name: _typed(loaded, columns[name], uses, informative, pick)
        for name in dict.fromkeys(use.column for use in uses if use.role in ("covariate", "label"))
    }
    dataset = Dataset(typed, lifetimes[pick], weights[pick], rows, sheet, ledger, sha256)
    return _pool_levels(loaded, dataset)


def _uses(loaded: Loaded, with_offered: bool) -> Iterator[Use]:
    spec, response = loaded.spec, loaded.spec.response
    for key in ("time", "lower", "upper", "entry"):
        if column := getattr(response, key):
            yield Use(column, ("response", key), "response")
    for key in ("event", "censored"):
        if flag := getattr(response, key):
            yield Use(flag.column, ("response", key), "flag")
    formulas = {(name,): formula for name, formula in spec.formulas().items()}
    more: dict[Keys, list[str]] = {keys: formula.columns for keys, formula in formulas.items()}
    for i, entry in enumerate(spec.random):
        yield from (Use(column, ("random", i), "label") for column in entry.group.columns)
        more |= {("random", i, name): f.columns for name, f in entry.formulas().items()}
    if with_offered:
        more |= {("select", "add", name): f.columns for name, f in spec.select.add.items()}
    yield from (Use(column, keys, "covariate") for keys, names in more.items() for column in names)
    yield from (Use(name, ("data", "factors", name), "declared") for name in spec.data.factors)
    yield from (Use(name, ("data", "pool", name), "declared") for name in spec.data.pool)
    yield from (Use(name, ("data", "subset", name), "filter") for name in spec.data.subset)
    yield from (Use(name, ("data", "complete"), "present") for name in spec.data.complete)
    if spec.data.weights:
        yield Use(spec.data.weights, ("data", "weights"), "number")


def _read(loaded: Loaded, uses: list[Use]) -> tuple[Sheet, str]:
    source, path = loaded.source, loaded.data_path
    if path is None:
        name, raw = "standard input", sys.stdin.buffer.read()
    else:
        name = str(path)
        raw = read_bytes(path, MOST_BYTES, lambda message: source.error(("data", "path"), message))
    wanted = list(dict.fromkeys(use.column for use in uses))
    labels = {use.column for use in uses if use.role in ("label", "flag", "filter", "declared")}
    with ThreadPoolExecutor(1) as background:
        digest = background.submit(hashlib.sha256, raw)
        try:
            sheet = read_delimited(raw, name, wanted, labels)
        except UnknownColumns as unknown:
            found = [
                (u.keys, unknown.messages[u.column]) for u in uses if u.column in unknown.messages
            ]
            raise InputError(*dict.fromkeys(source.problem(*fault) for fault in found)) from None
    return sheet, digest.result().hexdigest()


def _choose_rows(
    loaded: Loaded,
    uses: list[Use],
    columns: dict[str, Column],
    reader: LifetimeReader,
    ledger: Ledger,
) -> Array:
    sheet = reader.sheet
    used = np.ones(sheet.size, bool)
    empty = np.flatnonzero(np.logical_and.reduce([column.missing for column in columns.values()]))
    if len(empty):
        used[empty] = ~sheet.blank(empty)
    ledger.read = int(used.sum())
    for name, values in loaded.spec.data.subset.items():
        for value in values:
            if not any(columns[name].spelling(value)):
                raise loaded.source.error(("data", "subset", name), columns[name].never(value))
        used &= columns[name].among(values)
    ledger.outside_subset = ledger.read - int(used.sum())
    needed = [use.column for use in uses if use.role in ("covariate", "label", "number", "present")]
    missing = reader.missing() | {name: columns[name].missing for name in needed}
    counts = {name: int(np.count_nonzero(used & rows)) for name, rows in missing.items()}
    ledger.missing = {name: count for name, count in counts.items() if count}
    for name in ledger.missing:
        used &= ~missing[name]
    ledger.dropped = ledger.read - ledger.outside_subset - int(used.sum())
    return used


def _check_flag_values(loaded: Loaded, columns: dict[str, Column], ledger: Ledger) -> None:
    response = loaded.spec.response
    if (flag := response.event or response.censored) and flag.values:
        column = columns[flag.column]
        unseen = [value for value in flag.values if not any(column.spelling(value))]
        if len(unseen) == len(flag.values):
            keys = "response", "event" if response.event else "censored"
            raise loaded.source.error(keys, column.never(unseen[0]))
        ledger.cautions += [("unseen-value", column.never(value)) for value in unseen]


def _weights(columns: dict[str, Column], name: str | None, used: Array, size: int) -> Array:
    if name is None:
        return np.ones(size)
    weights = columns[name].numbers(used)
    columns[name].sheet.refuse(
        used & ((weights < 0) | (weights != np.round(weights)) | (weights > 1e12)),
        lambda row: (
            f"the weight in column {quoted(name)} is {show(weights[row])}. A weight counts identical "
            f"individuals, so make it a whole number, 0 or more."
        ),
    )
    return weights


def _nothing_left(ledger: Ledger) -> str:
    if not ledger.read:
        return "there are no rows below the header. Add the data."
    empty = listing(f"{quoted(name)} in {count}" for name, count in ledger.missing.items())
    return (
        f"none of the {ledger.read} rows is left: {ledger.outside_subset} are outside `subset`, "
        f"{ledger.without_information} have weight 0 or no follow-up, and {ledger.dropped} lack a "
        f"value{f' ({empty})' if empty else ''}. Fill those cells, or change the spec."
    )


def _typed(
    loaded: Loaded, column: Column, uses: list[Use], used: Array, pick: Array | slice
) -> Array | Factor:
    roles = {use.role for use in uses if use.column == column.name}
    if "declared" in roles or "covariate" not in roles or column.is_text(used):
        return column.factor(used)
    mend = f" If its values are labels, add `factors: [{column.name}]` under `data`."
    return column.numbers(used, mend)[pick]


def _pool_levels(loaded: Loaded, dataset: Dataset) -> Dataset:
    for name, pools in loaded.spec.data.pool.items():
        for levels in pools if name in dataset.columns else ():
            factor = dataset.factor(name)
            assert factor is not None
            for level in (level for level in levels if level not in factor.levels):
                mend = suggestion(level, factor.levels, "levels")
                message = f"{quoted(name)} has no level {quoted(level)}. {mend}"
                raise loaded.source.error(("data", "pool", name), message)
            dataset = dataset.pooled(name, levels)
    return dataset

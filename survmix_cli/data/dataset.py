"""The rows that a command analyses: chosen once, for every model that it fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column, Factor
from survmix_cli.data.files.reading import read_sheet
from survmix_cli.data.files.sheet import Sheet
from survmix_cli.data.names import Request, UnknownColumns
from survmix_cli.data.responses.count_sheets import LongCounts, WideCounts
from survmix_cli.data.responses.individuals import Individuals
from survmix_cli.data.responses.lifetimes import Lifetimes, ResponseReader
from survmix_cli.data.responses.measurements import Measurements
from survmix_cli.data.responses.values import Values
from survmix_cli.errors import InputError, Problem, listing, quoted, suggestion
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.schema import EACH_ROW, UNIT
from survmix_cli.spec.uses import NEEDED_ROLES, TEXT_ROLES, Use, column_uses

MOST_ROW_EFFECTS = 5_000_000


@dataclass
class Ledger:
    """What became of the file's rows."""

    read: int = 0
    outside_subset: int = 0
    dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)  # rows with a missing value, by column
    without_information: int = 0
    time_unit: str | None = None
    clock: str = ""
    censored_as: str | None = None
    counts_only_rise: bool = False
    facts: list[tuple[str, int]] = field(default_factory=list)
    cautions: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, Array | Factor]
    outcome: Lifetimes | Values
    weights: Array
    rows: Array  # each observation's row in the sheet
    sheet: Sheet
    ledger: Ledger
    sha256: str
    treated: Array  # false only for the controls of a model with natural mortality
    borrowed: tuple[str, ...]  # columns in which those controls hold a treated row's value
    unpooled: dict[str, Factor] = field(default_factory=dict)  # factors before levels were pooled

    @cached_property
    def lifetimes(self) -> Lifetimes:
        outcome = self.outcome
        return outcome if isinstance(outcome, Lifetimes) else Lifetimes(outcome.y, outcome.y)

    @cached_property
    def values(self) -> Values:
        return self.outcome if isinstance(self.outcome, Values) else Values(self.outcome.upper)

    def average(self, values: Array | Factor) -> float:
        """The mean over the treated individuals."""
        return float(np.average(np.asarray(values), weights=self.weights * self.treated))

    def mean(self, name: str) -> float:
        if name not in self._means:
            self._means[name] = self.average(self.columns[name])
        return self._means[name]

    @cached_property
    def _means(self) -> dict[str, float]:
        return {}

    def factor(self, name: str) -> Factor | None:
        column = self.columns[name]
        return column if isinstance(column, Factor) else None

    def pooled(self, name: str, levels: Sequence[str]) -> Dataset:
        factor = self.factor(name)
        assert factor is not None
        columns = self.columns | {name: factor.pooled(levels)}
        return replace(self, columns=columns, unpooled={name: factor} | self.unpooled)

    def with_row_effects(self) -> Dataset:
        """Add the grouping `each_row`, after expanding each weighted row into that many rows."""
        copies = np.repeat(np.arange(len(self.rows)), self.weights.astype(int))
        columns = {name: column[copies] for name, column in self.columns.items()}
        rows = self.rows[copies]
        return replace(
            self,
            columns=columns | {EACH_ROW: Factor(np.arange(len(rows)), _row_labels(rows))},
            outcome=self.outcome[copies],
            weights=np.ones(len(rows)),
            rows=rows,
            treated=self.treated[copies],
            unpooled={name: factor[copies] for name, factor in self.unpooled.items()},
        )


def load_dataset(loaded: Loaded, command: str = "fit") -> Dataset:
    uses, data = column_uses(loaded.spec, command), loaded.spec.data
    sheet, sha256 = _read(loaded, uses)
    columns = {n: Column(sheet, n, data.factors.get(n) or (), data.decimal) for n in sheet.columns}
    response = loaded.spec.response
    layout = WideCounts if response.inspections else LongCounts if response.count else Individuals
    reader = (layout if loaded.spec.is_lifetime else Measurements)(loaded, columns)
    untreated, borrowed = _controls(loaded, columns)
    ledger = Ledger(
        time_unit=reader.clock.unit or response.time_unit,
        clock=reader.clock.description,
        facts=reader.facts,
        cautions=reader.cautions,
    )
    used = _choose_rows(loaded, uses, reader, ledger, dict.fromkeys(borrowed, untreated))
    repeats = columns[data.weights].whole_numbers(used, "a weight") if data.weights else None
    counted = used if repeats is None else used & (repeats > 0)
    ledger.without_information = int(np.count_nonzero(used & ~counted))
    _require_rows(counted, sheet, ledger)
    _refuse_notes_among_numbers(columns, uses, counted & ~untreated)
    for name in data.numbers:
        columns[name].numbers(counted & ~untreated)
    rows, outcome, weights, units = reader.read(counted)
    kept, ledger.censored_as = outcome.informative, reader.censored_as
    ledger.counts_only_rise = reader.only_rises
    ledger.without_information += 0 if units else int(np.count_nonzero(~kept))
    _require_rows(kept, sheet, ledger)
    pick = slice(None) if kept.all() else kept
    rows, weights = rows[pick], weights[pick] if repeats is None else repeats[rows[pick]]
    outcome = outcome[pick]
    per_row = any(EACH_ROW in entry.group.columns for entry in loaded.spec.random)
    units = units[pick].without_empty_levels() if units else None
    if per_row and (weights > 1).any() and weights.sum() > MOST_ROW_EFFECTS:
        message = f"`{EACH_ROW}` takes at most {MOST_ROW_EFFECTS:,} rows. Remove it."
        raise loaded.source.error(("random",), message)
    treated = ~untreated[rows]
    if borrowed and (treated.all() or not treated.any()):
        message = "the rows used must include both the control and other doses."
        raise loaded.source.error(("control",), message)
    stand_ins = np.where(treated, rows, rows[np.argmax(treated)]) if borrowed else rows
    modelled = dict.fromkeys(use.column for use in uses if use.role in ("covariate", "group"))
    typed = {n: _typed(columns[n], uses, stand_ins if n in borrowed else rows) for n in modelled}
    if units:
        typed[UNIT] = units
    dataset = Dataset(typed, outcome, weights, rows, sheet, ledger, sha256, treated, borrowed)
    return _pool_levels(loaded, dataset.with_row_effects() if per_row else dataset, columns)


def _controls(loaded: Loaded, columns: dict[str, Column]) -> tuple[Array, tuple[str, ...]]:
    """Find the controls under natural mortality, and the columns that they need not fill, having no location."""
    spec, untreated = loaded.spec, np.zeros(next(iter(columns.values())).sheet.size, bool)
    if not spec.natural_mortality:
        return untreated, ()
    ((name, level),), formulas = spec.control.items(), spec.formulas()
    if not any(columns[name].spelling(level)):
        raise loaded.source.error(("control",), columns[name].never(level))
    location = formulas.pop("location", None)
    others = list(formulas.values())
    for entry in (entry for entry in spec.random if entry.natural_mortality):
        others += [entry.group, *entry.formulas().values()]
    elsewhere = {column for formula in others for column in formula.columns}
    borrowed = tuple(c for c in location.columns if c not in elsewhere) if location else ()
    return columns[name].among([level]), borrowed


def _row_labels(rows: Array) -> tuple[str, ...]:
    """Label each row by its number, and each further copy of it as `row.copy`."""
    copy = np.arange(len(rows))
    if (np.diff(rows) >= 0).all():
        copy -= np.searchsorted(rows, rows)
    pairs = zip(rows.tolist(), copy.tolist(), strict=True)
    return tuple(f"{row + 1}.{nth + 1}" if nth else str(row + 1) for row, nth in pairs)


def _read(loaded: Loaded, uses: list[Use]) -> tuple[Sheet, str]:
    wanted = list(dict.fromkeys(use.column for use in uses))
    labels = {use.column for use in uses if use.role in TEXT_ROLES}
    data, source = loaded.spec.data, loaded.source
    spare = not loaded.spec.assumes("independent")
    request = Request(wanted, labels, data.sheet, data.encoding, spare)
    origin = loaded.content or loaded.data_path or Path("-")
    try:
        return read_sheet(origin, request, lambda key, m: source.error(("data", key), m))
    except UnknownColumns as unknown:
        raise InputError(*unknown.problems(uses, source)) from None


def _choose_rows(
    loaded: Loaded,
    uses: list[Use],
    reader: ResponseReader,
    ledger: Ledger,
    excused: dict[str, Array],
) -> Array:
    sheet, columns, subset = reader.sheet, reader.columns, loaded.spec.data.subset
    used = np.ones(sheet.size, bool)
    empty = np.flatnonzero(np.logical_and.reduce([column.missing for column in columns.values()]))
    if len(empty):
        used[empty] = ~sheet.blank(empty)
    ledger.read = int(used.sum())
    _require_rows(used, sheet, ledger)
    for name in subset:
        columns[name].refuse_errors(used)
    for name, values in subset.items():
        for value in (value for value in values if not any(columns[name].spelling(value))):
            raise loaded.source.error(("data", "subset", name), columns[name].never(value))
        used &= columns[name].among(values) | columns[name].missing
    ledger.outside_subset = ledger.read - int(used.sum())
    for column in columns.values():
        column.refuse_errors(used)
    needed = [u.column for u in uses if u.role in NEEDED_ROLES]
    unplaced = {n: columns[n].missing & ~columns[n].among(values) for n, values in subset.items()}
    placed = used & ~np.logical_or.reduce([np.zeros_like(used), *unplaced.values()])
    gaps = {name: columns[name].missing & ~excused.get(name, np.False_) for name in needed}
    missing = reader.missing(placed, gaps)
    missing |= {name: rows | missing.get(name, False) for name, rows in unplaced.items()}
    counts = {name: int(np.count_nonzero(used & rows)) for name, rows in missing.items()}
    ledger.missing = {name: count for name, count in counts.items() if count}
    for name in ledger.missing:
        used &= ~missing[name]
    ledger.dropped = ledger.read - ledger.outside_subset - int(used.sum())
    return used


def _require_rows(left: Array, sheet: Sheet, ledger: Ledger) -> None:
    if left.any():
        return
    empty = listing(f"{quoted(name)} in {count}" for name, count in ledger.missing.items())
    message = (
        f"none of the {ledger.read} rows is left: {ledger.outside_subset} are outside `subset`, "
        f"{ledger.dropped} lack a value{f' ({empty})' if empty else ''}, and the rest have no "
        f"individuals or no follow-up. Fill those cells, or change the spec."
    )
    nothing = "there are no rows below the header. Add the data."
    raise InputError(Problem(sheet.file, None, message if ledger.read else nothing))


def _refuse_notes_among_numbers(columns: dict[str, Column], uses: list[Use], used: Array) -> None:
    """Refuse words in a column of doses or cage numbers, where a typing slip would become a level."""
    declared = {use.column for use in uses if use.role == "declared"}
    rows = np.flatnonzero(used)
    for name in (u.column for u in uses if u.role in ("covariate", "group") or u.keys[-1] == UNIT):
        if name not in declared and not columns[name].is_text(rows):
            mend = f" If its values are labels, add `factors: [{name}]` under `data`."
            columns[name].refuse_words(used, mend)


def _typed(column: Column, uses: list[Use], rows: Array) -> Array | Factor:
    mentions = [use for use in uses if use.column == column.name]
    roles = {use.role for use in mentions}
    is_text = column.is_text(rows) and all(use.keys != ("data", "numbers") for use in mentions)
    if "declared" in roles or "covariate" not in roles or is_text:
        return column.factor(rows)
    used = np.zeros(column.sheet.size, bool)
    used[rows] = True
    values = column.numbers(used)
    return values if len(rows) == len(used) and (rows[1:] > rows[:-1]).all() else values[rows]


def _pool_levels(loaded: Loaded, dataset: Dataset, columns: dict[str, Column]) -> Dataset:
    """Apply `data.pool`. A pool may name an earlier one, as `A+B`. Levels that a subset leaves out are skipped."""
    for name, pools in loaded.spec.data.pool.items():
        if not (original := dataset.factor(name) if name in dataset.columns else None):
            continue
        in_file = columns[name].labels()
        members = {level: [level] for level in (*in_file, *original.levels)}
        for pool in pools:
            for level in (level for level in pool if level not in members):
                message = f"{quoted(name)} has no level {quoted(level)}. {suggestion(level, members, 'levels')}"
                raise loaded.source.error(("data", "pool", name), message)
            joined = [part for level in pool for part in members[level]]
            now = dataset.factor(name)
            assert now is not None
            present = [level for level in now.levels if set(members[level]) <= set(joined)]
            members |= dict.fromkeys(("+".join(pool), "+".join(present)), joined)
            dataset = dataset.pooled(name, present) if present else dataset
    return dataset

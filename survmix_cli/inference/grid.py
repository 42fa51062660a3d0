"""The rows for which `means` and `predict` speak: combinations of levels, or those of a new file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import baseline_codes, codes_or_values, cross
from survmix_cli.data.columns import Factor
from survmix_cli.data.numbers import show
from survmix_cli.errors import listing, quoted, suggestion
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.combinations import infinite_sides
from survmix_cli.inference.tables import labelled
from survmix_cli.prediction.new_rows import Rows
from survmix_cli.results import Results
from survmix_cli.spec.source import Keys

MOST_ROWS = 10_000
MOST_VALUES = 30  # the most distinct values of a numeric column that are each given a row


@dataclass(frozen=True)
class Grid:
    """Rows to estimate for. Columns that are not set sit at their mean, or are averaged equally over their levels."""

    fitted: Fitted
    settings: dict[str, Array | Factor]
    size: int
    keys: Keys

    @staticmethod
    def crossing(
        fitted: Fitted, names: Sequence[str], at: Mapping[str, Sequence[float]], keys: Keys
    ) -> Grid:
        """Every combination of these columns' values that the design has. The last name changes fastest."""
        names = list(dict.fromkeys([*names, *at]))
        axes = [axis_values(fitted, name, at.get(name), keys) for name in names]
        sizes = [len(axis.codes if isinstance(axis, Factor) else axis) for axis in axes]
        if (size := prod(sizes)) > MOST_ROWS:
            message = f"{listing(names)} have {size:,} combinations; the limit is {MOST_ROWS:,}."
            mend = f"Name fewer columns in `{'.'.join(map(str, keys))}`."
            raise fitted.job.loaded.source.error(keys, f"{message} {mend}")
        places = np.indices(sizes).reshape(len(sizes), size)
        settings = {name: axis[at] for name, axis, at in zip(names, axes, places, strict=True)}
        exist = [design.cells.exist(settings, size) for design in fitted.designs.values()]
        return Grid(fitted, settings, size, keys).take(np.flatnonzero(np.all(exist, axis=0)))

    @staticmethod
    def observed(fitted: Fitted, names: Sequence[str], keys: Keys) -> Grid:
        """The combinations that the data have."""
        dataset, names = fitted.job.dataset, list(dict.fromkeys(names))
        rows = np.unique(cross(dataset, names)[0], return_index=True)[1][:MOST_ROWS]
        return Grid(fitted, {name: dataset.columns[name][rows] for name in names}, len(rows), keys)

    def take(self, rows: Array) -> Grid:
        settings = {name: value[rows] for name, value in self.settings.items()}
        return replace(self, settings=settings, size=len(rows))

    def labels(self) -> dict[str, list[Any]]:
        return {name: _labels(value) for name, value in self.settings.items()}

    def names(self, columns: Sequence[str] | None = None, joint: str = ", ") -> list[str]:
        labels = self.labels()
        shown = labels if columns is None else columns
        parts = [[v if isinstance(v, str) else show(v) for v in labels[c]] for c in shown]
        return [joint.join(words) for words in zip(*parts, strict=True)] or [""] * self.size

    def _held(self) -> dict[str, tuple[float, Array]]:
        """Each numeric column that is not set: its mean, and the rows that have none of it."""
        dataset, held = self.fitted.job.dataset, {}
        for name in (name for name in model_columns(self.fitted) if name not in self.settings):
            if isinstance(column := dataset.columns[name], np.ndarray):
                none = self._untreated(column)
                weights = dataset.weights * (column != 0 if none.any() else dataset.treated)
                held[name] = float(np.average(column, weights=weights)), none
        return held

    def _untreated(self, column: Array) -> Array:
        """The rows of a level that has all of this column's zeros and no other value: a control's dose."""
        dataset = self.fitted.job.dataset
        for name, value in self.settings.items():
            if isinstance(value, Factor) and (factor := dataset.factor(name)) and not column.all():
                level = factor.codes[np.argmax(column == 0)]
                if np.array_equal(factor.codes == level, column == 0):
                    return value.codes == level
        return np.zeros(self.size, bool)

    def beyond_the_data(self) -> Array:
        """The rows with a numeric value that the experiment did not cover."""
        beyond, columns = np.zeros(self.size, bool), self.fitted.job.dataset.columns
        for name, value in self.settings.items():
            column = columns.get(name)
            if isinstance(value, np.ndarray) and isinstance(column, np.ndarray):
                beyond |= (value < column.min()) | (value > column.max())
                beyond |= self._untreated(column) & (value != 0)
        return beyond

    def controls(self, name: str, level: float) -> Grid:
        """The grid with each row moved to the control that is otherwise like it, in all that only the control has."""
        columns, settings = self.fitted.job.dataset.columns, dict(self.settings)
        is_control = codes_or_values(columns[name]) == level
        used = *model_columns(self.fitted), *self.fitted.job.spec.strata
        for other in (other for other in used if other in settings):
            values, old = codes_or_values(columns[other]), settings[other]
            if np.array_equal(values == (value := values[np.argmax(is_control)]), is_control):
                same = np.full(self.size, value)
                settings[other] = Factor(same, old.levels) if isinstance(old, Factor) else same
        return replace(self, settings=settings)

    def rows(self) -> Rows:
        held = {name: np.where(none, 0, mean) for name, (mean, none) in self._held().items()}
        columns, random = self.settings | held, self.fitted.random
        with self.fitted.job.blaming(self.keys[0]):
            fixed = [design.at(columns, self.size) for design in self.fitted.designs.values()]
            varying = [design.at(columns, self.size)[0][:, j] for design, j in random.sources]
        covariates = np.reshape(varying, (-1, self.size)).T - np.array(random.origins)
        designs, offsets = map(list, zip(*fixed, strict=True))
        return Rows(designs, offsets, covariates, self._baselines())

    def _baselines(self) -> Array:
        """Each row's stratum; −1 if the data have none like it."""
        job = self.fitted.job
        if not job.spec.strata or not set(job.spec.strata) <= set(self.settings):
            return np.zeros(self.size, int)
        known = {"\0".join(cell): code for code, cell in enumerate(baseline_codes(job)[1])}
        return np.array([known.get(name, -1) for name in self.names(job.spec.strata, "\0")])

    def estimable(self, results: Results, predictor: int | None = None) -> Grid:
        """The grid without the rows that the design says nothing about."""
        rows, bases = self.rows(), self.fitted.fit.prepared.whole_bases
        if predictor is None:
            known = rows.estimable(bases) & (rows.baselines >= 0)
        else:
            known = bases[predictor].estimable(rows.designs[predictor])
        reason = "a combination of levels that they need has no rows"
        reason += ", or two terms cannot be told apart"
        if not known.any():
            message = f"none of these can be estimated: {reason}. Name more factors here, or simplify the model."
            raise self.fitted.job.loaded.source.error(self.keys, message)
        if not known.all():
            results.warn("not-estimable", f"Nothing is shown for {self._listed(~known)}: {reason}.")
        if (mixed := known & self._partly_infinite(rows, predictor or 0)).any():
            reason = "would average infinite estimates with finite ones"
            message = f"{self._listed(mixed)} {reason}. Name the other factors in `by`."
            if not (known := known & ~mixed).any():
                raise self.fitted.job.loaded.source.error(self.keys, f"the means of {message}")
            results.warn("not-estimable", f"Nothing is shown where {message}")
        return self.take(np.flatnonzero(known))

    def _listed(self, chosen: Array, most: int = 12) -> str:
        return listing(map(quoted, self.take(np.flatnonzero(chosen)).names()), most)

    def _partly_infinite(self, rows: Rows, k: int) -> Array:
        """The rows that are infinite only through some of the cells that they average over."""
        dataset, limit = self.fitted.job.dataset, self.fitted.fit.prepared.limits.get(k)
        mixed, columns = np.zeros(self.size, bool), list(self.fitted.formulas.values())[k].columns
        averaged = (name for name in columns if name not in self.settings)
        if limit is None or not any(map(dataset.factor, averaged)):
            return mixed
        for row in np.flatnonzero(np.abs(infinite_sides(self.fitted, k, rows.designs[k])) == 1):
            alike = dataset.treated & (limit.sides == 0)
            for name, value in self.settings.items():
                if name in columns:
                    alike &= codes_or_values(dataset.columns[name]) == codes_or_values(value)[row]
            mixed[row] = alike.any()
        return mixed

    def explain(self, results: Results) -> None:
        held = self._held()
        averaged = [name for name in model_columns(self.fitted) if name not in self.settings | held]
        if held:
            zeros = " (0 where none was given)"
            means = (f"{n} = {x:.4g}" + zeros * bool(none.any()) for n, (x, none) in held.items())
            results.note(f"Held at their means: {listing(means)}.")
        if (beyond := self.beyond_the_data()).any():
            rows = self._listed(beyond, 6)
            results.warn("extrapolated", f"The experiment had no values like those of {rows}.")
        if averaged:
            links = [link for design in self.fitted.designs.values() for link in design.cells.links]
            linked = any(set(averaged) & set(link.allowed) for link in links)
            levels = f"the levels of {listing(averaged)}" + " that the design has" * linked
            results.note(f"Averaged equally over {levels}, on the link scale.")

    def table(self, columns: Mapping[str, Any], repeats: int = 1) -> pd.DataFrame:
        labels = {n: np.repeat(np.array(v, object), repeats) for n, v in self.labels().items()}
        return labelled(labels, columns)


def _labels(values: Array | Factor) -> list[Any]:
    """Levels by name, and numbers without a decimal point if all are whole."""
    if isinstance(values, Factor):
        return [values.levels[code] for code in values.codes]
    whole = (values % 1 == 0).all() and (np.abs(values) < 1e15).all()
    return (values.astype(int) if whole else values).tolist()


def model_columns(fitted: Fitted) -> list[str]:
    designs = [*fitted.designs.values(), *(design for design, _ in fitted.random.sources)]
    variables = (v for design in designs for v in (*design.terms.variables, *design.terms.offsets))
    return list(dict.fromkeys(column for variable in variables for column in variable.columns))


def axis_values(
    fitted: Fitted, name: str, values: Sequence[float] | None, keys: Keys
) -> Array | Factor:
    source, known = fitted.job.loaded.source, model_columns(fitted)
    if keys[0] != "means":
        known += fitted.job.spec.strata
    if name not in known:
        mend = f"Add it to `{fitted.job.spec.main}`."
        if known:
            mend = suggestion(name, known, "columns of the model")
        raise source.error(keys, f"{quoted(name)} is not a fixed term of the model. {mend}")
    if isinstance(column := fitted.job.dataset.columns[name], Factor):
        if values is not None:
            message = f"{quoted(name)} is a factor. Move it from `at` to `by`."
            raise source.error((keys[0], "at"), message)
        return Factor(np.arange(len(column.levels)), column.levels)
    if values is None and len(np.unique(column)) > MOST_VALUES:
        message = f"{quoted(name)} has many values. Choose some: `at: {{{name}: [1, 2]}}`."
        raise source.error(keys, message)
    return np.unique(column if values is None else values)

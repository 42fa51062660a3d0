"""The rows of a simulated experiment, before any response."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Factor
from survmix_cli.data.dataset import Dataset, load_dataset
from survmix_cli.data.files.frames import with_frame
from survmix_cli.data.numbers import to_number
from survmix_cli.errors import quoted, suggestion
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.schema import EACH_ROW
from survmix_cli.spec.study import OUTCOMES, Line
from survmix_cli.spec.uses import column_uses


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Layout:
    fixed: dict[str, Array | Factor]
    random: dict[str, tuple[Line, int]]  # random covariates, and how many values a data set draws
    trials: Array  # for each row
    entry: Array | None = None
    blanks: dict[str, Job] = field(default_factory=dict)

    @staticmethod
    @lru_cache(8)  # many scenarios share a design
    def designed(design: tuple[tuple[str, Line], ...], trials: int | None) -> Layout:
        rows, cells = prod(line.size for _, line in design), 1
        fixed, random = dict[str, Array | Factor](), {}
        for name, line in design:
            cells *= line.size
            cell = np.arange(rows) // (rows // cells)
            if line.count:
                fixed[name] = Factor(cell, tuple(map(str, range(1, cells + 1))))
            elif line.levels:
                fixed[name] = Factor(cell % line.size, line.levels)
            elif line.values:
                fixed[name] = np.array(line.values)[cell % line.size]
            else:
                random[name] = line, cells
        return Layout(fixed, random, np.full(rows, trials or 1))

    @staticmethod
    def of_pilot(job: Job, trials: int | None) -> Layout:
        dataset, error = job.dataset, job.loaded.source.error
        rows = np.repeat(np.arange(len(dataset.rows)), dataset.weights.astype(int))
        columns = {name: x[rows] for name, x in dataset.columns.items() if name != EACH_ROW}
        if job.spec.natural_mortality:
            columns |= _with_controls(job, columns, dataset.treated[rows])
        for name in set(columns).intersection(OUTCOMES):
            message = f"{quoted(name)} is the name of a simulated response. Rename that column."
            raise error(("data",), message)
        sizes = None if trials else dataset.values[rows].trials
        sizes = np.full(len(rows), trials or 1) if sizes is None else sizes
        return Layout(columns, {}, sizes, dataset.lifetimes[rows].entry)

    def covariates(self, rng: np.random.Generator) -> dict[str, Array]:
        drawn = {}
        for name, (line, count) in self.random.items():
            if line.normal:
                values = rng.normal(*line.normal, count)
            else:
                values = rng.uniform(min(line.uniform or ()), max(line.uniform or ()), count)
            drawn[name] = values.repeat(len(self.trials) // count)
        return drawn

    def frame(self, covariates: dict[str, Array]) -> pd.DataFrame:
        columns = {
            name: pd.Categorical.from_codes(x.codes, x.levels) if isinstance(x, Factor) else x
            for name, x in self.fixed.items()
        }
        return pd.DataFrame(columns | covariates, index=range(len(self.trials)))

    def blank(self, loaded: Loaded) -> Job:
        """Set up the model on these rows, with a placeholder for the response."""
        if (key := digest(loaded.written)) not in self.blanks:
            self.blanks[key] = self._blank(loaded)
        known = self.blanks[key]
        return replace(known, loaded=replace(known.loaded, source=loaded.source))

    def _blank(self, loaded: Loaded) -> Job:
        frame = self.frame(self.covariates(np.random.default_rng(0)))
        for use in column_uses(spec := loaded.spec):
            if use.column not in (*frame, *OUTCOMES):
                message = f"the study's design has no {quoted(use.column)}."
                mend = suggestion(use.column, list(frame), "columns")
                raise loaded.source.error(use.keys, f"{message} {mend}")
        y = 1 if spec.support in ("count", "trials") or spec.response.out_of_trials else 0.5
        loaded = with_frame(loaded, frame.assign(time=1.0, event=1, y=y, trials=self.trials))
        return Job(loaded, load_dataset(loaded), jobs=1)


def _with_controls(
    job: Job, columns: dict[str, Array | Factor], treated: Array
) -> dict[str, Array | Factor]:
    """Restore the column that marks the controls, which the model reads with other rows' values there."""
    ((name, level),) = job.spec.control.items()
    column = columns.get(name, Factor(0 * treated, (f"not {level}",)))
    if not isinstance(column, Factor):
        return {name: np.where(treated, column, to_number(level, ".") or 0)}
    levels = tuple(dict.fromkeys([*column.levels, level]))
    return {name: Factor(np.where(treated, column.codes, levels.index(level)), levels)}


def with_covariates(dataset: Dataset, covariates: dict[str, Array]) -> Dataset:
    columns = {name: covariates.get(name, column) for name, column in dataset.columns.items()}
    return replace(dataset, columns=columns)

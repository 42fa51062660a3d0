"""A fit's predictions for the rows of a grid, with their intervals."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.random_part import cross
from survmix_cli.data.columns import Factor
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.family import PINNED
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.inference.grid import Grid, infinite_sides, strata_of
from survmix_cli.prediction.cox_survival import make_predictor
from survmix_cli.prediction.new_rows import Estimate, Interval95, Rows
from survmix_cli.stats.multiplicity import t_critical


class Forecast:
    """One grid's predictions, of one kind."""

    def __init__(self, grid: Grid, kind: str, susceptible: bool = False) -> None:
        self.grid, self.kind, self.fit, self.rows = grid, kind, grid.fitted.fit, grid.rows()
        self.strata = strata_of(grid.fitted, dict(enumerate(self.rows.designs)))
        self.sides, rows = _fates(grid.fitted, self.rows, susceptible)
        marginal = kind == "marginal" and not self.fit.robust
        self.predictor = make_predictor(self.fit, rows, marginal, susceptible)

    @cached_property
    def _reach(self) -> Array:
        df, inflation = np.array([(stratum.df, stratum.inflation) for stratum in self.strata]).T
        return (t_critical(df) * np.sqrt(inflation))[:, None]

    def _limit(self, estimate: Estimate, never: Array | float, at_once: float) -> Estimate:
        """With the values that an infinite estimate leads to, which have no interval."""
        side = self.sides[:, None]
        value = np.select([side == 0, side > 0, side < 0], [estimate.value, never, at_once], np.nan)
        gradient = np.where(side[..., None] == 0, estimate.gradient, np.nan)
        return estimate._replace(value=value, gradient=gradient)

    def interval(self, estimate: Estimate) -> Interval95:
        return estimate.interval(self.fit.covariance, self._reach)

    def log_cumulative_hazard(self, times: Array) -> Estimate:
        return self._limit(self.predictor.log_cumulative_hazard(times), -np.inf, np.inf)

    def log_hazard(self, times: Array) -> Estimate:
        return self._limit(self.predictor.log_hazard(times), -np.inf, np.nan)

    def log_restricted_mean(self, horizon: Array) -> Estimate:
        return self._limit(self.predictor.log_restricted_mean(horizon), np.log(horizon), np.nan)

    def log_quantiles(self, probabilities: Array) -> Interval95:
        found = self.predictor.log_quantiles(probabilities, self._reach)
        side = self.sides[:, None]
        found = Interval95(*(np.where(side == 0, part, np.nan) for part in found))
        at_once = found.value < -PINNED / 2  # by the first look, and no more is known
        found = Interval95(*(np.where(at_once, np.nan, part) for part in found))
        return found._replace(value=np.where(side > 0, np.inf, found.value))

    def table(self, key: str, points: Array, columns: dict[str, Any]) -> pd.DataFrame:
        flat = {
            name: np.broadcast_to(v, (self.grid.size, len(points))).ravel()
            for name, v in columns.items()
        }
        return self.grid.table(
            {key: np.tile(points, self.grid.size), "kind": self.kind} | flat, len(points)
        )

    def extrapolated(self, times: Array) -> Array:
        unwatched = (times > self.follow_up) | (
            times <= self.grid.fitted.job.dataset.lifetimes.entered.min()
        )
        return unwatched | self.grid.beyond_the_data()[:, None]

    @cached_property
    def follow_up(self) -> Array:
        """A treatment's own last time if it had survivors then; otherwise the study's."""
        dataset, labels = self.grid.fitted.job.dataset, self.grid.labels()
        names = [name for name, value in self.grid.settings.items() if isinstance(value, Factor)]
        times = dataset.lifetimes
        codes, cells = cross(dataset, names)
        last = (
            pd.DataFrame(
                {"any": times.last_seen, "survivor": np.where(times.event, 0, times.lower)}
            )
            .groupby(codes)
            .max()
        )
        ends = {
            cell: end
            for cell, end, survivor in zip(cells, last["any"], last.survivor, strict=True)
            if survivor == end
        }
        keys = (
            zip(*(labels[name] for name in names), strict=True) if names else [()] * self.grid.size
        )
        return np.array([ends.get(key, times.last_seen.max()) for key in keys])[:, None]


def _fates(fitted: Fitted, rows: Rows, susceptible: bool) -> tuple[Array, Rows]:
    """+1 for a row that never has the event, −1 if it has it at once, NaN if unknown, and else 0.

    A cure model's rows come back with their infinite predictors pinned, as in the fit.
    """
    family, prepared = fitted.fit.model.family, fitted.fit.prepared
    first, *others = (infinite_sides(fitted, k, x) for k, x in enumerate(rows.designs))
    incidence = others.pop() if isinstance(family, Cure) else np.zeros(len(first))
    fates = first * family.lengthens
    fates[(fates == 0) & np.isnan(others).any(axis=0)] = np.nan
    if family.semiparametric:  # it says nothing of when they die
        fates[(fates < 0) | ((fates > 0) & prepared.tiered)] = np.nan
    if not isinstance(family, Cure):
        return fates, rows
    designs, offsets = list(rows.designs), list(rows.offsets)
    for k, sides in ((0, -1.0 * (fates < 0)), (-1, incidence)):
        designs[k] = np.where(sides[:, None], 0, designs[k])
        offsets[k] = np.where(sides, PINNED * np.nan_to_num(sides), offsets[k])
    fates[(fates < 0) & (incidence <= 0) & (not susceptible)] = 0
    fates[np.isnan(incidence)] = np.nan
    fates[incidence < 0] = np.nan if susceptible else 1
    return fates, rows._replace(designs=designs, offsets=offsets)


def kinds(fitted: Fitted) -> list[str]:
    if fitted.fit.robust:
        return ["marginal"]
    return ["conditional", "marginal"][: 1 + bool(fitted.random.effects)]


def exponential(found: Interval95, prefix: str = "") -> dict[str, Array]:
    value, low, high = np.exp([found.value, found.low, found.high])
    if prefix:
        return {prefix: value, f"{prefix}_low": low, f"{prefix}_high": high}
    return {"estimate": value, "std_error": value * found.error, "conf_low": low, "conf_high": high}


def drawn_times(grid: Grid, end: float) -> Array:
    """A step function is drawn at its steps, or at a fair sample of them."""
    if not grid.fitted.job.spec.is_cox:
        return end * np.linspace(0, 1, 61)[1:] ** 1.5
    job, times = grid.fitted.job, grid.fitted.job.dataset.lifetimes
    steps = np.unique(times.upper[times.event])
    most = int(np.clip(5e6 / len(times.upper), 30, 400))
    ends = pd.Series(times.last_seen).groupby(cross(job.dataset, list(job.spec.strata))[0]).max()
    return np.unique(np.r_[steps[:: -(-len(steps) // most)], steps[-1], ends.nlargest(most)])


def cell_names(grid: Grid) -> tuple[list[str], list[tuple[str, ...]]]:
    """For a figure: the columns that tell the rows apart, and each row's levels."""
    names = ["row"] if grid.keys[-1] == "data" else list(grid.settings)
    return names, list(zip(*(grid.names([name]) for name in names), strict=True)) or [()]

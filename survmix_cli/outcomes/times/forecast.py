"""A fit's predictions for the rows of a grid, with their intervals."""

from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import cross
from survmix_cli.data.columns import Factor
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.family import PINNED
from survmix_cli.inference.grid import Grid
from survmix_cli.model.design_df import t_critical
from survmix_cli.prediction.new_rows import Estimate, Interval95

if TYPE_CHECKING:
    from survmix_cli.outcomes.times.outcome import TimeOutcome


class Forecast:
    """One grid's predictions, either conditional or marginal."""

    def __init__(self, grid: Grid, kind: str, susceptible: bool = False) -> None:
        self.grid, self.kind, self.fit, self.rows = grid, kind, grid.fitted.fit, grid.rows()
        self.strata = grid.fitted.inference.strata_of(dict(enumerate(self.rows.designs)))
        self.outcome = time_outcome(grid.fitted)
        self.sides, rows = self.outcome.fates(grid.fitted, self.rows, susceptible)
        marginal = kind == "marginal" and bool(self.fit.model.effects)
        self.predictor = self.outcome.predictor(grid.fitted, rows, marginal, susceptible)

    @cached_property
    def _critical_values(self) -> Array:
        df, inflation = np.array([(stratum.df, stratum.inflation) for stratum in self.strata]).T
        return (t_critical(df) * np.sqrt(inflation))[:, None]

    def _limit(self, estimate: Estimate, never: Array | float, at_once: float) -> Estimate:
        """Put in the values that an infinite estimate leads to, which have no interval."""
        side = self.sides[:, None]
        value = np.select([side == 0, side > 0, side < 0], [estimate.value, never, at_once], np.nan)
        gradient = np.where(side[..., None] == 0, estimate.gradient, np.nan)
        return estimate._replace(value=value, gradient=gradient)

    def interval(self, estimate: Estimate) -> Interval95:
        return estimate.interval(self.fit.covariance, self._critical_values)

    def log_cumulative_hazard(self, times: Array) -> Estimate:
        return self._limit(self.predictor.log_cumulative_hazard(times), -np.inf, np.inf)

    def log_hazard(self, times: Array) -> Estimate:
        return self._limit(self.predictor.log_hazard(times), -np.inf, np.nan)

    def log_restricted_mean(self, horizon: Array) -> Estimate:
        return self._limit(self.predictor.log_restricted_mean(horizon), np.log(horizon), np.nan)

    def log_quantiles(self, probabilities: Array) -> Interval95:
        interval = self.predictor.log_quantiles(probabilities, self._critical_values)
        side = self.sides[:, None]
        interval = Interval95(*(np.where(side == 0, part, np.nan) for part in interval))
        at_once = interval.value < -PINNED / 2  # by the first look, and no more is known
        interval = Interval95(*(np.where(at_once, np.nan, part) for part in interval))
        return interval._replace(value=np.where(side > 0, np.inf, interval.value))

    def table(self, key: str, points: Array, columns: dict[str, Any]) -> pd.DataFrame:
        size = self.grid.size
        shape = size, len(points)
        flat = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
        return self.grid.table({key: np.tile(points, size), "kind": self.kind} | flat, len(points))

    def extrapolated(self, times: Array) -> Array:
        first_entry = self.grid.fitted.job.dataset.lifetimes.entered.min()
        unwatched = (times > self.follow_up) | (times <= first_entry)
        return unwatched | self.grid.beyond_the_data()[:, None]

    @cached_property
    def follow_up(self) -> Array:
        """Each row's end of follow-up: its treatment's last time if it had survivors then, or else the study's."""
        dataset, labels = self.grid.fitted.job.dataset, self.grid.labels()
        names = [name for name, value in self.grid.settings.items() if isinstance(value, Factor)]
        times = dataset.lifetimes
        codes, cells = cross(dataset, names)
        last = pd.Series(times.last_seen).groupby(codes).max()
        survived = pd.Series(np.where(times.event, 0, times.lower)).groupby(codes).max() == last
        ends = dict(compress(zip(cells, last, strict=True), survived))
        keys = [tuple(labels[name][row] for name in names) for row in range(self.grid.size)]
        return np.array([ends.get(key, times.last_seen.max()) for key in keys])[:, None]


def time_outcome(fitted: Fitted) -> TimeOutcome:
    return cast("TimeOutcome", fitted.outcome)


def kinds(fitted: Fitted) -> list[str]:
    return ["conditional", "marginal"] if fitted.random.effects else [fitted.estimator.population]


def exponential(interval: Interval95, prefix: str = "") -> dict[str, Array]:
    value, low, high = np.exp([interval.value, interval.low, interval.high])
    if prefix:
        return {prefix: value, f"{prefix}_low": low, f"{prefix}_high": high}
    error = value * interval.error
    return {"estimate": value, "std_error": error, "conf_low": low, "conf_high": high}


def cell_names(grid: Grid) -> tuple[list[str], list[tuple[str, ...]]]:
    """The columns that tell a figure's rows apart, and each row's levels."""
    names = ["row"] if grid.keys[-1] == "data" else list(grid.settings)
    return names, list(zip(*(grid.names([name]) for name in names), strict=True)) or [()]

"""A fit's predictions for the rows of a grid, with their intervals."""

from functools import cached_property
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
    """One grid's predictions, of one kind."""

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
        """With the values that an infinite estimate leads to, which have no interval."""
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


def time_outcome(fitted: Fitted) -> TimeOutcome:
    return cast("TimeOutcome", fitted.outcome)


def kinds(fitted: Fitted) -> list[str]:
    return ["conditional", "marginal"] if fitted.random.effects else [fitted.estimator.population]


def exponential(interval: Interval95, prefix: str = "") -> dict[str, Array]:
    value, low, high = np.exp([interval.value, interval.low, interval.high])
    if prefix:
        return {prefix: value, f"{prefix}_low": low, f"{prefix}_high": high}
    return {
        "estimate": value,
        "std_error": value * interval.error,
        "conf_low": low,
        "conf_high": high,
    }


def cell_names(grid: Grid) -> tuple[list[str], list[tuple[str, ...]]]:
    """For a figure: the columns that tell the rows apart, and each row's levels."""
    names = ["row"] if grid.keys[-1] == "data" else list(grid.settings)
    return names, list(zip(*(grid.names([name]) for name in names), strict=True)) or [()]

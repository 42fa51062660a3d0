"""`survmix predict`: survival, hazards, quantiles, mortality and restricted means, with intervals."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.analyses.assembly import cross, treatments
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.analyses.grid import (
    MOST_ROWS,
    Grid,
    codes_or_values,
    control_level,
    infinite_sides,
    model_columns,
    strata_of,
)
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.tables import fit_and_describe, round_times, time_axis
from survmix_cli.arrays import Array
from survmix_cli.data.columns import Factor
from survmix_cli.data.new_rows import read_new_rows
from survmix_cli.estimation.multiplicity import t_critical
from survmix_cli.estimation.prediction import Estimate, Population, Predictor, Quantity
from survmix_cli.figures.bands import Band, BandPlot, draw_bands
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.results import Results

MOST_VALUES = 300_000  # rows × times
MOST_DRAWN = 48


class Interval95(NamedTuple):
    """On the scale where the estimate is nearest to normal."""

    value: Array
    error: Array
    low: Array
    high: Array


class Forecast:
    """One grid's predictions, of one kind."""

    def __init__(self, grid: Grid, kind: str) -> None:
        self.grid, self.kind, self.fit, rows = grid, kind, grid.fitted.fit, grid.rows()
        self.rows, self.predictor = rows, Predictor(self.fit, rows, kind == "marginal")
        self.sides = infinite_sides(grid.fitted, rows.designs[0])
        if self.fit.prepared.separation is not None:
            self.sides[(self.sides == 0) & ~rows.estimable(self.fit.prepared.bases)] = np.nan
        self.strata = strata_of(grid.fitted, rows.designs)

    @cached_property
    def _reach(self) -> Array:
        df, inflation = np.array([(stratum.df, stratum.inflation) for stratum in self.strata]).T
        return (t_critical(df) * np.sqrt(inflation))[:, None]

    def limit(self, estimate: Estimate, never: Array | float, at_once: float) -> Estimate:
        """With the values that an infinite location leads to, which have no interval."""
        side = self.sides[:, None]
        value = np.select([side == 0, side > 0, side < 0], [estimate.value, never, at_once], np.nan)
        return Estimate(value, np.where(side[..., None] == 0, estimate.gradient, np.nan))

    def at(
        self, quantity: Quantity, times: Array, never: Array | float, at_once: float
    ) -> Estimate:
        return self.limit(self.predictor.estimate(quantity, np.log(times)), never, at_once)

    def interval(self, estimate: Estimate) -> Interval95:
        error = estimate.error(self.fit.covariance)
        return Interval95(
            estimate.value, error, *(estimate.value + s * self._reach * error for s in (-1, 1))
        )

    def log_cumulative_hazard(self, times: Array) -> Estimate:
        return self.at(Population.log_cumulative_hazard, times, -np.inf, np.inf)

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
        names, times = (
            [name for name, value in self.grid.settings.items() if isinstance(value, Factor)],
            dataset.lifetimes,
        )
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


def run(job: Job) -> Results:
    return add_predictions(*fit_and_describe(job))


def add_predictions(fitted: Fitted, results: Results) -> Results:
    job, settings = fitted.job, fitted.job.spec.predict
    job.progress("Predicting", 0, None)
    grid, end = _grid(fitted).estimable(results), job.dataset.lifetimes.last_seen.max()
    times, probabilities = (
        np.unique(settings.times or round_times(job.dataset)),
        np.unique(settings.quantiles),
    )
    if grid.size * max(len(times), len(probabilities)) > MOST_VALUES:
        raise job.loaded.source.error(
            ("predict",), f"that is over {MOST_VALUES:,} predictions. Ask for fewer."
        )
    forecasts = [
        Forecast(grid, kind)
        for kind in ("conditional", "marginal")[: 1 + bool(fitted.random.effects)]
    ]
    hazards = [(forecast, forecast.log_cumulative_hazard(times)) for forecast in forecasts]
    parts: dict[str, list[pd.DataFrame]] = {
        "quantiles": [_quantiles(forecast, probabilities) for forecast in forecasts],
        "curves": [_curves(forecast, own, times) for forecast, own in hazards],
        "mortality": [_mortality(forecast, own, times) for forecast, own in hazards],
        "restricted_means": [
            _restricted_means(forecast, settings.horizon or end) for forecast in forecasts
        ],
    }
    results.tables |= {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
    if grid.size <= MOST_DRAWN:
        last = forecasts[-1]
        results.figures["predicted"] = lambda figure: draw_bands(
            figure, _band_plot(last, max(end, times[-1]))
        )
        results.figures["quantiles"] = lambda figure: draw_intervals(
            figure,
            _quantile_marks(grid, parts["quantiles"][-1]),
            f"{time_axis(job)} ({last.kind})",
            log=True,
        )
    _explain(grid, results)
    return results


def _grid(fitted: Fitted) -> Grid:
    job, settings = fitted.job, fitted.job.spec.predict
    if settings.data:
        columns, rows = read_new_rows(job.loaded, job.dataset, model_columns(fitted), MOST_ROWS)
        return Grid(fitted, {"row": rows + 1} | columns, len(rows), ("predict", "data"))
    names = treatments(job.dataset, fitted.formulas) if settings.by is None else list(settings.by)
    if control := control_level(fitted):
        names.append(control[0])
    return Grid.crossing(fitted, names, settings.at, ("predict", "by"))


def _exponential(found: Interval95, prefix: str = "") -> dict[str, Array]:
    value, low, high = np.exp([found.value, found.low, found.high])
    if prefix:
        return {prefix: value, f"{prefix}_low": low, f"{prefix}_high": high}
    return {"estimate": value, "std_error": value * found.error, "conf_low": low, "conf_high": high}


def _survival(found: Interval95) -> dict[str, Array]:
    survival, low, high = np.exp(-np.exp([found.value, found.high, found.low]))
    error = survival * np.exp(found.value) * found.error
    return {"survival": survival, "std_error": error, "conf_low": low, "conf_high": high}


def _curves(forecast: Forecast, own: Estimate, times: Array) -> pd.DataFrame:
    cumulative = forecast.interval(own)
    hazard = forecast.interval(forecast.at(Population.log_hazard, times, -np.inf, np.nan))
    columns = (
        _survival(cumulative)
        | _exponential(cumulative, "cumulative_hazard")
        | _exponential(hazard, "hazard")
    )
    return forecast.table("time", times, columns | {"extrapolated": forecast.extrapolated(times)})


def _quantiles(forecast: Forecast, probabilities: Array) -> pd.DataFrame:
    found = forecast.interval(
        forecast.limit(forecast.predictor.log_quantiles(probabilities), np.inf, np.nan)
    )
    columns = _exponential(found)
    flags = {
        "extrapolated": forecast.extrapolated(columns["estimate"]),
        "reached": found.value != np.inf,
    }
    return forecast.table("probability", probabilities, columns | flags)


def _restricted_means(forecast: Forecast, horizon: float) -> pd.DataFrame:
    times = np.array([horizon])
    columns = _exponential(
        forecast.interval(forecast.at(Population.log_restricted_mean, times, np.log(times), np.nan))
    )
    columns["conf_high"] = np.minimum(columns["conf_high"], horizon)
    return forecast.table(
        "horizon", times, columns | {"extrapolated": forecast.extrapolated(times)}
    )


def _mortality(forecast: Forecast, own: Estimate, times: Array) -> pd.DataFrame:
    alive = _survival(found := forecast.interval(own))
    dead, low, high = -np.expm1(-np.exp([found.value, found.low, found.high]))
    columns = {
        "mortality": dead,
        "std_error": alive["std_error"],
        "conf_low": low,
        "conf_high": high,
    }
    if control := control_level(forecast.grid.fitted):
        columns |= _abbott(forecast, own, times, *control)
    return forecast.table("time", times, columns | {"extrapolated": forecast.extrapolated(times)})


def _abbott(
    forecast: Forecast, own: Estimate, times: Array, name: str, level: float
) -> dict[str, Array]:
    """1 − S/S₀, from the excess cumulative hazard over a control that is otherwise alike."""
    control = Forecast(forecast.grid.controls(name, level), forecast.kind)
    base = control.log_cumulative_hazard(times)
    hazard, base_hazard = np.exp(own.value), np.exp(base.value)
    # A control without deaths is taken as it stands.
    base_slope = np.where((base_hazard == 0)[..., None], 0, base_hazard[..., None] * base.gradient)
    found = forecast.interval(
        Estimate(hazard - base_hazard, hazard[..., None] * own.gradient - base_slope)
    )
    known = control.rows.estimable(forecast.fit.prepared.whole_bases)
    treated = codes_or_values(forecast.grid.settings[name]) != level
    value, low, high = np.where(
        (known & treated)[:, None],
        -np.expm1(-np.array([found.value, found.low, found.high])),
        np.nan,
    )
    return {
        "corrected": value,
        "corrected_std_error": (1 - value) * found.error,
        "corrected_low": low,
        "corrected_high": high,
    }


def _band_plot(forecast: Forecast, end: float) -> BandPlot:
    times, grid = end * np.linspace(0, 1, 61)[1:] ** 1.5, forecast.grid
    columns = _survival(forecast.interval(forecast.log_cumulative_hazard(times)))
    curves = np.stack(
        [np.c_[np.ones(grid.size), columns[key]] for key in ("survival", "conf_low", "conf_high")],
        1,
    )
    names = ["row"] if grid.keys[-1] == "data" else list(grid.settings)
    levels = zip(*(grid.names([name]) for name in names), strict=True) if names else [()]
    bands = [Band(own, np.r_[0, times], *curve) for own, curve in zip(levels, curves, strict=True)]
    kind = f"Survival ({forecast.kind})" if grid.fitted.random.effects else "Survival"
    return BandPlot(bands, names, time_axis(grid.fitted.job), kind)


def _quantile_marks(grid: Grid, table: pd.DataFrame) -> list[Interval]:
    names = np.repeat(grid.names(), len(table) // grid.size)
    numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    notes = np.where(table.reached, np.where(table.extrapolated, "*", ""), "not reached")
    panels = [f"Time until {100 * p:g}% have had the event" for p in table.probability]
    return [Interval(*mark) for mark in zip(panels, names, *numbers.T, notes, strict=True)]


def _explain(grid: Grid, results: Results) -> None:
    grid.explain(results)
    if grid.fitted.random.effects:
        results.note(
            "`conditional` is a typical group, with its random effects at zero; `marginal` is the average "
            "over groups. Intervals take their degrees of freedom from the design."
        )
    if first_entry := grid.fitted.job.dataset.lifetimes.entered.min():
        results.warn(
            "extrapolated",
            f"Predictions count from time 0, but nobody was watched before {first_entry:g}. Survival up to "
            f"then rests on the distribution alone.",
        )
    quantiles = results.tables["quantiles"]
    if (quantiles.extrapolated & quantiles.reached).any():
        results.warn(
            "extrapolated",
            "Some quantiles lie beyond the end of follow-up, and rest on the distribution alone.",
        )
    if not quantiles.reached.all():
        results.note(
            "A quantile that is not `reached` has no estimate: in the fit, the event never gets that common."
        )

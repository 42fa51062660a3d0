"""A Cox fit's cumulative hazards and hazard ratios over time, conditional and marginal."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.figures.survival.hazards import HazardPlot, draw_hazards
from survmix_cli.inference.controls import control_level
from survmix_cli.inference.grid import Grid
from survmix_cli.outcomes.times.forecast import Forecast, cell_names, exponential
from survmix_cli.outcomes.times.predictions import MOST_CURVES, prediction_times
from survmix_cli.prediction.new_rows import Estimate
from survmix_cli.results import Deferred, Results


def add_hazard_curves(forecasts: list[Forecast], results: Results) -> None:
    grid = forecasts[0].grid
    times, drawn = prediction_times(grid.fitted.job), grid.size <= MOST_CURVES
    if drawn:
        results.figures["cumulative_hazards"] = Deferred(
            draw_hazards,
            lambda: [_plot(forecasts, Forecast.log_cumulative_hazard, "Cumulative hazard", False)],
        )
    if grid.fitted.random.effects:  # otherwise the ratios are those of `fit`, at all times
        _add_ratios(forecasts, times, drawn, results)


def _add_ratios(forecasts: list[Forecast], times: Array, drawn: bool, results: Results) -> None:
    grid = forecasts[0].grid
    references = _references(grid)
    these, other = grid.rows(), references.rows()
    compared = (these.baselines == other.baselines) & (np.array(grid.names()) != references.names())
    if not len(rows := np.flatnonzero(compared & other.estimable(grid.fitted.fit.prepared.bases))):
        return
    references = references.take(rows)
    forecasts = [Forecast(grid.take(rows), f.kind) for f in forecasts]

    def log_ratio(forecast: Forecast, at: Array) -> Estimate:
        above = forecast.log_hazard(at)
        below = Forecast(references, forecast.kind).log_hazard(at)
        return Estimate(*map(np.subtract, above[:3], below[:3], strict=False))

    against = {"against": np.array(references.names(cell_names(grid)[0]), object)[:, None]}
    ratios = [(f, exponential(f.interval(log_ratio(f, times)))) for f in forecasts]
    tables = [forecast.table("time", times, against | ratio) for forecast, ratio in ratios]
    results.tables["ratio_curves"] = pd.concat(tables, ignore_index=True)
    if drawn:
        name = f"Hazard ratio to the {'control' if grid.fitted.job.spec.control else 'first row'}"
        results.figures["ratio_curves"] = Deferred(
            draw_hazards, lambda: [_plot(forecasts, log_ratio, name, True)]
        )


def _references(grid: Grid) -> Grid:
    """For each row, its control; without one, the first row of its stratum."""
    if control := control_level(grid.fitted):
        return grid.controls(*control)
    _, first, stratum = np.unique(grid.rows().baselines, return_index=True, return_inverse=True)
    return grid.take(first[stratum])


def _plot(
    forecasts: list[Forecast],
    log_curve: Callable[[Forecast, Array], Estimate],
    name: str,
    ratio: bool,
) -> HazardPlot:
    grid = forecasts[0].grid
    times = np.r_[0, forecasts[0].outcome.drawn_times(0)]
    intervals = {f.kind: f.interval(log_curve(f, times)) for f in forecasts}
    curves = {k: np.exp(v.value) for k, v in intervals.items()}
    band = np.exp(intervals[forecasts[-1].kind][2:])
    axis = grid.fitted.job.time_axis
    return HazardPlot(*cell_names(grid), times, curves, band, axis, name, ratio)

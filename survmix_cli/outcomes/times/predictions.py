"""Predicted survival, hazards, quantiles, mortality and restricted means, with intervals."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import codes_or_values, cross
from survmix_cli.assembly.job import Job
from survmix_cli.figures.survival.bands import Band, BandPlot, draw_bands
from survmix_cli.inference.controls import control_level
from survmix_cli.inference.grid import Grid
from survmix_cli.outcomes.times.description import round_times
from survmix_cli.outcomes.times.forecast import (
    Forecast,
    cell_names,
    exponential,
    kinds,
    time_outcome,
)
from survmix_cli.prediction.new_rows import Estimate, Interval95
from survmix_cli.results import Deferred, Drawing, Results
from survmix_cli.summaries.interval_figure import interval_figure

MOST_CURVES = 48
DIED_OUT = 3  # a control's cumulative hazard, at which 5% are left: too few to correct by


def add_survival(grid: Grid, results: Results) -> list[Forecast]:
    fitted = grid.fitted
    job, settings = fitted.job, fitted.job.spec.predict
    end = job.dataset.lifetimes.last_seen.max()
    times = prediction_times(job)
    probabilities = np.unique(settings.quantiles)
    most = fitted.inference.most_predictions
    if grid.size * max(len(times), len(probabilities)) > most:
        message = f"that is over {most:,} predictions. Ask for fewer."
        raise job.loaded.source.error(("predict",), message)
    forecasts = [Forecast(grid, kind) for kind in kinds(fitted)]
    hazards = [(forecast, forecast.log_cumulative_hazard(times)) for forecast in forecasts]
    horizon = settings.horizon or _shortest_follow_up(job)
    parts: dict[str, list[pd.DataFrame]] = {
        "quantiles": [_quantiles(forecast, probabilities) for forecast in forecasts],
        "curves": [_curves(forecast, hazard, times) for forecast, hazard in hazards],
        "mortality": [_mortality(forecast, hazard, times) for forecast, hazard in hazards],
        "restricted_means": [_restricted_means(forecast, horizon) for forecast in forecasts],
    }
    results.tables |= {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
    if grid.size <= MOST_CURVES:
        last, until = forecasts[-1], max(end, times[-1])
        axis = job.time_axis + f" ({last.kind})" * bool(fitted.random.effects)
        results.figures["predicted"] = Deferred(draw_bands, lambda: [_band_plot(last, until)])
        results.figures["quantiles"] = _quantile_figure(grid, parts["quantiles"][-1], axis)
    _explain(grid, results)
    return forecasts


def prediction_times(job: Job) -> Array:
    return np.unique(job.spec.predict.times or round_times(job.dataset))


def add_susceptible(grid: Grid, results: Results) -> None:
    job = grid.fitted.job
    times, probabilities = prediction_times(job), np.unique(job.spec.predict.quantiles)
    forecasts = [Forecast(grid, kind, susceptible=True) for kind in kinds(grid.fitted)]
    curves = [_curves(f, f.log_cumulative_hazard(times), times) for f in forecasts]
    quantiles = [_quantiles(forecast, probabilities) for forecast in forecasts]
    results.tables["susceptible_quantiles"] = pd.concat(quantiles, ignore_index=True)
    results.tables["susceptible_curves"] = pd.concat(curves, ignore_index=True)
    results.note(
        "Survival, mortality and quantiles are of everyone, the cured included, unless they say susceptible."
    )


def _shortest_follow_up(job: Job) -> float:
    """The shortest follow-up of any stratum. A model without strata has just the one."""
    codes = cross(job.dataset, list(job.spec.strata))[0]
    return pd.Series(job.dataset.lifetimes.last_seen).groupby(codes).max().min()


def _survival(log_cumulative: Interval95) -> dict[str, Array]:
    logs = [log_cumulative.value, log_cumulative.high, log_cumulative.low]
    survival, low, high = np.exp(-np.exp(logs))
    error = survival * np.exp(log_cumulative.value) * log_cumulative.error
    return {"survival": survival, "std_error": error, "conf_low": low, "conf_high": high}


def _curves(forecast: Forecast, log_cumulative: Estimate, times: Array) -> pd.DataFrame:
    cumulative = forecast.interval(log_cumulative)
    columns = _survival(cumulative) | exponential(cumulative, "cumulative_hazard")
    columns |= forecast.outcome.hazard_columns(forecast, times)
    return forecast.table("time", times, columns | {"extrapolated": forecast.extrapolated(times)})


def _quantiles(forecast: Forecast, probabilities: Array) -> pd.DataFrame:
    log_times = forecast.log_quantiles(probabilities)
    columns = {name: forecast.outcome.as_times(x) for name, x in exponential(log_times).items()}
    extrapolated = forecast.extrapolated(columns["estimate"])
    flags = {"extrapolated": extrapolated, "reached": log_times.value != np.inf}
    return forecast.table("probability", probabilities, columns | flags)


def _restricted_means(forecast: Forecast, horizon: float) -> pd.DataFrame:
    times = np.array([horizon])
    columns = exponential(forecast.interval(forecast.log_restricted_mean(times)))
    columns["conf_high"] = np.minimum(columns["conf_high"], horizon)
    columns["extrapolated"] = forecast.extrapolated(times)
    return forecast.table("horizon", times, columns)


def _mortality(forecast: Forecast, log_cumulative: Estimate, times: Array) -> pd.DataFrame:
    error = _survival(interval := forecast.interval(log_cumulative))["std_error"]
    dead, low, high = -np.expm1(-np.exp([interval.value, interval.low, interval.high]))
    columns = {"mortality": dead, "std_error": error, "conf_low": low, "conf_high": high}
    if control := control_level(forecast.grid.fitted):
        columns |= _abbott(forecast, log_cumulative, times, *control)
    return forecast.table("time", times, columns | {"extrapolated": forecast.extrapolated(times)})


def _abbott(
    forecast: Forecast, log_cumulative: Estimate, times: Array, name: str, level: float
) -> dict[str, Array]:
    """Abbott's corrected mortality 1 − S/S₀, from the excess cumulative hazard over a like control."""
    control = Forecast(forecast.grid.controls(name, level), forecast.kind)
    base = control.log_cumulative_hazard(times)
    hazard, base_hazard = np.exp(log_cumulative.value), np.exp(base.value)
    # A control without deaths is taken as it stands.
    base_slope = np.where((base_hazard == 0)[..., None], 0, base_hazard[..., None] * base.gradient)
    noises = hazard * log_cumulative.noise, np.nan_to_num(base_hazard * base.noise)
    shared = (forecast.rows.baselines == control.rows.baselines)[:, None]
    noise = np.where(shared, np.subtract(*noises), np.hypot(*noises))
    gradient = hazard[..., None] * log_cumulative.gradient - base_slope
    excess = Estimate(hazard - base_hazard, gradient, noise)
    if log_cumulative.draws is not None and base.draws is not None:
        excess = Estimate.from_draws(np.exp(log_cumulative.draws) - np.exp(base.draws))
    interval = forecast.interval(excess)
    known = control.rows.estimable(forecast.fit.prepared.whole_bases)
    treated = codes_or_values(forecast.grid.settings[name]) != level
    corrected = -np.expm1(-np.array([interval.value, interval.low, interval.high]))
    usable = (known & treated)[:, None] & (base_hazard < DIED_OUT)
    value, low, high = np.where(usable, corrected, np.nan)
    columns = {"corrected": value, "corrected_std_error": (1 - value) * interval.error}
    return columns | {"corrected_low": low, "corrected_high": high}


def _band_plot(forecast: Forecast, end: float) -> BandPlot:
    times, grid = forecast.outcome.drawn_times(end), forecast.grid
    columns = _survival(forecast.interval(forecast.log_cumulative_hazard(times)))
    keys = "survival", "conf_low", "conf_high"
    curves = np.stack([np.c_[np.ones(grid.size), columns[key]] for key in keys], 1)
    (names, levels), times = cell_names(grid), np.r_[0, times]
    times, curves = forecast.outcome.outline(times, curves)
    bands = [Band(cell, times, *curve) for cell, curve in zip(levels, curves, strict=True)]
    kind = f"Survival ({forecast.kind})" if grid.fitted.random.effects else "Survival"
    return BandPlot(bands, names, grid.fitted.job.time_axis, kind)


def _quantile_figure(grid: Grid, table: pd.DataFrame, axis: str) -> Drawing:
    names = np.repeat(grid.names(), len(table) // grid.size).tolist()
    notes = np.where(table.reached, np.where(table.extrapolated, "*", ""), "not reached")
    panels = [f"Time until {100 * p:g}% have had the event" for p in table.probability]
    return interval_figure(table, names, axis, True, panels, notes)


def _explain(grid: Grid, results: Results) -> None:
    grid.explain(results)
    fitted, outcome, quantiles = grid.fitted, time_outcome(grid.fitted), results["quantiles"]
    if fitted.random.effects:
        df = " Intervals take their degrees of freedom from the design."
        results.note(
            f"`conditional` is a typical group, with {outcome.typical_group}; `marginal` is the average "
            f"over groups.{df * bool(fitted.inference.strata)}"
        )
    outcome.explain_curves(results)
    if (quantiles.extrapolated & quantiles.reached).any():
        message = "Some quantiles lie beyond the end of follow-up"
        results.warn("extrapolated", f"{message}, and rest on the distribution alone.")
    if not quantiles.reached.all():
        reason = f"in the fit, the event {outcome.unreached}"
        results.note(f"A quantile that is not `reached` has no estimate: {reason}.")

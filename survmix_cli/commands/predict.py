"""`survmix predict`: survival, hazards, quantiles, mortality and restricted means, with intervals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, significant
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import cross, treatments
from survmix_cli.data.new_rows import read_new_rows
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.figures.survival.bands import Band, BandPlot, draw_bands
from survmix_cli.inference.grid import (
    MOST_ROWS,
    Grid,
    codes_or_values,
    control_level,
    model_columns,
)
from survmix_cli.outcomes.times.cure import add_fractions
from survmix_cli.outcomes.times.forecast import (
    Forecast,
    cell_names,
    drawn_times,
    exponential,
    kinds,
)
from survmix_cli.outcomes.times.hazard_curves import add_hazard_curves
from survmix_cli.outcomes.values.predict import add_expected
from survmix_cli.prediction.new_rows import Estimate, Interval95
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe, round_times

MOST_VALUES = 300_000  # rows × times
MOST_DRAWN = 48
DIED_OUT = 3  # a control's cumulative hazard, at which 5% are left: too few to correct by


def run(job: Job) -> Results:
    return add_predictions(*fit_and_describe(job))


def add_predictions(fitted: Fitted, results: Results) -> Results:
    job, settings = fitted.job, fitted.job.spec.predict
    job.progress("Predicting", 0, None)
    grid = _grid(fitted).estimable(results)
    if not job.spec.is_lifetime:
        return add_expected(grid, results)
    end = job.dataset.lifetimes.last_seen.max()
    times = np.unique(settings.times or round_times(job.dataset))
    probabilities = np.unique(settings.quantiles)
    if grid.size * max(len(times), len(probabilities)) > (
        most := MOST_VALUES // (30 if fitted.fit.draws else 1)
    ):
        raise job.loaded.source.error(
            ("predict",), f"that is over {most:,} predictions. Ask for fewer."
        )
    forecasts = [Forecast(grid, kind) for kind in kinds(fitted)]
    hazards = [(forecast, forecast.log_cumulative_hazard(times)) for forecast in forecasts]
    parts: dict[str, list[pd.DataFrame]] = {
        "quantiles": [_quantiles(forecast, probabilities) for forecast in forecasts],
        "curves": [_curves(forecast, own, times) for forecast, own in hazards],
        "mortality": [_mortality(forecast, own, times) for forecast, own in hazards],
        "restricted_means": [
            _restricted_means(forecast, settings.horizon or _shortest_follow_up(job))
            for forecast in forecasts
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
            job.time_axis + f" ({last.kind})" * bool(fitted.random.effects),
            log=True,
        )
    if job.spec.incidence:
        add_fractions(grid, results)
        _add_susceptible(grid, times, probabilities, results)
    elif job.spec.is_cox:
        add_hazard_curves(forecasts, times, grid.size <= MOST_DRAWN, results)
    _explain(grid, results)
    return results


def _add_susceptible(grid: Grid, times: Array, probabilities: Array, results: Results) -> None:
    forecasts = [Forecast(grid, kind, susceptible=True) for kind in kinds(grid.fitted)]
    curves = [_curves(own, own.log_cumulative_hazard(times), times) for own in forecasts]
    quantiles = [_quantiles(own, probabilities) for own in forecasts]
    results.tables["susceptible_quantiles"] = pd.concat(quantiles, ignore_index=True)
    results.tables["susceptible_curves"] = pd.concat(curves, ignore_index=True)
    results.note(
        "Survival, mortality and quantiles are of everyone, the cured included, unless they say susceptible."
    )


def _grid(fitted: Fitted) -> Grid:
    job, settings = fitted.job, fitted.job.spec.predict
    if settings.data:
        columns, rows = read_new_rows(
            job.loaded,
            job.dataset,
            list(dict.fromkeys([*model_columns(fitted), *job.spec.strata])),
            MOST_ROWS,
        )
        return Grid(fitted, {"row": rows + 1} | columns, len(rows), ("predict", "data"))
    names = treatments(job.dataset, fitted.formulas) if settings.by is None else list(settings.by)
    names += job.spec.strata
    if control := control_level(fitted):
        names.append(control[0])
    return Grid.crossing(fitted, names, settings.at, ("predict", "by"))


def _shortest_follow_up(job: Job) -> float:
    """Of any baseline; a model without strata has just the one."""
    codes = cross(job.dataset, list(job.spec.strata))[0]
    return pd.Series(job.dataset.lifetimes.last_seen).groupby(codes).max().min()


def _survival(found: Interval95) -> dict[str, Array]:
    survival, low, high = np.exp(-np.exp([found.value, found.high, found.low]))
    error = survival * np.exp(found.value) * found.error
    return {"survival": survival, "std_error": error, "conf_low": low, "conf_high": high}


def _curves(forecast: Forecast, own: Estimate, times: Array) -> pd.DataFrame:
    cumulative = forecast.interval(own)
    columns = _survival(cumulative) | exponential(cumulative, "cumulative_hazard")
    if not forecast.fit.model.family.semiparametric:
        columns |= exponential(forecast.interval(forecast.log_hazard(times)), "hazard")
    return forecast.table("time", times, columns | {"extrapolated": forecast.extrapolated(times)})


def _quantiles(forecast: Forecast, probabilities: Array) -> pd.DataFrame:
    found = forecast.log_quantiles(probabilities)
    columns = exponential(found)
    if forecast.fit.model.family.semiparametric:  # they are recorded times
        columns = {name: significant(values) for name, values in columns.items()}
    flags = {
        "extrapolated": forecast.extrapolated(columns["estimate"]),
        "reached": found.value != np.inf,
    }
    return forecast.table("probability", probabilities, columns | flags)


def _restricted_means(forecast: Forecast, horizon: float) -> pd.DataFrame:
    times = np.array([horizon])
    columns = exponential(forecast.interval(forecast.log_restricted_mean(times)))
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
    noises = hazard * own.noise, np.nan_to_num(base_hazard * base.noise)
    shared = (forecast.rows.baselines == control.rows.baselines)[:, None]
    noise = np.where(shared, np.subtract(*noises), np.hypot(*noises))
    excess = Estimate(hazard - base_hazard, hazard[..., None] * own.gradient - base_slope, noise)
    if own.draws is not None and base.draws is not None:
        excess = Estimate.from_draws(np.exp(own.draws) - np.exp(base.draws))
    found = forecast.interval(excess)
    known = control.rows.estimable(forecast.fit.prepared.whole_bases)
    treated = codes_or_values(forecast.grid.settings[name]) != level
    value, low, high = np.where(
        (known & treated)[:, None] & (base_hazard < DIED_OUT),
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
    times, grid = drawn_times(forecast.grid, end), forecast.grid
    columns = _survival(forecast.interval(forecast.log_cumulative_hazard(times)))
    curves = np.stack(
        [np.c_[np.ones(grid.size), columns[key]] for key in ("survival", "conf_low", "conf_high")],
        1,
    )
    (names, levels), times = cell_names(grid), np.r_[0, times]
    if grid.fitted.job.spec.is_cox:
        # Until the next time, if that is in follow-up.
        held = curves[..., :-1] + 0 * curves[:, :1, 1:]
        steps = np.stack([held, curves[..., 1:]], axis=-1).reshape(grid.size, 3, -1)
        times = times.repeat(2)[1:]
        curves = np.concatenate([curves[..., :1], steps], axis=2)
    bands = [Band(own, times, *curve) for own, curve in zip(levels, curves, strict=True)]
    kind = f"Survival ({forecast.kind})" if grid.fitted.random.effects else "Survival"
    return BandPlot(bands, names, grid.fitted.job.time_axis, kind)


def _quantile_marks(grid: Grid, table: pd.DataFrame) -> list[Interval]:
    names = np.repeat(grid.names(), len(table) // grid.size)
    numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    notes = np.where(table.reached, np.where(table.extrapolated, "*", ""), "not reached")
    panels = [f"Time until {100 * p:g}% have had the event" for p in table.probability]
    return [Interval(*mark) for mark in zip(panels, names, *numbers.T, notes, strict=True)]


def _explain(grid: Grid, results: Results) -> None:
    grid.explain(results)
    job = grid.fitted.job
    if grid.fitted.random.effects:
        centre = "a frailty of 1" if job.spec.frailty else "its random effects at zero"
        results.note(
            f"`conditional` is a typical group, with {centre}; `marginal` is the average "
            f"over groups.{' Intervals take their degrees of freedom from the design.' * bool(grid.fitted.strata)}"
        )
    first_entry = job.dataset.lifetimes.entered.min()
    if job.spec.is_cox and job.spec.incidence:
        results.note(
            "Cox curves fall only at observed event times. By the last, all the susceptible are taken to be dead."
        )
    elif job.spec.is_cox:
        given = (
            f" They are for those alive at {first_entry:g}, the first entry." if first_entry else ""
        )
        results.note(
            f"Cox curves fall only at observed event times, and are unknown beyond follow-up.{given}"
        )
    elif first_entry:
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
            "A quantile that is not `reached` has no estimate: in the fit, the event "
            + (
                "does not get that common during follow-up."
                if job.spec.is_cox and not job.spec.incidence
                else "never gets that common."
            )
        )

"""Fitted survival curves beside the observed ones, for each treatment."""

from functools import partial

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import cross, treatments
from survmix_cli.data.dataset import Dataset
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.figures.survival.curves import Curve, CurvePlot, Observed, corners
from survmix_cli.figures.survival.panels import arrange
from survmix_cli.outcomes.times.forecast import time_outcome
from survmix_cli.stats.nonparametric import StepCurve

MOST_CELLS, MOST_OVERLAID = 40, 16
ENOUGH_AT_RISK = 10
DRAWS = 400


def curve_plot(fitted: Fitted, susceptible: bool = False) -> CurvePlot:
    """Fitted and observed curves. For the susceptible, the observed is stretched to end with the fitted."""
    dataset = fitted.job.dataset
    names = _columns_shown(fitted, MOST_CELLS)
    codes, cells = cross(dataset, names)
    places, title = arrange(names, cells)
    curves = []
    for cell, place in enumerate(places):
        rows, grid, observed = _observed(dataset, np.flatnonzero(codes == cell))
        times, survival = _fitted_line(fitted, rows, grid)
        if susceptible:
            cured = _average(fitted, rows, np.array([grid[0], np.inf]))[1]
            survival, dead = (survival - cured) / (1 - cured), 1 - observed.survival
            seen = 1 - dead / dead[-1] * (1 - survival[-1])
            observed = Observed(observed.times, seen, np.zeros(0))
        curves.append(Curve(*place, times, survival, observed))
    name = "Survival if susceptible" if susceptible else "Survival"
    return CurvePlot(curves, fitted.job.time_axis, title, _estimator(dataset), y_name=name)


def overlay_plot(fits: dict[str, Fitted]) -> CurvePlot:
    """Overlay several fits: a panel for each treatment of the largest model, and a colour for each model."""
    largest = max(fits.values(), key=lambda fitted: fitted.fit.parameters)
    dataset, curves = largest.job.dataset, []
    aligned = {n: f for n, f in fits.items() if np.array_equal(f.job.dataset.rows, dataset.rows)}
    codes, cells = cross(dataset, _columns_shown(largest, MOST_OVERLAID))
    for cell, levels in enumerate(cells):
        rows, grid, observed = _observed(dataset, np.flatnonzero(codes == cell))
        for place, (name, fitted) in enumerate(aligned.items()):
            line = _fitted_line(fitted, rows, grid)
            curves.append(Curve(", ".join(levels), name, *line, None if place else observed))
    return CurvePlot(curves, largest.job.time_axis, "", _estimator(dataset), shared=True)


def _estimator(dataset: Dataset) -> str:
    return "Turnbull" if dataset.lifetimes.has_intervals else "Kaplan–Meier"


def _observed(dataset: Dataset, rows: Array) -> tuple[Array, Array, Observed]:
    """The rows that are drawn, times for a fitted curve, and the observed one."""
    times = dataset.lifetimes[rows]
    begin = _first_time_shown(times.entered, times.last_seen)
    end = times.last_seen.max()
    rows, times = rows[times.last_seen > begin], times[times.last_seen > begin]
    lower, entry = np.maximum([times.lower, times.entered], begin)
    steps = StepCurve(lower, times.upper, entry, dataset.weights[rows])
    outline = corners(begin, steps.start, steps.stop, end, steps.levels)
    grid = begin + (end - begin) * np.linspace(0, 1, 80) ** 1.5
    return rows, grid, Observed(*outline, np.unique(times.lower[~times.event]))


def _first_time_shown(entry: Array, last_seen: Array) -> float:
    """Where curves start. Under delayed entry, a death among the first few at risk would sink the whole curve."""
    if not entry.any():
        return 0.0
    entries = np.sort(entry)
    at_risk = np.arange(1, len(entry) + 1) - np.searchsorted(np.sort(last_seen), entries, "right")
    return entries[np.argmax(at_risk >= min(ENOUGH_AT_RISK, at_risk.max() / 2))]


def _columns_shown(fitted: Fitted, most_cells: int) -> list[str]:
    """As many treatment columns as fit in a figure."""
    job, shown = fitted.job, list[str]()
    for name in dict.fromkeys([*treatments(job.dataset, fitted.formulas), *job.spec.strata]):
        if len(cross(job.dataset, [*shown, name])[1]) <= most_cells:
            shown.append(name)
    return shown


def _fitted_line(fitted: Fitted, rows: Array, grid: Array) -> tuple[Array, Array]:
    return time_outcome(fitted).line(grid, partial(_average, fitted, rows))


def _average(fitted: Fitted, rows: Array, grid: Array) -> Array:
    """Survival averaged over these rows, with their own covariates and groups."""
    fit, weights = fitted.fit, fitted.job.dataset.weights[rows]
    family, aside = fit.model.family, fit.prepared.aside
    assert isinstance(family, Lifetime)
    even = (np.arange(DRAWS) + 0.5) / DRAWS
    rows = rows[np.searchsorted(np.cumsum(weights), even * weights.sum())]
    places = np.minimum(np.searchsorted(fit.prepared.rows, rows), fit.model.rows - 1)
    model, rng = fit.model.take(places), np.random.default_rng(0)
    eta = model.linear_predictors(fit.theta, fit.group_effects.means)
    # A small group's effect is known only roughly, and its prediction alone would vary too little.
    if len(model.effects) == 1:
        (effect,), (deviation,) = model.effects, fit.group_effects.deviations
        error = deviation[model.groupings[0].codes] * rng.permutation(special.ndtri(even))
        if model.fixed_law:  # its prediction is the log of a mean, and not the mean of a log
            error = np.nan_to_num(error - deviation[model.groupings[0].codes] ** 2 / 2)
        eta[effect.predictor] = np.nan_to_num(eta[effect.predictor]) + error * effect.covariate
    readings = fit.time_scale.read(np.log(grid)[:, None], model.baselines)
    log_time, *flat = (x.ravel() for x in np.broadcast_arrays(readings, *eta))
    survival = np.exp(family.log_survival(log_time, flat)).reshape(len(grid), DRAWS)
    if aside.any():
        limit = np.where(fitted.job.dataset.lifetimes.event[rows], grid[:, None] == 0, 1.0)
        survival = np.where(aside[rows], limit, survival)
    return survival.mean(axis=1) / survival[0].mean()  # given survival to the first entry

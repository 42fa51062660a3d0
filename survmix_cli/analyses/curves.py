"""Fitted survival curves beside the observed ones, for each treatment."""

import numpy as np
from scipy import special

from survmix_cli.analyses.assembly import cross, treatments
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.arrays import Array
from survmix_cli.estimation.nonparametric import turnbull
from survmix_cli.families.lifetime import Lifetime
from survmix_cli.figures.curves import Curve, CurvePlot

MOST_PANELS, MOST_COLOURS = 12, 8
ENOUGH_AT_RISK = 10
DRAWS = 400


def curve_plot(fitted: Fitted) -> CurvePlot:
    dataset, response = fitted.job.dataset, fitted.job.spec.response
    times, names = dataset.lifetimes, _columns_shown(fitted)
    entry = times.entered
    last_seen = np.where(times.event, times.upper, times.lower)
    codes, cells = cross(dataset, names)
    curves = []
    for cell, levels in enumerate(cells):
        rows = np.flatnonzero(codes == cell)
        begin, end = _first_time_shown(entry[rows], last_seen[rows]), last_seen[rows].max()
        rows = rows[last_seen[rows] > begin]
        grid = begin + (end - begin) * np.linspace(0, 1, 120) ** 1.5
        lower, since = np.maximum([times.lower[rows], entry[rows]], begin)
        steps = turnbull(lower, times.upper[rows], since, dataset.weights[rows])
        labels = [f"{name} = {level}" for name, level in zip(names, levels, strict=True)]
        if len(cells) <= 4 or (len(names) == 1 and len(cells) <= MOST_COLOURS):
            panel, label = "", ", ".join(levels)
        else:
            panel, label = ", ".join(labels[:-1] or labels), levels[-1] if names[1:] else ""
        censored = np.unique(times.lower[rows][~times.event[rows]])
        curves.append(Curve(panel, label, grid, _average(fitted, rows, grid), *steps, censored))
    exact = (times.lower == times.upper)[times.event].all()
    legend = ", ".join(names[-1:] if curves[0].panel else names)
    unit = dataset.ledger.time_unit
    axis = f"Time ({unit})" if unit else response.time or "Time"
    return CurvePlot(curves, axis, legend, "Kaplan–Meier" if exact else "Turnbull")


def _first_time_shown(entry: Array, last_seen: Array) -> float:
    """Under delayed entry, a death among the first few at risk would sink the whole curve."""
    if not entry.any():
        return 0.0
    entries = np.sort(entry)
    at_risk = np.arange(1, len(entry) + 1) - np.searchsorted(np.sort(last_seen), entries, "right")
    return entries[np.argmax(at_risk >= min(ENOUGH_AT_RISK, at_risk.max() / 2))]


def _columns_shown(fitted: Fitted) -> list[str]:
    """As many treatment columns as fit in a figure; the last one gives the colours."""
    dataset, shown = fitted.job.dataset, list[str]()
    sizes = {n: len(cross(dataset, [n])[1]) for n in treatments(dataset, fitted.formulas)}
    for name in sizes:
        trial = sorted([*shown, name], key=lambda n: sizes[n] if sizes[n] <= 4 else -sizes[n])
        panels = len(cross(dataset, trial[:-1])[1])
        if panels <= MOST_PANELS and sizes[trial[-1]] <= (
            MOST_COLOURS if shown else 3 * MOST_PANELS
        ):
            shown = trial
    return shown


def _average(fitted: Fitted, rows: Array, grid: Array) -> Array:
    """Survival averaged over these rows, with their own covariates and groups."""
    fit, weights = fitted.fit, fitted.job.dataset.weights[rows]
    family, separation = fit.model.family, fit.prepared.separation
    assert isinstance(family, Lifetime)
    even = (np.arange(DRAWS) + 0.5) / DRAWS
    rows = rows[np.searchsorted(np.cumsum(weights), even * weights.sum())]
    places = np.minimum(np.searchsorted(fit.prepared.rows, rows), fit.model.rows - 1)
    model, rng = fit.model.take(places), np.random.default_rng(0)
    eta = model.linear_predictors(fit.theta, fit.posterior.means)
    # A small group's effect is known only roughly, and its prediction alone would vary too little.
    if len(model.effects) == 1:
        (effect,), (deviation,) = model.effects, fit.posterior.deviations
        doubt = deviation[model.groupings[0].codes] * rng.permutation(special.ndtri(even))
        eta[effect.predictor] = eta[effect.predictor] + doubt * effect.covariate
    log_time, *flat = (x.ravel() for x in np.broadcast_arrays(np.log(grid)[:, None], *eta))
    survival = np.exp(family.log_survival(log_time, flat)).reshape(len(grid), DRAWS)
    if separation is not None:
        limit = np.where(fitted.job.dataset.lifetimes.event[rows], grid[:, None] == 0, 1.0)
        survival = np.where(separation.rows[rows], limit, survival)
    return survival.mean(axis=1) / survival[0].mean()  # given survival to the first entry

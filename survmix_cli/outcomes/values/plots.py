"""Summaries and plots of observed values, alone or with the fitted means."""

from dataclasses import replace

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, members
from survmix_cli.assembly.columns import as_factor, cross, treatments
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Factor
from survmix_cli.data.dataset import Dataset
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.values import Strip, Trend, draw_strips, draw_trends
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.tables import labelled
from survmix_cli.outcomes.values.expected import expected
from survmix_cli.outcomes.values.response import response_name
from survmix_cli.results import Deferred, Results

MOST_STRIPS, MOST_TRENDS = 120, 24


def add_summaries(job: Job, names: list[str], results: Results) -> None:
    """Add the table and the figure of `describe`, for each cell of these columns."""
    dataset, values = job.dataset, job.dataset.values
    codes, cells = cross(_with_controls_apart(dataset), names)
    rows = [_summary(values.observed[rows], dataset.weights[rows]) for rows in members(codes)]
    columns = dict(pd.DataFrame(rows).items())
    if values.trials is not None:
        successes = np.bincount(codes, dataset.weights * values.y).astype(int)
        trials = np.bincount(codes, dataset.weights * values.trials).astype(int)
        columns |= {"successes": successes, "trials": trials, "proportion": successes / trials}
    labels = dict(zip(names, zip(*cells, strict=True), strict=True))
    results.tables["counts"] = labelled(labels, columns)
    if len(cells) <= MOST_STRIPS:
        marks = np.c_[columns["mean"], np.full((len(cells), 2), np.nan)]
        strips = _strips(job, codes, cells, np.ones(len(codes), bool), marks)
        axis = response_name(job.spec)
        results.figures["observed"] = lambda figure: draw_strips(figure, strips, axis, "Mean")


def _with_controls_apart(dataset: Dataset) -> Dataset:
    apart = {}
    for name in set(dataset.borrowed) & set(dataset.columns):
        factor = as_factor(dataset.columns[name])
        apart[name] = Factor((factor.codes + 1) * dataset.treated, ("(control)", *factor.levels))
    return replace(dataset, columns=dataset.columns | apart)


def _summary(y: Array, weights: Array) -> dict[str, float]:
    n, mean = weights.sum(), np.average(y, weights=weights)
    low, high = np.quantile(y, [0.5 - 1e-12, 0.5 + 1e-12], weights=weights, method="inverted_cdf")
    sd = np.sqrt(weights @ (y - mean) ** 2 / (n - 1))
    quantiles = {"min": y.min(), "median": (low + high) / 2, "max": y.max()}
    return {"n": int(n), "mean": mean, "sd": sd, **quantiles, "zeros": int(weights @ (y == 0))}


def _strips(
    job: Job, codes: Array, cells: list[tuple[str, ...]], shown: Array, marks: Array
) -> list[Strip]:
    y, weights = job.dataset.values.observed, job.dataset.weights
    return [
        Strip(", ".join(cell), y[rows[shown[rows]]], weights[rows[shown[rows]]], *mark)
        for cell, rows, mark in zip(cells, members(codes), marks, strict=True)
    ]


def add_fit_figure(fitted: Fitted, results: Results) -> None:
    dataset, terms = fitted.job.dataset, fitted.formulas["location"]
    factors, names = treatments(dataset, {"location": terms}), list[str]()
    numeric = [name for name in terms.columns if name not in factors]
    for name in sorted(factors, key=lambda name: name.lower() in ("block", "rep", "replicate")):
        most = MOST_TRENDS if numeric else MOST_STRIPS // 2 if names else MOST_STRIPS
        if len(cross(dataset, [*names, name])[1]) <= most:
            names.append(name)
    axis = response_name(fitted.job.spec)
    if numeric:
        x_name, log = numeric[0], _on_log_scale(fitted, numeric[0])
        results.figures["fitted"] = Deferred(
            draw_trends, lambda: [_trends(fitted, names, x_name), names, x_name, axis, log]
        )
    else:
        results.figures["fitted"] = Deferred(
            draw_strips,
            lambda: [_fitted_strips(fitted, names), axis, "Fitted, with its 95% interval"],
        )


def _lines(grid: Grid) -> Array:
    columns = expected(grid, marginal=False)
    known = grid.rows().estimable(grid.fitted.fit.prepared.whole_bases[:1])
    return np.where(known, [columns[key] for key in ("mean", "conf_low", "conf_high")], np.nan)


def _fitted_strips(fitted: Fitted, names: list[str]) -> list[Strip]:
    job, lines = fitted.job, _lines(Grid.observed(fitted, names, ("location",)))
    return _strips(job, *cross(job.dataset, names), job.dataset.treated, lines.T)


def _on_log_scale(fitted: Fitted, name: str) -> bool:
    labels = [variable.label for variable in fitted.formulas["location"].variables]
    return any(f"{function}({name})" in labels for function in ("log", "log2", "log10"))


def _trends(fitted: Fitted, names: list[str], name: str) -> list[Trend]:
    dataset, grid = fitted.job.dataset, Grid.observed(fitted, names, ("location",))
    x = np.asarray(dataset.columns[name])
    codes, cells = cross(dataset, names)
    trends, spaced = [], np.geomspace if _on_log_scale(fitted, name) else np.linspace
    for cell, rows in enumerate(members(codes)):
        rows = rows[dataset.treated[rows]]
        if not len(rows):
            continue
        along = spaced(x[rows].min(), x[rows].max(), 40)
        repeated = grid.take(np.full(len(along), cell))
        lines = _lines(replace(repeated, settings=repeated.settings | {name: along}))
        trends.append(Trend(cells[cell], x[rows], dataset.values.observed[rows], along, *lines))
    return trends

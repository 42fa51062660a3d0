"""How far the coefficients move when the data are changed."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, slices
from survmix_cli.assembly.columns import as_factor, cross, treatments
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.checks.progress import with_progress
from survmix_cli.errors import listing
from survmix_cli.estimators.bootstrap import cluster_bootstrap, finite_refits
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.diagnostics import draw_influence
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.fitting.resampling import Bootstrap, Perturbation, Refitter
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.numerics.replicates import run_each
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT

ROW_BUDGET = 2_000_000  # rows refitted for one grouping's influence
BATCH_ROWS = 60_000


class Partition(NamedTuple):
    """A way to divide the fitted rows."""

    name: str
    codes: Array
    levels: list[str]


def _groupings(fitted: Fitted) -> list[Partition]:
    rows = fitted.fit.prepared.rows
    pairs = zip(fitted.random.groups, fitted.fit.model.groupings, strict=True)
    partitions = [Partition(group.name, grouping.codes, group.levels) for group, grouping in pairs]
    for name, clusters in cluster_groups(fitted.job):
        partitions.append(Partition(name, clusters.codes[rows], list(clusters.levels)))
    if not partitions and fitted.job.spec.response.counts:
        unit = as_factor(fitted.job.dataset.columns[UNIT])
        partitions.append(Partition(UNIT, unit.codes[rows], list(unit.levels)))
    return partitions


def _each_row(fitted: Fitted) -> Partition:
    rows = fitted.job.dataset.rows[fitted.fit.prepared.rows] + 1
    return Partition("row", np.arange(len(rows)), list(map(str, rows.tolist())))


def add_influence(fitted: Fitted, misfit: Array, results: Results) -> None:
    """Leave out each group or row in turn. If they are too many, those with the largest `misfit` are chosen."""
    fit, groupings = fitted.fit, _groupings(fitted)
    if not coefficient_rows(fitted)[0]:
        return
    parts, most = [], max(20, ROW_BUDGET // fit.model.rows)
    for partition in groupings or [_each_row(fitted)]:
        largest = np.zeros(len(partition.levels))
        np.maximum.at(largest, partition.codes, misfit + 1e-9)
        present = np.count_nonzero(largest)
        left_out = np.sort(np.argsort(-largest, kind="stable")[: min(present, most)])
        if present > most:
            results.note(
                f"Influence is given for the {most} of {partition.name} with the largest residuals."
            )
        parts.append(_influence(fitted, partition, left_out, one_individual=not groupings))
    table = results.tables["influence"] = pd.concat(parts, ignore_index=True)
    results.figures["influence"] = lambda figure: draw_influence(figure, table)
    # With a handful of groups every one moves something by a standard error, so it must stand out too.
    shifts = table.largest_shift.abs()
    strong = table[~(shifts < np.fmax(1, 2.5 * shifts.groupby(table.group).transform("median")))]
    if len(strong):
        which = listing((f"{row.group} {row.level}" for row in strong.itertuples()), 6)
        message = f"Leaving out {which} moves a coefficient by over one standard error."
        results.warn("influential", message)


def _influence(
    fitted: Fitted, units: Partition, left_out: Array, one_individual: bool
) -> pd.DataFrame:
    fit = fitted.fit
    refitter = replace(Refitter.of(fit.model, fitted.maximised.maximum), tolerance=1e-5)
    task = partial(refitter.without_each, units.codes, one_individual=one_individual)
    batches = [left_out[some] for some in slices(len(left_out), BATCH_ROWS // fit.model.rows)]
    runs = run_each(task, batches, fitted.job.jobs, refitter.likelihood.compiled)
    doing = f"Leaving out each {units.name}"
    thetas = list(with_progress(runs, fitted.job.progress, doing, len(left_out), len))
    names, contrasts = coefficient_rows(fitted)
    change, fixed = np.concatenate(thetas) - fit.theta, slice(fit.model.coefficients)
    precision = np.linalg.pinv(fit.covariance[fixed, fixed], 1e-10)
    cook = np.vecdot(change[:, fixed] @ precision, change[:, fixed]) / fixed.stop
    shifts = change @ contrasts.T / np.sqrt(np.vecdot(contrasts @ fit.covariance, contrasts))
    largest = np.argmax(np.nan_to_num(np.abs(shifts)), axis=1)
    parameters = np.where(np.isnan(cook), np.array(None), np.array(names, object)[largest])
    columns = {"group": units.name, "level": [units.levels[code] for code in left_out]}
    columns |= {"cook_distance": cook, "parameter": parameters}
    return pd.DataFrame(columns | {"largest_shift": shifts[np.arange(len(cook)), largest]})


def add_sensitivity(fitted: Fitted, seed: np.random.SeedSequence, results: Results) -> None:
    job, fit, settings = fitted.job, fitted.fit, fitted.job.spec.diagnose
    names, contrasts = coefficient_rows(fitted)
    if settings.sensitivity == "none" or not names:
        return
    task, what = _change(fitted)
    batch, estimates = min(20, BATCH_ROWS // fit.model.rows), contrasts @ fit.theta
    thetas = finite_refits(job, task, settings.replicates, batch, seed, "Refitting to changed data")
    if failed := settings.replicates - len(thetas):
        finding = f"{failed} of {settings.replicates} resampled or perturbed data sets had no finite estimate"
        harm = "the table, which leaves those out, understates the sensitivity"
        results.warn("failed-refits", f"{finding}, so {harm}.")
    if len(thetas) < 2:
        return
    stretch = task.stretch if isinstance(task, Bootstrap) else 1
    values = estimates + (thetas @ contrasts.T - estimates) * stretch
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975], axis=0)
    columns = {"parameter": names, "estimate": estimates, "median": median}
    columns |= {"sd": values.std(axis=0, ddof=1), "low": low, "high": high}
    columns["same_sign"] = (np.sign(values) == np.sign(estimates)).mean(axis=0)
    results.tables["sensitivity"] = pd.DataFrame(columns | {"failed": failed})
    marks = [Interval("", *mark, "") for mark in zip(names, estimates, low, high, strict=True)]
    axis = "Estimate, and the middle 95% of the refits"
    results.figures["sensitivity"] = lambda figure: draw_intervals(figure, marks, axis, log=False)
    results.note(
        f"Sensitivity is from {settings.replicates} refits, {what}. Its ranges are not confidence intervals."
    )


def _change(fitted: Fitted) -> tuple[Bootstrap | Perturbation, str]:
    job, settings = fitted.job, fitted.job.spec.diagnose
    refitter = Refitter.for_simulation(fitted.fit.model, fitted.maximised.maximum)
    if settings.sensitivity == "perturb":
        words = f"with each time off by about {100 * settings.noise:g}%"
        return Perturbation(refitter, settings.noise), words
    rows, names = fitted.fit.prepared.rows, treatments(job.dataset, fitted.formulas)
    if not (groupings := _groupings(fitted)):
        words = "resampling individuals within treatments"
        return Bootstrap(refitter, cross(job.dataset, names)[0][rows], None), words
    top = min(groupings, key=lambda partition: len(partition.levels))
    words = f"resampling whole groups by {top.name}"
    return cluster_bootstrap(job, names, fitted.maximised, top.codes), words

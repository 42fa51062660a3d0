"""A marginal model's clusters: their order, their bootstrap and their working correlations."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, count_combinations, cross_codes
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import cluster_factor, cross, position_factor, treatments
from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError, quoted
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.resampling import Bootstrap, Refitter
from survmix_cli.numerics.replicates import Task, replicate

MOST_POSITIONS = 20  # of an unstructured correlation
BATCH = 10


def check_order(job: Job) -> None:
    clusters = cluster_factor(job)
    positions = position_factor(job)
    method = job.spec.method
    if not (clusters and positions and method):
        return
    cells = cross_codes([clusters.codes, positions.codes], len(clusters.codes))[0]
    for row in np.flatnonzero(np.bincount(cells, job.dataset.weights)[cells] > 1)[:1]:
        raise job.loaded.source.error(
            ("method", "order"),
            f"cluster {quoted(clusters.levels[clusters.codes[row]])} has several individuals at {method.order} = "
            f"{positions.levels[positions.codes[row]]} (see {job.dataset.sheet.place(job.dataset.rows[row])}). "
            f"Give each a place of its own, or use `correlation: exchangeable`.",
        )
    count = len(positions.levels)
    if method.correlation == "unstructured" and count > min(
        MOST_POSITIONS, len(clusters.levels) - 1
    ):
        raise job.loaded.source.error(
            ("method", "order"),
            f"{count} places make {count * (count - 1) // 2} correlations. `unstructured` takes at most "
            f"{MOST_POSITIONS} places, and fewer than there are clusters. Use `ar1`.",
        )


def cluster_bootstrap(job: Job, names: list[str], fit: Fit, clusters: Array) -> Bootstrap:
    """Whole clusters are drawn within those of these treatments that were given to whole clusters."""
    rows, present = fit.prepared.rows, len(np.unique(clusters))
    whole = [
        n
        for n in names
        if count_combinations(clusters, cross(job.dataset, [n])[0][rows]) == present
    ]
    strata = cross(job.dataset, whole)[0][rows]
    if present < 2 * len(np.unique(strata)):  # a cell's only cluster would be drawn every time
        strata = 0 * strata
    return Bootstrap(Refitter.of(fit.model, fit.maximum), strata, clusters)


def finite_refits(
    job: Job, task: Task[Array], total: int, batch: int, seed: np.random.SeedSequence, doing: str
) -> Array:
    """θ from each changed data set that has an estimate."""
    thetas: list[Array] = []
    for part in replicate(task, total, batch, seed, job.jobs):
        thetas += list(part)
        job.progress(doing, len(thetas), total)
    return np.array([theta for theta in thetas if np.isfinite(theta).all()])


def with_bootstrap(job: Job, designs: dict[str, Design], fit: Fit) -> Fit:
    total = job.spec.method and job.spec.method.bootstrap
    assert total and fit.robust
    names = treatments(job.dataset, {name: design.terms for name, design in designs.items()})
    task = cluster_bootstrap(job, names, fit, fit.model.labels["cluster"])
    seed = np.random.SeedSequence(job.spec.seed)
    found = finite_refits(job, task, total, BATCH, seed, "Resampling clusters")
    if len(found) < 0.8 * total:
        raise EstimationError(
            f"{total - len(found)} of {total} resampled data sets had no finite estimate, so the bootstrap "
            f"gives no errors to trust. Use `correction: jackknife` in its place."
        )
    spread = (found - found.mean(axis=0)) * task.stretch / np.sqrt(len(found) - 1)
    return replace(fit, robust=replace(fit.robust, spread=spread, failed=total - len(found)))


def working_correlations(job: Job, fit: Fit) -> pd.DataFrame:
    assert fit.robust and job.spec.cluster
    positions, rows = position_factor(job), []
    pairs: list[str | None] = [None]
    if positions and fit.method.correlation == "unstructured":
        pairs = list(map(", ".join, combinations(positions.levels, 2)))
    for name, values in zip(job.spec.predictors, fit.robust.correlations, strict=False):
        rows += [
            (
                job.spec.cluster.text,
                name,
                "working_correlation",
                pair,
                value,
                np.nan,
                np.nan,
                np.nan,
            )
            for pair, value in zip(pairs, values, strict=False)
        ]
    columns = [
        "group",
        "effect",
        "parameter",
        "pair",
        "estimate",
        "std_error",
        "conf_low",
        "conf_high",
    ]
    return pd.DataFrame(rows, columns=columns)

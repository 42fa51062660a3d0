"""Refits to resampled data, for the errors of a marginal model and for `diagnose`."""

import numpy as np

from survmix_cli.arrays import Array, count_combinations
from survmix_cli.assembly.columns import cross
from survmix_cli.assembly.job import Job
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.fitting.resampling import Bootstrap, Perturbation, Refitter
from survmix_cli.numerics.replicates import replicate


def cluster_bootstrap(job: Job, names: list[str], fit: MaximumFit, clusters: Array) -> Bootstrap:
    """A bootstrap of whole clusters, stratified by those of these treatments that were given to whole clusters."""
    rows, present = fit.prepared.rows, len(np.unique(clusters))
    cells = {name: cross(job.dataset, [name])[0][rows] for name in names}
    whole = [name for name in names if count_combinations(clusters, cells[name]) == present]
    strata = cross(job.dataset, whole)[0][rows]
    if present < 2 * len(np.unique(strata)):  # a cell's only cluster would be drawn every time
        strata = 0 * strata
    return Bootstrap(Refitter.for_simulation(fit.model, fit.maximum), strata, clusters)


def finite_refits(
    job: Job,
    task: Bootstrap | Perturbation,
    total: int,
    batch: int,
    seed: np.random.SeedSequence,
    doing: str,
) -> Array:
    """θ from each changed data set that has an estimate."""
    thetas: list[Array] = []
    for part in replicate(task, total, batch, seed, job.jobs, task.refitter.likelihood.compiled):
        thetas += list(part)
        job.progress(doing, len(thetas), total)
    return np.array([theta for theta in thetas if np.isfinite(theta).all()])

"""Simulate and fit replicates, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.settle import mended
from survmix_cli.commands.study.batches import Piece
from survmix_cli.commands.study.checks import with_checks
from survmix_cli.errors import EstimationError, InputError
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.experiments.design import with_covariates
from survmix_cli.experiments.parameters import Findings, findings
from survmix_cli.experiments.truth import Truth

Replicate = dict[str, Findings | str]
"""Each model's findings from one simulated data set, or the reason why it has none."""


def run_batch(batch: list[Piece]) -> list[list[Replicate]]:
    truth = batch[0].plan.truth()
    return [list(_replicates(piece, truth)) for piece in batch]


def _replicates(piece: Piece, truth: Truth) -> Iterator[Replicate]:
    checks = piece.plan.scenario.study.checks
    models = {name: truth.job_of(model) for name, model in piece.plan.scenario.models.items()}
    for number in piece.replicates:
        covariates, outcome = truth.draw(rng := piece.plan.generator(number))
        seed, fits = int(rng.integers(2**62)), {}
        for name, job in models.items():
            dataset = replace(with_covariates(job.dataset, covariates), outcome=outcome)
            job = replace(job.with_spec(seed=seed), dataset=dataset, estimates_only=not checks)
            fits[name] = _fit(job, checks)
        yield fits


def _fit(job: Job, checks: tuple[str, ...]) -> Findings | str:
    try:
        fitted = fit_spec(mended(job)[0])
        return with_checks(findings(fitted), fitted, checks, np.random.SeedSequence(job.spec.seed))
    except (EstimationError, InputError) as error:
        return str(error)

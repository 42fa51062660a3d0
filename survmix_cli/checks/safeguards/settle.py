"""The safe defaults, applied to a job before any command runs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from survmix_cli.assembly.designs import make_designs, spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards import controls, inspections, terms, units
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.unused_columns import unnamed_blocks, unused_grouping
from survmix_cli.errors import EstimationError, InputError, Problem
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.spec.schema import EACH_ROW

USUAL = {"lifetime": "weibull", "trials": "binomial"}  # for a `compare` whose spec names none


def settle(job: Job, command: str) -> Job:
    """The job as it will be run. Raises InputError with every question that is open."""
    if command == "describe":
        return _answered(job, [*inspections.rising_counts(job), *job.outcome.doubts(command)])
    stated = job.spec.distribution
    job = job.with_spec(distribution=stated or USUAL[job.spec.support])
    make_designs(job, spec_formulas(job))  # a plain fault is named before anything is asked
    controls.refuse_a_fall_from_the_control(job)
    job, doubts = mended(job)
    doubts += _of_the_data(job, command)
    doubts += _of_the_fit(job, command)
    return _answered(job, doubts).with_spec(distribution=stated)


def mended(job: Job) -> tuple[Job, list[Doubt]]:
    """Apply each mend that is always valid, with a doubt wherever the model cannot take one."""
    doubts: list[Doubt] = []
    if not job.spec.assumes("independent"):
        job, doubts = units.with_units(job)
    job, more = job.outcome.with_mends()
    return job, doubts + more


def _answered(job: Job, doubts: list[Doubt]) -> Job:
    if questions := [doubt.question(job) for doubt in doubts if not doubt.is_assumed(job)]:
        raise InputError(*sorted(questions, key=Problem.order))
    return replace(job, cautions=(*job.cautions, *(doubt.warning() for doubt in doubts)))


def _of_the_data(job: Job, command: str) -> Iterator[Doubt]:
    yield from inspections.rising_counts(job)
    if not job.spec.assumes("independent"):
        given, known = units.model_treatments(job), units.groupings(job)
        yield from (doubts := list(unused_grouping(job, given, known)))
        if not doubts and all(u.columns == (EACH_ROW,) for u in known):
            yield from unnamed_blocks(job, given)
    yield from job.outcome.doubts(command)


def _of_the_fit(job: Job, command: str) -> Iterator[Doubt]:
    """Yield the doubts that need a fit. If the model cannot be fitted, the command itself will say why."""
    fit = cache(lambda: fit_spec(job, comparable=True))
    checks = [terms.offsets_without_logs(job, fit), terms.numbers_meant_as_labels(job, fit)]
    if command in ("predict", "report") and not job.spec.assumes("proportional-hazards"):
        checks.append(job.outcome.prediction_doubts(fit))
    for check in checks:
        with suppress(EstimationError, InputError):
            yield from check

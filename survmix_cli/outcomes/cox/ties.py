"""The safe defaults for a Cox model whose events were found at inspections."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.cells import count, crossed
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.inspections import (
    LEAST_TIED_EVENTS,
    as_if_inspected,
    inspection_step,
)
from survmix_cli.checks.safeguards.units import model_treatments
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.outcomes.cox.refusals import overlapping_intervals
from survmix_cli.spec.contradictions import contradictions

# The share of a treatment's survivors that may die at once before a rule shrinks estimates by 2%.
HEAVILY_TIED = {"breslow": 0.05, "efron": 0.25}
MOST_OUT_OF_ORDER = 0.1


def with_grouped_ties(job: Job) -> tuple[Job, list[Doubt]]:
    """Group the ties where they are heavy, since Efron's rule then biases hazard ratios towards 1."""
    spec, times = job.spec, job.dataset.lifetimes
    doubts = list(_uneven_inspections(job))
    rule = spec.ties or "efron"
    if rule == "grouped" or (share := _share_tied(job)) <= HEAVILY_TIED[rule]:
        return job, doubts
    finding = (
        f"In some treatment, a typical event is tied with {share:.0%} of those at risk, so "
        f"{rule.title()}'s rule pulls hazard ratios towards 1."
    )
    written = job.loaded.written | {"ties": "grouped"}
    grouped = replace(job.loaded.with_spec(ties="grouped"), written=written)
    if spec.ties or spec.assumes("exact-times"):
        warning = "heavy-ties", f"{finding} `ties: grouped` does not."
        return replace(job, cautions=(*job.cautions, warning)), doubts
    if any(contradictions(grouped.spec)):
        other = "normal effects in `random`" if spec.random else "`distribution: weibull`"
        mend = f"This model cannot take `ties: grouped`. To avoid that bias, use {other}"
        doubt = Doubt("heavy-ties", ("distribution",), finding, mend, "To accept it", "exact-times")
        return job, [*doubts, doubt]
    if not times.has_intervals:
        step = inspection_step(times.upper[times.event], job.dataset.weights[times.event])
        return job, [*doubts, as_if_inspected(job, step or np.nan, "write `ties: grouped`")]
    said = "Many events share an inspection, so each interval has its own baseline hazard: `ties: grouped`."
    return replace(job, loaded=grouped, mends=(*job.mends, said)), doubts


def _share_tied(job: Job) -> float:
    """The largest share tied in any treatment. One with few events is shrunk towards the overall share."""
    times, weights = job.dataset.lifetimes.at_inspections, job.dataset.weights
    events = times.upper[times.event]
    if not len(events) or len(np.unique(events[:4000])) > 2000:
        return 0.0
    cells = crossed(np.zeros(len(weights), int), *model_treatments(job).values())
    risk = RiskSets(np.log(times.fields()), weights, cells, efron=False)
    others = (risk.step_deaths - 1) / np.maximum(risk.sums(weights) - 1, 1)
    tied = np.bincount(risk.steps.strata, others * risk.step_deaths, count(cells))
    deaths = np.bincount(risk.steps.strata, risk.step_deaths, count(cells))
    overall = tied.sum() / (deaths.sum() + LEAST_TIED_EVENTS / 2)
    return float(((tied + LEAST_TIED_EVENTS * overall) / (deaths + LEAST_TIED_EVENTS)).max())


def _uneven_inspections(job: Job) -> Iterator[Doubt]:
    """Question a count sheet whose units were inspected at different times. A few misses do little harm."""
    dataset = job.dataset
    rows = overlapping_intervals(job) if job.spec.response.counts else np.zeros(0, int)
    share = dataset.weights[rows].sum() / max(dataset.weights @ dataset.lifetimes.event, 1)
    if share > MOST_OUT_OF_ORDER:
        finding = f"The units were not inspected at the same times, so the order of {share:.0%} of the events"
        finding += " is unknown, and a Cox model counts them too late."
        mend = "To take the intervals as they are, write `distribution: weibull`, with `location` for `hazard`"
        keys, otherwise = ("distribution",), "To count each event at the inspection that found it"
        yield Doubt("uneven-inspections", keys, finding, mend, otherwise, "exact-times")

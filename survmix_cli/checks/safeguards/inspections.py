"""Events that were found at inspections, and not timed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.cells import count, crossed
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.units import model_treatments
from survmix_cli.data.numbers import show
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.outcomes.times.cox_checks import overlapping_intervals
from survmix_cli.spec.contradictions import contradictions

LEAST_TIED_EVENTS = 12
TELLING_SHIFT = 0.25  # in standard errors; a 95% interval that is off by so much still covers 94%
# The share of a treatment's survivors that may die at once before a rule shrinks estimates by 2%.
HEAVILY_TIED = {"breslow": 0.05, "efron": 0.25}
MOST_OUT_OF_ORDER = 0.1


def inspection_step(times: Array, weights: Array) -> float | None:
    """If events are heavily tied, the gap between inspections; NaN if they were uneven."""
    if weights.sum() < LEAST_TIED_EVENTS or len(np.unique(times[:4000])) > 2000:
        return None
    distinct = np.unique(times)
    if len(distinct) > weights.sum() / 2 or len(distinct) < 2:
        return None
    gaps = np.diff(distinct)
    step = float(f"{gaps.min():.6g}")
    multiples = gaps / step
    regular = np.allclose(multiples, multiples.round(), atol=1e-3) and np.median(multiples) < 1.6
    # Not tied by weights alone.
    return step if regular else np.nan if len(distinct) <= len(times) / 2 else None


def rising_counts(job: Job) -> Iterator[Doubt]:
    if job.dataset.ledger.counts_only_rise:
        yield Doubt(
            "rising-counts",
            ("response", "counts"),
            "The counts are said to be new, but they keep rising in every unit.",
            "If they are running totals, write `counts: cumulative`",
            "If each is what was new at that inspection",
            "new-counts",
        )


def tied_times(job: Job) -> Iterator[Doubt]:
    """Of a parametric model. Taking an inspection for the time of death makes every life too long."""
    times, weights = job.dataset.lifetimes, job.dataset.weights
    exact = np.flatnonzero(times.exact)
    step = inspection_step(times.upper[exact], weights[exact])
    if step is not None and _shift(job, exact) > TELLING_SHIFT:
        mend = "give the inspections before and after each event as `lower` and `upper`; or write "
        yield _inspected(
            job,
            step,
            mend + "`distribution: cox` and `ties: grouped`, with `hazard` for `location`",
        )


def _shift(job: Job, exact: Array) -> float:
    """How far the middles of the intervals lie from their ends, in a treatment's standard errors."""
    found, weights = job.dataset.lifetimes.upper[exact], job.dataset.weights[exact]
    distinct, place = np.unique(found, return_inverse=True)
    gaps = np.diff(distinct, prepend=max(2 * distinct[0] - distinct[1], 0))
    gaps = np.minimum(gaps, np.median(gaps))[place]
    cells = crossed(0 * exact, *(codes[exact] for codes in model_treatments(job).values()))
    events, logs = np.bincount(cells, weights), np.log(found)
    spread = logs - (np.bincount(cells, weights * logs) / events)[cells]
    shifts = np.bincount(cells, -weights * np.log1p(-gaps / found / 2)) / events
    return float((shifts * np.sqrt(events / np.average(spread**2, weights=weights))).max())


def _inspected(job: Job, step: float, if_uneven: str) -> Doubt:
    times, weights = job.dataset.lifetimes, job.dataset.weights
    events, distinct = weights @ times.exact, len(np.unique(times.upper[times.exact]))
    can_be_stated = not np.isnan(step) and job.spec.response.clock_column
    mend = f"add to `response`: `checked_every: {show(step)}`" if can_be_stated else if_uneven
    return Doubt(
        "tied-times",
        ("response",),
        f"The {events:.0f} events share {distinct} times, as if they were found at inspections.",
        f"If they were, {mend}",
        "If they were timed exactly",
        "exact-times",
    )


def with_grouped_ties(job: Job) -> tuple[Job, list[Doubt]]:
    """Of a Cox model. Efron's rule pulls hazard ratios towards 1 once many die at one time."""
    spec, times = job.spec, job.dataset.lifetimes
    doubts = list(_uneven_inspections(job))
    rule = spec.ties or "efron"
    if rule == "grouped" or (share := _share_tied(job)) <= HEAVILY_TIED[rule]:
        return job, doubts
    finding = (
        f"In some treatment, a typical event is tied with {share:.0%} of those at risk, so "
        f"{rule.title()}'s rule pulls hazard ratios towards 1."
    )
    grouped = replace(
        job.loaded.with_spec(ties="grouped"), written=job.loaded.written | {"ties": "grouped"}
    )
    if spec.ties or spec.assumes("exact-times"):
        warning = "heavy-ties", f"{finding} `ties: grouped` does not."
        return replace(job, cautions=(*job.cautions, warning)), doubts
    if any(contradictions(grouped.spec)):
        other = (
            "`distribution: weibull`"
            if spec.incidence or spec.cluster
            else "normal effects in `random`"
        )
        mend = f"This model cannot take `ties: grouped`. To avoid that pull, use {other}"
        return job, [
            *doubts,
            Doubt("heavy-ties", ("distribution",), finding, mend, "To accept it", "exact-times"),
        ]
    if not times.has_intervals:
        step = inspection_step(times.upper[times.event], job.dataset.weights[times.event])
        return job, [*doubts, _inspected(job, step or np.nan, "write `ties: grouped`")]
    said = "Many events share an inspection, so each interval has its own baseline hazard: `ties: grouped`."
    return replace(job, loaded=grouped, mends=(*job.mends, said)), doubts


def _share_tied(job: Job) -> float:
    """The largest over the treatments. One that has few events is weighed with all of them together."""
    times, weights = job.dataset.lifetimes.at_inspections, job.dataset.weights
    events = times.upper[times.event]
    if not len(events) or len(np.unique(events[:4000])) > 2000:
        return 0.0
    cells = crossed(np.zeros(len(weights), int), *model_treatments(job).values())
    risk = RiskSets(np.log(times.fields()), weights, cells, efron=False)
    others = (risk.step_deaths - 1) / np.maximum(risk.sums(weights) - 1, 1)
    tied, deaths = (
        np.bincount(risk.steps.strata, part, count(cells))
        for part in (others * risk.step_deaths, risk.step_deaths)
    )
    overall = tied.sum() / (deaths.sum() + LEAST_TIED_EVENTS / 2)
    return float(((tied + LEAST_TIED_EVENTS * overall) / (deaths + LEAST_TIED_EVENTS)).max())


def _uneven_inspections(job: Job) -> Iterator[Doubt]:
    """Only a count sheet gets here with them. A few missed inspections do little harm."""
    dataset = job.dataset
    rows = overlapping_intervals(job) if job.spec.response.counts else np.zeros(0, int)
    share = dataset.weights[rows].sum() / max(dataset.weights @ dataset.lifetimes.event, 1)
    if share > MOST_OUT_OF_ORDER:
        yield Doubt(
            "uneven-inspections",
            ("distribution",),
            f"The units were not inspected at the same times, so the order of {share:.0%} of the events is "
            f"unknown, and a Cox model counts them too late.",
            "To take the intervals as they are, write `distribution: weibull`, with `location` for `hazard`",
            "To count each event at the inspection that found it",
            "exact-times",
        )

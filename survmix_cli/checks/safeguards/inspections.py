"""Events that were found at inspections, and not timed."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.cells import crossed
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.units import model_treatments
from survmix_cli.data.numbers import show

LEAST_TIED_EVENTS = 12
HARMLESS_SHIFT = 0.25  # in standard errors; a 95% interval that is off by so much still covers 94%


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
    # Ties that come from weights alone do not count.
    return step if regular else np.nan if len(distinct) <= len(times) / 2 else None


def rising_counts(job: Job) -> Iterator[Doubt]:
    if job.dataset.ledger.counts_only_rise:
        finding = "The counts are said to be new, but they keep rising in every unit."
        mend = "If they are running totals, write `counts: cumulative`"
        otherwise = "If each is what was new at that inspection"
        yield Doubt("rising-counts", ("response", "counts"), finding, mend, otherwise, "new-counts")


def tied_times(job: Job) -> Iterator[Doubt]:
    """Question tied times in a parametric model: taking an inspection for the time of death lengthens lives."""
    times, weights = job.dataset.lifetimes, job.dataset.weights
    exact = np.flatnonzero(times.exact)
    step = inspection_step(times.upper[exact], weights[exact])
    if step is not None and _shift(job, exact) > HARMLESS_SHIFT:
        mend = "give the inspections before and after each event as `lower` and `upper`; or write "
        mend += "`distribution: cox` and `ties: grouped`, with `hazard` for `location`"
        yield as_if_inspected(job, step, mend)


def _shift(job: Job, exact: Array) -> float:
    """How far the middles of the intervals lie from their ends, in a treatment's standard errors."""
    times, weights = job.dataset.lifetimes.upper[exact], job.dataset.weights[exact]
    distinct, place = np.unique(times, return_inverse=True)
    gaps = np.diff(distinct, prepend=max(2 * distinct[0] - distinct[1], 0))
    gaps = np.minimum(gaps, np.median(gaps))[place]
    cells = crossed(0 * exact, *(codes[exact] for codes in model_treatments(job).values()))
    events, logs = np.bincount(cells, weights), np.log(times)
    spread = logs - (np.bincount(cells, weights * logs) / events)[cells]
    shifts = np.bincount(cells, -weights * np.log1p(-gaps / times / 2)) / events
    return float((shifts * np.sqrt(events / np.average(spread**2, weights=weights))).max())


def as_if_inspected(job: Job, step: float, if_uneven: str) -> Doubt:
    times, weights = job.dataset.lifetimes, job.dataset.weights
    events, distinct = weights @ times.exact, len(np.unique(times.upper[times.exact]))
    can_be_stated = not np.isnan(step) and job.spec.response.clock_column
    mend = f"add to `response`: `checked_every: {show(step)}`" if can_be_stated else if_uneven
    finding = (
        f"The {events:.0f} events share {distinct} times, as if they were found at inspections."
    )
    mend, otherwise = f"If they were, {mend}", "If they were timed exactly"
    return Doubt("tied-times", ("response",), finding, mend, otherwise, "exact-times")

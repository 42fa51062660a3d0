"""What a Cox model asks of the data, and why it may have no estimate."""

import numpy as np

from survmix_cli.arrays import Array, count_combinations, totals
from survmix_cli.assembly.columns import baseline_codes, cell_columns, cross, describe_rows
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.data.design import Design
from survmix_cli.data.numbers import show
from survmix_cli.data.terms import term_label
from survmix_cli.errors import EstimationError, listing, quoted
from survmix_cli.estimators.failures import flat_part
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.results import Results

MOST_DEATHS = 20_000_000
MOST_EFFECTS, MOST_EFFECT_STEPS = 2000, 200_000_000  # of normal frailty
LEAST_AT_ONCE = 10


def refuse_unsuited(job: Job, design: Design, random: RandomPart, prepared: Prepared) -> None:
    error, dataset, model = job.loaded.source.error, job.dataset, prepared.whole
    deaths = dataset.weights * dataset.lifetimes.event
    if deaths.sum() > MOST_DEATHS:
        message = f"`cox` takes at most {MOST_DEATHS:,} events. Use a `subset`, or `weibull`."
        raise error(("data",), message)
    if not job.spec.response.counts and (overlap := overlapping_interval(job)):
        mend = "Use a parametric distribution such as `weibull`, which takes the intervals as they are."
        reason = f"a Cox model needs the order of the events, but {overlap}."
        raise error(("response",), f"{reason} {mend}")
    if not model.family.grouped:
        _refuse_instant_kill(job, design, random)
    if model.baselines is not None:
        _refuse_what_strata_absorb(job, design, random, prepared)
    if prepared.tiered and not prepared.model.coefficients and prepared.model.baseline_count > 20:
        raise EstimationError(
            "the terms in `hazard` tell the exact order of the events, so every estimate is infinite. "
            "Use fewer terms, and check that none of them is worked out from the times."
        )


def refuse_too_many_effects(job: Job, random: RandomPart) -> None:
    effects = sum(random.groupings[effect.grouping].levels for effect in random.effects)
    steps = len(np.unique(job.dataset.lifetimes.upper)) if effects else 0
    if effects > MOST_EFFECTS or effects * steps > MOST_EFFECT_STEPS:
        raise job.loaded.source.error(
            ("random",),
            f"there are {effects:,} group effects and {steps:,} event times. Normal frailty takes at most "
            f"{MOST_EFFECTS:,} effects, and {MOST_EFFECT_STEPS:,} effects × times. Write "
            f"`{{group: {random.groups[-1].name}, distribution: gamma}}`, which has no such limit.",
        )


def _refuse_instant_kill(job: Job, design: Design, random: RandomPart) -> None:
    """Refuse a treatment that all dies at once: Efron's and Breslow's rules then shrink every estimate."""
    dataset, times = job.dataset, job.dataset.lifetimes
    at_once = times.upper == times.upper.min()
    if dataset.weights @ at_once < LEAST_AT_ONCE:
        return
    for names in filter(None, cell_columns(job, design)):
        codes, cells = cross(dataset, names)
        sizes, dead = (np.bincount(codes, dataset.weights * rows) for rows in (1, at_once))
        if len(design.columns) > len(cells) or random.effects:
            for cell in np.flatnonzero((dead == sizes) & (sizes >= LEAST_AT_ONCE)):
                raise job.loaded.source.error(
                    ("hazard",),
                    f"all {sizes[cell]:.0f} individuals of {describe_rows(job, [design], codes == cell)} had their "
                    f"event at the first time, {show(times.upper.min())}. A Cox model takes such ties as evidence "
                    f"that nothing else matters, which would shrink every other estimate. Leave them out with "
                    f"`subset`, or write `ties: grouped`.",
                )


def overlapping_intervals(job: Job) -> Array:
    """The events whose intervals hold another's time or end, so that their order is unknown."""
    times = job.dataset.lifetimes
    rows = np.flatnonzero(times.event & times.has_intervals)
    strata = baseline_codes(job)[0]
    ranks = np.unique([times.lower[rows], times.upper[rows]], return_inverse=True)[1].reshape(2, -1)
    lower, upper = ranks + (0 if strata is None else strata[rows] * ranks.size)
    ends = np.unique(upper)
    return rows[np.searchsorted(ends, upper) > np.searchsorted(ends, lower, "right")]


def overlapping_interval(job: Job) -> str | None:
    """Describe the first event whose order is unknown, if there is one."""
    times = job.dataset.lifetimes
    for row in overlapping_intervals(job)[:1]:
        place = job.dataset.sheet.place(job.dataset.rows[row])
        between = " and ".join(show(bound[row]) for bound in (times.lower, times.upper))
        return f"one on {place} fell somewhere between {between}, and others were found within that time"
    return None


def _refuse_what_strata_absorb(
    job: Job, design: Design, random: RandomPart, prepared: Prepared
) -> None:
    model, strata = prepared.whole, listing(job.spec.strata)
    assert model.baselines is not None
    weights = model.weights / model.weights.sum()
    sums = totals((model.designs[0] * weights).T, model.baselines)
    within = np.eye(sums.shape[1]) - (sums.T / np.bincount(model.baselines, weights)) @ sums
    columns = np.flatnonzero(prepared.whole_bases[0].independent)[1:]
    for k in range(len(within)) if np.linalg.eigvalsh(within).min(initial=1) < 1e-9 else ():
        if np.linalg.eigvalsh(within[: k + 1, : k + 1])[0] < 1e-9:
            term = term_label(design.columns[columns[k]].term)
            raise job.loaded.source.error(
                ("strata",),
                f"the baselines by {strata} already take up the effect of {quoted(term)}, so it has no hazard "
                f"ratio. Keep it in one place. If the strata are cages that were given the treatments, move "
                f"them to `random`.",
            )
    for group, grouping in zip(random.groups, random.groupings, strict=True):
        effects = [e for e in random.effects if random.groupings[e.grouping] is grouping]
        alone = count_combinations(model.baselines, grouping.codes) == model.baseline_count
        if alone and any(np.ptp(effect.covariate) == 0 for effect in effects):
            raise job.loaded.source.error(
                group.keys,
                f"every stratum of {strata} lies within one {quoted(group.name)}, so the baselines already "
                f"take up their differences. Remove it from `random` or from `strata`.",
            )


def note_inspections(job: Job, results: Results) -> None:
    if job.dataset.lifetimes.has_intervals and job.spec.ties != "grouped":
        results.note("An event found at an inspection counts from that inspection.")
    if overlap := overlapping_interval(job):
        results.note(f"Events after a missed inspection are counted at the next: {overlap}.")
    codes, cells = baseline_codes(job)
    if codes is not None and not (events := np.bincount(codes, job.dataset.lifetimes.event)).all():
        empty = listing((quoted(", ".join(cells[code])) for code in np.flatnonzero(events == 0)), 6)
        results.note(
            f"Strata without events add nothing to the estimates, and have no intervals: {empty}."
        )


def explain_cox_failure(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    model, solution = failure.prepared.model, failure.solution
    if np.abs(solution.theta[model.coefficients :]).max(initial=0) > 8:
        return (
            "the frailty's spread grows without limit, as it does when the groups have their events one "
            "after another, or have one row each. Try `gamma`, or move the group to `strata`."
        )
    if not solution.levelled or not np.isfinite(solution.hessian).all():
        return "the search for the maximum did not converge. Use fewer terms or random effects."
    return (
        f"the data do not determine {flat_part(job, designs, failure)}: the likelihood is flat, "
        f"or best at infinity. That happens when some rows are never at risk at an event beside others, or "
        f"when groups have one row each. Use fewer terms or random effects."
    )

"""Mistakes that give plausible numbers: each is looked for, and reported with its mend."""

from dataclasses import replace

import numpy as np

from survmix_cli.analyses.cox_checks import warn_of_ties
from survmix_cli.analyses.fitted import Fitted, fit_spec, refit_formulas
from survmix_cli.analyses.grid import codes_or_values
from survmix_cli.arrays import Array, count_combinations
from survmix_cli.data.numbers import show
from survmix_cli.errors import EstimationError, InputError, listing, p_words, quoted
from survmix_cli.estimation.variances import Variances
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT, Random

FEW_VALUES = 10
LEAST_TIED_EVENTS = 12


def check_for_quiet_mistakes(fitted: Fitted, results: Results) -> None:
    _numbers_meant_as_labels(fitted, results)
    _units_taken_as_independent(fitted, results)
    _groups_vary_in_one_part(fitted, results)
    if fitted.job.spec.is_cox:
        warn_of_ties(fitted.job, fitted.fit, results)
    elif fitted.job.spec.is_lifetime:
        _inspections_taken_as_exact(fitted, results)
    elif getattr(fitted.fit.model.family, "link_name", None) == "log":
        _sizes_not_logged(fitted, results)


def _sizes_not_logged(fitted: Fitted, results: Results) -> None:
    for name in (
        c
        for v in fitted.formulas["location"].offsets
        for c in v.columns
        if "log" not in v.label.lower()
    ):
        if np.min(codes_or_values(fitted.job.dataset.columns[name])) > 0:
            message = f"The offset {quoted(name)} is added to the log of the mean. For an area or an effort, write"
            results.warn("raw-offset", f"{message} `offset(log({name}))`.")


def _numbers_meant_as_labels(fitted: Fitted, results: Results) -> None:
    variables = [v for terms in fitted.formulas.values() for v in terms.variables]
    computed = {column for v in variables if v.expression for column in v.columns}
    for name in dict.fromkeys(
        v.label for v in variables if v.columns[0] not in computed and not v.expression
    ):
        column = fitted.job.dataset.columns[name]
        if not isinstance(column, np.ndarray) or len(np.unique(column[:1000])) > FEW_VALUES:
            continue
        values = np.unique(column)
        if 2 < len(values) <= min(FEW_VALUES, len(column) / 2) and (values == values.round()).all():
            results.warn(
                "numeric-factor",
                f"{quoted(name)} has only the values {listing(map(show, values))}, and is fitted as a "
                f"number with one slope. If they are labels, add `factors: [{name}]` under `data`.",
            )


def _units_taken_as_independent(fitted: Fitted, results: Results) -> None:
    job, spec = fitted.job, fitted.job.spec
    if UNIT in spec.strata:
        return
    if not spec.response.counts or spec.cluster or not (unit := job.dataset.factor(UNIT)):
        return
    for effect in (
        effect for effect in fitted.random.effects if effect.predictor == 0 or spec.incidence
    ):
        groups = fitted.random.groupings[effect.grouping]
        pairs = count_combinations(groups.codes, unit.codes)
        if groups.levels == pairs == len(unit.levels) and (effect.covariate == 1).all():
            return  # the model has it, under this name or another
    random = *spec.with_law("normal")["random"], Random.model_validate(UNIT)
    entries = [entry.group.text if not entry.formulas() else "…" for entry in random]
    mend = f"Add to the spec: `random: [{', '.join(entries)}]`"
    if spec.incidence and spec.is_cox:
        mend = f"Add to the spec: `method: {{name: gee, cluster: {UNIT}}}`"
        results.warn(
            "unit-variation", f"Individuals in one unit are treated as independent. {mend}."
        )
        return
    if spec.incidence:
        random = *random[:-1], Random.model_validate({"group": UNIT, "incidence": "1"})
        mend = f"Add to `random`: `{{group: {UNIT}, location: 1, incidence: 1}}`"
    if spec.is_cox and not spec.random:  # much quicker than the normal when units are many
        random = (Random.model_validate({"group": UNIT, "distribution": "gamma"}),)
        mend = f"Add to the spec: `random: [{{group: {UNIT}, distribution: gamma}}]`"
    try:
        larger = fit_spec(job.with_spec(random=random, method=None), fitted.formulas)
    except InputError:
        finding = "The terms of the model tell every unit apart, so that cannot be checked."
        mend = "The tests may hold only for these very units"
    except EstimationError:
        finding = "A model with variation between units could not be fitted to check that."
    else:
        test = Variances(larger.fit).test((len(larger.random.effects) - 1,))
        results.tests.append(("random-effect", UNIT, *test))
        verdict = "differ by more than chance" if test.p_value < 0.05 else "are not shown to differ"
        harm = "the standard errors here are too small" if test.p_value < 0.05 else "they still may"
        finding = f"The units {verdict} ({p_words(test.p_value)}), and {harm}."
    results.warn(
        "unit-variation", f"Individuals in one unit are treated as independent. {finding} {mend}."
    )


def _groups_vary_in_one_part(fitted: Fitted, results: Results) -> None:
    random = fitted.random
    if not (fitted.job.spec.incidence and random.effects):
        return
    name = random.groups[-1].name
    for part, what in (("incidence", "susceptible fraction"), ("location", "timing")):
        if f"{part}:Intercept" not in random.names and fitted.formulas[part].variables:
            results.warn(
                f"{part}-variation",
                f"Here every {quoted(name)} of a treatment has the same {what}, so the tests of `{part}` take "
                f"individuals as independent. Write `{{group: {name}, location: 1, incidence: 1}}`.",
            )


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


def _inspections_taken_as_exact(fitted: Fitted, results: Results) -> None:
    job, times = fitted.job, fitted.job.dataset.lifetimes
    if not job.spec.response.clock_column or job.spec.response.counts:
        return
    exact = np.flatnonzero(times.exact)
    if (step := inspection_step(times.upper[exact], job.dataset.weights[exact])) is None:
        return
    events = int(job.dataset.weights[exact].sum())
    distinct = len(np.unique(times.upper[exact]))
    seen = f"The {events} events share {distinct} times, as if found at inspections, but are fitted as exact."
    if np.isnan(step):
        mend = "If so, give each event's last and next inspection as `lower` and `upper` in `response`."
    else:
        mend = f"{_shift(fitted, step)}If so, add to `response`: `checked_every: {show(step)}`."
    results.warn("tied-times", f"{seen} {mend}")


def _shift(fitted: Fitted, step: float) -> str:
    dataset = fitted.job.dataset
    job = replace(
        fitted.job, dataset=replace(dataset, outcome=dataset.lifetimes.checked_every(step))
    )
    try:
        other = refit_formulas(fitted, fitted.formulas, job).fit
    except EstimationError:
        return ""
    shifts = [np.zeros(1)]
    for k, design in enumerate(fitted.designs.values()):
        each = np.eye(len(design.columns))
        (now, root), (then, _) = fitted.fit.linear(k, each), other.linear(k, each)
        shifts.append(np.abs(then - now) / np.linalg.norm(root, axis=1))
    largest = np.nanmax(np.concatenate(shifts))
    return f"As intervals, they move the estimates by up to {largest:.1f} standard errors. "

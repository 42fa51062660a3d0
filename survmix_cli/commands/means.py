"""`survmix means`: estimated marginal means, and their contrasts."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import treatments
from survmix_cli.assembly.job import Job
from survmix_cli.errors import p_words, quoted, suggestion
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.combinations import Combinations, FamilyTests
from survmix_cli.inference.controls import controls_of, with_the_control_in_each
from survmix_cli.inference.grid import Grid, model_columns
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.tables import stack
from survmix_cli.inference.type_three import hypotheses
from survmix_cli.results import Results
from survmix_cli.stats import multiplicity
from survmix_cli.summaries.fit_summary import fit_and_describe
from survmix_cli.summaries.interval_figure import interval_figure
from survmix_cli.summaries.words import ADJUSTMENTS

MOST_MEANS = 300  # in one family of comparisons


class ContrastFamily(NamedTuple):
    """Contrasts that are adjusted together."""

    names: list[str]
    weights: sparse.csr_array  # (contrasts, means)
    adjust: str


class Tested(NamedTuple):
    columns: dict[str, Any]
    doubt: Array


Known = dict[bytes, Tested]
"""The latest family of differences. Where `by` interacts with nothing, every slice has the same."""


def run(job: Job) -> Results:
    return add_means(*fit_and_describe(job))


def default_factors(fitted: Fitted, predictor: str) -> list[str]:
    spec, terms = fitted.job.spec, fitted.formulas[predictor]
    settings, known = spec.means, treatments(fitted.job.dataset, {predictor: terms})
    factors = [name for name in known if name not in (*settings.by, *spec.strata)]
    names = list(settings.of) or factors or list(settings.at)
    # Where several predictors have means, a factor may act on just one of them.
    several = len(fitted.outcome.mean_predictors) > 1
    elsewhere = set(model_columns(fitted)) - set(terms.columns) if several else set()
    return [name for name in names if name not in elsewhere]


def predictors_with_means(fitted: Fitted) -> list[str]:
    return [name for name in fitted.outcome.mean_predictors if default_factors(fitted, name)]


def add_means(fitted: Fitted, results: Results) -> Results:
    job = fitted.job
    if job.spec.means.dose:
        names = [*job.spec.means.by, *default_factors(fitted, "location")]
        fitted.outcome.add_doses(fitted, names, results)
    if not (predictors := predictors_with_means(fitted)):
        if job.spec.means.dose:
            return results
        message = f"`{job.spec.main}` has no factor to take means of. Add one, or list a column of codes in `factors`."
        message += " For an LC50, write `means: {dose: dose}`." * job.spec.response.out_of_trials
        raise job.loaded.source.error(("means",), message)
    strata = [name for name in job.spec.means.of if name in job.spec.strata]
    if strata and predictors == [job.spec.main]:
        message = f"each {quoted(strata[0])} has its own baseline, so they have no ratio. Use `by`, or `predict`."
        raise job.loaded.source.error(("means", "of"), message)
    scales = (fitted.outcome.scale(fitted, name) for name in predictors)
    by_predictor = [_of_predictor(fitted, scale, results) for scale in scales]
    for name, parts in zip(("means", "contrasts"), zip(*by_predictor, strict=True), strict=True):
        if tables := [table for part in parts for table in part]:
            results.tables[name] = stack(tables)
    if "control" in results.tables:  # shown last
        results.tables["control"] = results.tables.pop("control")
    return results


def _of_predictor(
    fitted: Fitted, scale: Scale, results: Results
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    settings, of = fitted.job.spec.means, default_factors(fitted, scale.predictor)
    by = [name for name in dict.fromkeys([*settings.by, *settings.at]) if name not in of]
    grid = Grid.crossing(fitted, [*by, *of], settings.at, ("means", "of"))
    grid = grid.estimable(results, scale.k)
    slices = pd.factorize(np.array(grid.names(by, "\0"), object))[0]
    grid, slices = with_the_control_in_each(grid, slices, by)
    grids = (grid.take(np.flatnonzero(slices == s)) for s in np.unique(slices))
    known: Known = {}
    parts = [_one_slice(part, scale, of, by, results, known) for part in grids]
    means = pd.concat([table for table, _ in parts], ignore_index=True)
    contrasts = [table for _, tables in parts for table in tables]
    if settings.compare == "control" and not contrasts:
        message = "no mean has a control that is otherwise like it. Name fewer factors here."
        raise fitted.job.loaded.source.error(("means", "of"), message)
    panels = [f"{', '.join(by)} = {name}" if by else "" for name in grid.names(by)]
    log, letters = not scale.k and scale.name == "log", means.letters.fillna("")
    figure = interval_figure(means, grid.names(of), scale.axis, log, panels, letters, of="mean")
    results.figures[f"{scale.predictor}_means" if scale.k else "means"] = figure
    results.note(scale.words)
    grid.explain(results)
    _explain_contrasts(fitted, contrasts, by, results)
    _warn_of_interactions(grid, scale.predictor, of, results)
    for table in (means, *contrasts) if len(fitted.outcome.mean_predictors) > 1 else ():
        table.insert(0, "predictor", scale.predictor, allow_duplicates=True)
    return [means], contrasts


def _one_slice(
    grid: Grid, scale: Scale, of: list[str], by: list[str], results: Results, known: Known
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    fitted, rows = grid.fitted, grid.rows()
    if grid.size > MOST_MEANS and fitted.job.spec.means.compare == "pairwise":
        message = f"{grid.size} means are too many to compare in pairs; the limit is {MOST_MEANS}. Use `by`."
        raise fitted.job.loaded.source.error(("means", "of"), message)
    means = fitted.combinations(scale.k, rows.designs[scale.k], rows.offsets[scale.k])
    tables, letters = [], np.full(grid.size, None)
    shared = {name: grid.settings[name] for name in by}
    one_row = replace(grid, settings=shared).take(np.full(1, -1))
    if standard := _standard(grid, of, results):
        tested = _differences(means, standard, scale, known)
        tables.append(_table(one_row, standard, tested))
        if fitted.job.spec.means.compare == "pairwise":
            letters = _letters(means, tested.doubt, -1 if scale.name == "inverse" else 1)
    if written := _written(grid, of):
        tables.append(_table(one_row, written, _test(means, written, scale)))
    limits = scale.limits(fitted.outcome.mean_limits(means), means.sides)
    on_data_scale = *means.on_scale(scale), *limits
    names = "mean", "mean_std_error", "conf_low", "conf_high"
    columns = means.columns() | dict(zip(names, on_data_scale, strict=True)) | {"letters": letters}
    return grid.table(columns | fitted.outcome.add_to_means(grid, means, of, results)), tables


def _standard(grid: Grid, of: list[str], results: Results) -> ContrastFamily | None:
    settings = grid.fitted.job.spec.means
    names = grid.names(of, " ")
    if settings.compare == "control":
        controls = np.array(controls_of(grid, of, results))
        second = np.flatnonzero((controls >= 0) & (controls != np.arange(grid.size)))
        first = controls[second]
    else:
        first, second = np.triu_indices(grid.size if settings.compare == "pairwise" else 0, 1)
    if not len(first):
        return None
    labels = [
        f"{names[j]} - {names[i]}" for i, j in zip(first.tolist(), second.tolist(), strict=True)
    ]
    each = sparse.eye_array(grid.size, format="csr")
    return ContrastFamily(labels, each[second] - each[first], settings.adjustment)


def _written(grid: Grid, of: list[str]) -> ContrastFamily | None:
    job, names = grid.fitted.job, grid.names(of, " ")
    written = job.spec.means.contrasts
    for name, weights in written.items():
        for level in (level for level in weights if level not in names):
            mend = suggestion(level, names, "means")
            message = f"there is no estimable mean {quoted(level)}. {mend}"
            raise job.loaded.source.error(("means", "contrasts", name), message)
    rows = np.array([[weights.get(level, 0.0) for level in names] for weights in written.values()])
    adjust = "none" if job.spec.means.adjust == "none" else "holm"
    return ContrastFamily(list(written), sparse.csr_array(rows), adjust) if written else None


def _differences(means: Combinations, family: ContrastFamily, scale: Scale, known: Known) -> Tested:
    """Test differences between means, which do not depend on what all the means share."""
    weights, shared = family.weights, np.ptp(means.rows, axis=0) == 0
    parts = np.where(shared, 0, means.rows), weights @ means.offset, weights.indices, weights.data
    if (key := b"".join(part.tobytes() for part in parts)) not in known:
        known.clear()
        known[key] = _test(means, family, scale)
    return known[key]


def _test(means: Combinations, family: ContrastFamily, scale: Scale) -> Tested:
    contrasts = means.contrasts(family.weights)
    tests = contrasts.adjusted_tests(family.adjust, family.weights)
    return Tested(_contrast_columns(contrasts, tests, bool(scale.ratio)), tests.doubt)


def _table(one_row: Grid, family: ContrastFamily, tested: Tested) -> pd.DataFrame:
    return one_row.table({"contrast": family.names} | tested.columns, len(family.names))


def _contrast_columns(
    contrasts: Combinations, tests: FamilyTests, has_ratio: bool
) -> dict[str, Any]:
    columns = contrasts.columns() | {"statistic": contrasts.statistics, "p_value": tests.p_value}
    columns |= {"conf_low": tests.low, "conf_high": tests.high} | contrasts.further_columns()
    middle = np.where(contrasts.sides, np.nan, contrasts.middle)
    ratios = np.exp([middle, tests.low, tests.high]) * (1 if has_ratio else np.nan)
    columns |= dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True))
    return columns | {"adjust": tests.adjust}


def _letters(means: Combinations, p_values: Array, sign: int) -> Array:
    """The compact letter display. An infinite mean gets letters if it could be tested against every finite one."""
    p, pairs = np.ones((len(means.rows),) * 2), np.triu_indices(len(means.rows), 1)
    p[pairs] = p[pairs[::-1]] = p_values
    sides = means.sides
    known = means.testable | ((np.abs(sides) == 1) & ~np.isnan(p[:, means.testable]).any(axis=1))
    values = np.where(means.testable, means.estimate, sides * np.inf)
    shown = np.full(len(p), None)
    shown[known] = multiplicity.letters(sign * values[known], p[np.ix_(known, known)] < 0.05)
    return shown


def _explain_contrasts(
    fitted: Fitted, contrasts: list[pd.DataFrame], by: list[str], results: Results
) -> None:
    if not contrasts:
        return
    used = dict.fromkeys(table.adjust[0] for table in contrasts)
    methods = " and ".join(ADJUSTMENTS[method] for method in used if method != "none")
    tested = any(table.p_value.notna().any() for table in contrasts)
    within = f", within each {' and '.join(by)}" if by else ""
    adjusted = f"adjusted by {methods}{within}" if methods else "not adjusted for their number"
    pairwise = fitted.job.spec.means.compare == "pairwise"
    shared = " Means that share a letter are not shown to differ." * pairwise
    results.note(f"Contrasts' {'p-values and ' * tested}intervals are {adjusted}.{shared}")


def _warn_of_interactions(grid: Grid, predictor: str, of: list[str], results: Results) -> None:
    """Warn of significant interactions. A factor without a term of its own is nested, and hides nothing."""
    fitted, terms = grid.fitted, grid.fitted.formulas[predictor]
    for term in terms.terms:
        columns = {column for variable in term for column in variable.columns}
        hidden = [v for v in term if not set(v.columns) <= set(grid.settings) and terms.find((v,))]
        if not (columns.intersection(of) and hidden):
            continue
        test = next(hypotheses(fitted, predictor, term))
        if not len(test.rows):
            continue
        p_value = fitted.inference.wald_test(test.k, test.rows, test.stratum(fitted))[-1]
        if p_value < 0.05:
            message = f"These means hide an interaction with {quoted(hidden[0].label)} ({p_words(p_value)})."
            results.warn("interaction", f"{message} See it with `by` or `at`.")

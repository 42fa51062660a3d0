"""`survmix means`: estimated marginal means, and their contrasts."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import treatments
from survmix_cli.data.columns import Factor
from survmix_cli.errors import p_words, quoted, suggestion
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import (
    Grid,
    codes_or_values,
    control_level,
    model_columns,
    stack,
)
from survmix_cli.inference.nested import wald_test
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.type_three import hypotheses
from survmix_cli.outcomes.times.cure import incidence_limits
from survmix_cli.outcomes.values.control import against_control
from survmix_cli.outcomes.values.doses import add_doses
from survmix_cli.outcomes.values.expected import expected, has_marginal
from survmix_cli.results import Results
from survmix_cli.sampling.draws import simultaneous_limits, summarise
from survmix_cli.stats import multiplicity
from survmix_cli.summaries.fit_summary import fit_and_describe

MOST_MEANS = 300  # in one family of comparisons
ADJUSTMENTS = {"tukey": "Tukey's method", "dunnett": "Dunnett's method", "holm": "Holm's method"}
ADJUSTMENTS["simultaneous"] = "a joint posterior band"


class ContrastFamily(NamedTuple):
    """Contrasts that are adjusted together."""

    names: list[str]
    weights: Array  # (contrasts, means)
    adjust: str


def run(job: Job) -> Results:
    return add_means(*fit_and_describe(job))


def default_factors(fitted: Fitted, predictor: str) -> list[str]:
    spec, terms = fitted.job.spec, fitted.formulas[predictor]
    settings, known = spec.means, treatments(fitted.job.dataset, {predictor: terms})
    factors = [name for name in known if name not in (*settings.by, *spec.strata)]
    names = list(settings.of) or factors or list(settings.at)
    # In a cure model, a factor may act on just one of the two parts.
    elsewhere = set(model_columns(fitted)) - set(terms.columns) if spec.incidence else set()
    return [name for name in names if name not in elsewhere]


def predictors_with_means(fitted: Fitted) -> list[str]:
    names = [*["incidence"] * bool(fitted.job.spec.incidence), fitted.job.spec.main]
    return [name for name in names if default_factors(fitted, name)]


def add_means(fitted: Fitted, results: Results) -> Results:
    job = fitted.job
    if job.spec.means.dose:
        add_doses(fitted, [*job.spec.means.by, *default_factors(fitted, "location")], results)
    if not (predictors := predictors_with_means(fitted)):
        if job.spec.means.dose:
            return results
        message = f"`{job.spec.main}` has no factor to take means of. Add one, or list a column of codes in `factors`."
        message += " For an LC50, write `means: {dose: dose}`." * (job.spec.support == "trials")
        raise job.loaded.source.error(("means",), message)
    for name in (
        name for name in job.spec.means.of if name in job.spec.strata and not job.spec.incidence
    ):
        message = f"each {quoted(name)} has its own baseline, so they have no ratio. Use `by`, or `predict`."
        raise job.loaded.source.error(("means", "of"), message)
    found = [_of_predictor(fitted, Scale.of(fitted, name), results) for name in predictors]
    for name, parts in zip(("means", "contrasts"), zip(*found, strict=True), strict=True):
        if tables := [table for own in parts for table in own]:
            results.tables[name] = stack(tables)
    if "control" in results.tables:  # shown last
        results.tables["control"] = results.tables.pop("control")
    return results


def _of_predictor(
    fitted: Fitted, scale: Scale, results: Results
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    settings, of = fitted.job.spec.means, default_factors(fitted, scale.predictor)
    by = [name for name in dict.fromkeys([*settings.by, *settings.at]) if name not in of]
    grid = Grid.crossing(fitted, [*by, *of], settings.at, ("means", "of")).estimable(
        results, scale.k
    )
    slices = pd.factorize(np.array(grid.names(by, "\0"), object))[0]
    grid, slices = _with_the_control_in_each(grid, slices, by)
    parts = [
        _one_slice(grid.take(np.flatnonzero(slices == s)), scale, of, by, results)
        for s in np.unique(slices)
    ]
    means = pd.concat([own for own, _ in parts], ignore_index=True)
    contrasts = [table for _, tables in parts for table in tables]
    if settings.compare == "control" and not contrasts:
        message = "no mean has a control that is otherwise like it. Name fewer factors here."
        raise fitted.job.loaded.source.error(("means", "of"), message)
    panels = [f"{', '.join(by)} = {name}" if by else "" for name in grid.names(by)]
    numbers = means[["mean", "conf_low", "conf_high"]].to_numpy()
    notes = means.letters.fillna("")
    marks = [
        Interval(*mark) for mark in zip(panels, grid.names(of), *numbers.T, notes, strict=True)
    ]
    results.figures[f"{scale.predictor}_means" if scale.k else "means"] = lambda figure: (
        draw_intervals(figure, marks, scale.axis, log=not scale.k and scale.name == "log")
    )
    results.note(scale.words)
    grid.explain(results)
    _explain_contrasts(fitted, contrasts, by, results)
    _warn(grid, scale, of, means, results)
    for table in (means, *contrasts) if fitted.job.spec.incidence else ():
        table.insert(0, "predictor", scale.predictor, allow_duplicates=True)
    return [means], contrasts


def _with_the_control_in_each(grid: Grid, slices: Array, by: list[str]) -> tuple[Grid, Array]:
    """A control that has the rate 0 to itself is what every other rate is compared with."""
    control = control_level(grid.fitted)
    if not control or control[0] in by or control[0] not in grid.settings:
        return grid, slices
    tied = _only_the_control_has(grid, control[0])
    is_control = codes_or_values(grid.settings[control[0]]) == control[1]
    if not tied.intersection(by) or not is_control.any():
        return grid, slices
    others = np.array(grid.names([name for name in by if name not in tied], "\0"), object)
    rows, places = list[int](), list[int]()
    for s in np.unique(slices[~is_control]):
        treated = np.flatnonzero(slices == s)
        rows += [*np.flatnonzero(is_control & (others == others[treated[0]])), *treated]
        places += [s] * (len(rows) - len(places))
    return grid.take(np.array(rows)), np.array(places)


def _only_the_control_has(grid: Grid, name: str) -> set[str]:
    """The factors that have a level for the control alone."""
    designs = grid.fitted.designs.values()
    return {
        other for other in grid.settings if any(d.cells.are_linked(name, other) for d in designs)
    } - {name}


def _one_slice(
    grid: Grid, scale: Scale, of: list[str], by: list[str], results: Results
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    fitted, rows = grid.fitted, grid.rows()
    if grid.size > MOST_MEANS and fitted.job.spec.means.compare == "pairwise":
        message = f"{grid.size} means are too many to compare in pairs; the limit is {MOST_MEANS}. Use `by`."
        raise fitted.job.loaded.source.error(("means", "of"), message)
    means = Combinations(fitted, scale.k, rows.designs[scale.k], rows.offsets[scale.k])
    tables, letters = [], np.full(grid.size, None)
    one_row = replace(grid, settings={name: grid.settings[name] for name in by}).take(
        np.full(1, -1)
    )
    for family in filter(None, (_standard(grid, of, results), _written(grid, of))):
        columns = _contrasts(means, family, bool(scale.ratio))
        tables.append(one_row.table(columns, len(family.names)))
        if fitted.job.spec.means.compare == "pairwise" and len(tables) == 1 and grid.size > 1:
            apart = (columns["conf_low"] > 0) | (columns["conf_high"] < 0)
            doubt = columns["p_value"] if means.draws is None else 1.0 - apart
            letters = _letters(means, doubt, -1 if scale.name == "inverse" else 1)
    if scale.predictor == "incidence":
        limits = incidence_limits(means)
    else:
        limits = means.limits(multiplicity.t_critical(means.df))
    low, high = scale.limits(limits, means.sides)
    on_data_scale = {
        "mean": scale.inverse(means.values if scale.closed else means.estimate),
        "mean_std_error": np.abs(scale.slope(means.estimate)) * means.error,
        "conf_low": low,
        "conf_high": high,
    }
    if means.draws is not None:
        on_data_scale["mean"], on_data_scale["mean_std_error"] = summarise(
            scale.inverse(means.draws)
        )[:2]
    columns = means.columns() | on_data_scale | {"letters": letters}
    if not fitted.job.spec.is_lifetime:
        columns |= _for_values(grid, means, scale, of, results)
    return grid.table(columns), tables


def _for_values(
    grid: Grid, means: Combinations, scale: Scale, of: list[str], results: Results
) -> dict[str, Array]:
    """The columns of the marginal means; and on the way, the table against the control."""
    control = control_level(grid.fitted)
    zeros = grid.fitted.formulas.get("zero_inflation")
    if zeros and (also := set(zeros.columns).intersection(of)):
        message = f"{quoted(min(also))} also changes the share of structural zeros, which these means leave out."
        results.warn(
            "location-only",
            f"{message} For overall means, and to compare with a control, use `predict`.",
        )
    elif control and control[0] in of:
        _add_control(grid, means, np.array(_controls(grid, of, results)), scale, results)
    if not has_marginal(grid.fitted, results):
        return {}
    results.note("`marginal` is the mean over all groups and rows.")
    found = expected(grid, marginal=True)
    return {
        "marginal": found["mean"],
        "marginal_low": found["conf_low"],
        "marginal_high": found["conf_high"],
    }


def _add_control(
    grid: Grid, means: Combinations, controls: Array, scale: Scale, results: Results
) -> None:
    if not scale.bounded and (scale.inverse(means.values)[controls] == 0).all():
        return  # nothing is a percentage of zero
    own = against_control(grid, means, controls, scale)
    results.tables["control"] = pd.concat(
        [*filter(len, [results.tables.get("control", ())]), own], ignore_index=True
    )
    abbott = ", and `abbott` the rise as a percentage of what the control leaves" * scale.bounded
    results.note(
        f"`percent_control` is the fall from the control's mean{abbott}. Their limits are not adjusted."
    )


def _standard(grid: Grid, of: list[str], results: Results) -> ContrastFamily | None:
    settings = grid.fitted.job.spec.means
    names = grid.names(of, " ")
    each = np.eye(grid.size)
    if settings.compare == "control":
        controls = _controls(grid, of, results)
        pairs = [(control, i) for i, control in enumerate(controls) if control not in (i, -1)]
    else:
        pairs = list(combinations(range(grid.size), 2)) if settings.compare == "pairwise" else []
    if not pairs:
        return None
    first, second = np.array(pairs).T
    return ContrastFamily(
        [f"{names[j]} - {names[i]}" for i, j in pairs],
        each[second] - each[first],
        settings.adjustment,
    )


def _controls(grid: Grid, of: list[str], results: Results) -> list[int]:
    """For each mean, the control that is otherwise like it; −1 if there is none."""
    control = control_level(grid.fitted)
    name = control[0] if control and control[0] in of else of[0]
    column = grid.settings[name]
    values = codes_or_values(column)
    if not control or control[0] != name:
        control = name, 0 if isinstance(column, Factor) else values.min()
        reference = column.levels[0] if isinstance(column, Factor) else f"{values.min():g}"
        results.note(
            f"No `control` is set for {name}, so its reference level, {reference}, stands in."
        )
    tied = _only_the_control_has(grid, name)
    tied = {
        n
        for n in tied
        if np.ptp(codes_or_values(grid.settings[n])[values == control[1]].tolist() or 0) == 0
    }
    others = grid.names([other for other in of if other not in (name, *tied)], "\0")
    found = {other: row for row, other in enumerate(others) if values[row] == control[1]}
    return [found.get(other, -1) for other in others]


def _written(grid: Grid, of: list[str]) -> ContrastFamily | None:
    job, names = grid.fitted.job, grid.names(of, " ")
    written = job.spec.means.contrasts
    for name, weights in written.items():
        for level in (level for level in weights if level not in names):
            message = (
                f"there is no estimable mean {quoted(level)}. {suggestion(level, names, 'means')}"
            )
            raise job.loaded.source.error(("means", "contrasts", name), message)
    rows = np.array([[weights.get(level, 0.0) for level in names] for weights in written.values()])
    adjust = "none" if job.spec.means.adjust == "none" else "holm"
    return ContrastFamily(list(written), rows, adjust) if written else None


def _contrasts(means: Combinations, family: ContrastFamily, has_ratio: bool) -> dict[str, Any]:
    rows = family.weights @ means.rows
    rows[np.abs(rows) < 1e-12 * np.abs(means.rows).max(axis=0)] = 0
    own = Combinations(means.fitted, means.k, rows, family.weights @ means.offset)
    statistic = own.statistics
    p_value, critical = np.full((2, len(rows)), np.nan)
    if own.testable.any() and own.draws is None:
        members = np.r_[np.flatnonzero(own.testable), own.infinite]
        count = int(np.count_nonzero(family.weights[members].any(axis=0)))
        unit = (own.root / own.error[:, None])[own.testable]
        p_value[own.testable], critical[own.testable] = _adjust(
            family.adjust,
            own.t_values[own.testable],
            own.df[own.testable],
            count,
            unit,
            len(own.infinite),
        )
    bonferroni = 1 if family.adjust == "none" else len(rows)
    if len(own.infinite):
        p_value[own.infinite] = np.minimum(bonferroni * own.infinite_p_values(), 1)
    low, high = own.limits(critical, 0.05 / bonferroni)
    if own.draws is not None and bonferroni > 1:
        low, high = simultaneous_limits(own.draws)
    tests = {"statistic": statistic, "p_value": p_value, "conf_low": low, "conf_high": high}
    if own.draws is not None:
        tests["probability_positive"] = (own.draws > 0).mean(axis=1)
        family = family._replace(adjust="simultaneous" if bonferroni > 1 else "none")
    ratios = dict(
        zip(
            ("ratio", "ratio_low", "ratio_high"),
            np.exp([np.where(own.sides, np.nan, own.middle), low, high])
            * (1 if has_ratio else np.nan),
            strict=True,
        )
    )
    return {"contrast": family.names} | own.columns() | tests | ratios | {"adjust": family.adjust}


def _adjust(
    method: str, statistics: Array, df: Array, means: int, unit_roots: Array, infinite: int
) -> multiplicity.Adjusted:
    """Infinite contrasts are tested apart, but still count among the family."""
    count = len(statistics)
    if method == "none" or count + infinite == 1:
        return multiplicity.unadjusted(statistics, df)
    if method == "tukey":
        return multiplicity.tukey(statistics, df, means)
    if method == "dunnett":
        correlation = np.pad(unit_roots @ unit_roots.T, (0, infinite), constant_values=0.5)
        np.fill_diagonal(correlation, 1)
        return multiplicity.dunnett(statistics, df, correlation)
    padded = multiplicity.holm(np.pad(statistics, (0, infinite)), np.pad(df, (0, infinite), "edge"))
    return multiplicity.Adjusted(*(part[:count] for part in padded))


def _letters(means: Combinations, p_values: Array, sign: int) -> Array:
    """An infinite mean gets letters too, if it could be tested against every finite one."""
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
    within = f", within each {' and '.join(by)}" if by else ""
    adjusted = f"adjusted by {methods}{within}" if methods else "not adjusted for their number"
    shared = " Means that share a letter are not shown to differ." * (
        fitted.job.spec.means.compare == "pairwise"
    )
    results.note(
        f"Contrasts' {'p-values and ' * (not fitted.fit.draws)}intervals are {adjusted}.{shared}"
    )


def _warn(grid: Grid, scale: Scale, of: list[str], means: pd.DataFrame, results: Results) -> None:
    fitted = grid.fitted
    if scale.predictor == "location" and fitted.job.spec.is_lifetime:
        if (means["mean"] > fitted.job.dataset.lifetimes.last_seen.max()).any():
            message = (
                "Some means lie beyond the end of follow-up, and rest on the distribution alone."
            )
            results.warn("extrapolated", message)
        spreads = (terms for name, terms in fitted.formulas.items() if name in ("scale", "shape"))
        if reshaped := {column for terms in spreads for column in terms.columns}.intersection(of):
            message = (
                f"{quoted(min(reshaped))} also changes the spread, which these means do not show."
            )
            results.warn("location-only", message)
    _warn_of_interactions(grid, scale.predictor, of, results)


def _warn_of_interactions(grid: Grid, predictor: str, of: list[str], results: Results) -> None:
    """Only of those that the data show. A factor without a term of its own is nested, and hides nothing."""
    fitted, terms = grid.fitted, grid.fitted.formulas[predictor]
    for term in terms.terms:
        columns = {column for variable in term for column in variable.columns}
        hidden = [v for v in term if not set(v.columns) <= set(grid.settings) and terms.find((v,))]
        if not (columns.intersection(of) and hidden):
            continue
        test = next(hypotheses(fitted, predictor, term))
        if (
            len(test.rows)
            and (p_value := wald_test(fitted, test.k, test.rows, test.stratum(fitted))[-1]) < 0.05
        ):
            message = f"These means hide an interaction with {quoted(hidden[0].label)} ({p_words(p_value)})."
            results.warn("interaction", f"{message} See it with `by` or `at`.")

"""`survmix means`: estimated marginal means of the location, and their contrasts."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.analyses.assembly import treatments
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.analyses.grid import (
    Grid,
    codes_or_values,
    control_level,
    infinite_sides,
    strata_of,
)
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.tables import fit_and_describe, time_axis
from survmix_cli.arrays import Array
from survmix_cli.data.columns import Factor
from survmix_cli.errors import quoted, suggestion
from survmix_cli.estimation import multiplicity
from survmix_cli.estimation.design_df import Stratum
from survmix_cli.estimation.infinite import one_sided_intervals, ratios_against
from survmix_cli.families.lifetime import Lifetime
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.results import Results

MOST_MEANS = 300  # in one family of comparisons
MOST_ONE_SIDED = 40
ADJUSTMENTS = {"tukey": "Tukey's method", "dunnett": "Dunnett's method", "holm": "Holm's method"}


class Combinations:
    """Linear combinations of the location's coefficients. An infinite one is NaN."""

    def __init__(self, fitted: Fitted, rows: Array, offset: Array) -> None:
        self.fitted, self.rows, self.offset = fitted, rows, offset
        estimate, self.root = fitted.fit.linear(0, rows)
        self.estimate, self.error = estimate + offset, np.linalg.norm(self.root, axis=1)
        self.strata: list[Stratum] = strata_of(fitted, [rows])
        self.df, inflation = np.reshape([(s.df, s.inflation) for s in self.strata], (-1, 2)).T
        self.adjusted = self.error * np.sqrt(inflation)
        self.testable = (self.error > 0) & (self.df >= 1)

    def columns(self) -> dict[str, Array]:
        designed = self.testable & np.isfinite(self.df)
        adjusted, df = np.where(designed, [self.adjusted, self.df], np.nan)
        return {
            "estimate": self.estimate,
            "std_error": self.error,
            "adjusted_std_error": adjusted,
            "df": df,
        }

    @cached_property
    def infinite(self) -> Array:
        """Those that are profiled, having no standard error."""
        rows = np.flatnonzero(
            (np.abs(infinite_sides(self.fitted, self.rows)) == 1) & (self.df >= 1)
        )
        return rows if len(rows) <= MOST_ONE_SIDED and not self.fitted.fit.robust else rows[:0]

    def limits(self, critical: Array, alpha: float = 0.05) -> Array:
        limits, rows = self.estimate + np.outer([-1, 1], critical * self.adjusted), self.infinite
        if len(rows):
            ratios = [self.strata[row].critical_ratio(alpha) for row in rows]
            limits[:, rows] = (
                one_sided_intervals(self.fitted.fit, self.rows[rows], ratios).T + self.offset[rows]
            )
        return limits

    def infinite_p_values(self) -> Array:
        ratios = ratios_against(
            self.fitted.fit, self.rows[self.infinite], -self.offset[self.infinite]
        )
        return np.array(
            [
                self.strata[row].p_value(ratio, 1)
                for row, ratio in zip(self.infinite, ratios, strict=True)
            ]
        )


class Family(NamedTuple):
    """Contrasts that are adjusted together."""

    names: list[str]
    weights: Array  # (contrasts, means)
    adjust: str


def run(job: Job) -> Results:
    return add_means(*fit_and_describe(job))


def default_factors(fitted: Fitted) -> list[str]:
    settings, main = fitted.job.spec.means, fitted.job.spec.main
    known = treatments(fitted.job.dataset, {main: fitted.formulas[main]})
    return (
        list(settings.of)
        or [name for name in known if name not in (*settings.by, *fitted.job.spec.strata)]
        or list(settings.at)
    )


def add_means(fitted: Fitted, results: Results) -> Results:
    job, settings, of = fitted.job, fitted.job.spec.means, default_factors(fitted)
    if not of:
        message = f"`{job.spec.main}` has no factor to take means of. Add one, or write `means: {{of: [dose]}}`."
        raise job.loaded.source.error(("means",), message)
    for name in (name for name in of if name in job.spec.strata):
        message = f"each {quoted(name)} has its own baseline, so they have no ratio. Use `by`, or `predict`."
        raise job.loaded.source.error(("means", "of"), message)
    by = [name for name in dict.fromkeys([*settings.by, *settings.at]) if name not in of]
    grid = Grid.crossing(fitted, [*by, *of], settings.at, ("means", "of")).estimable(
        results, predictors=1
    )
    slices = pd.factorize(np.array(grid.names(by, "\0"), object))[0]
    parts = [
        _one_slice(grid.take(np.flatnonzero(slices == s)), of, by, results)
        for s in range(slices.max() + 1)
    ]
    means = results.tables["means"] = pd.concat([own for own, _ in parts], ignore_index=True)
    if contrasts := [table for _, tables in parts for table in tables]:
        results.tables["contrasts"] = pd.concat(contrasts, ignore_index=True)
    panels = [f"{', '.join(by)} = {name}" if by else "" for name in grid.names(by)]
    numbers, notes = means[["mean", "conf_low", "conf_high"]].to_numpy(), means.letters.fillna("")
    marks = [
        Interval(*mark) for mark in zip(panels, grid.names(of), *numbers.T, notes, strict=True)
    ]
    axis = (
        "Hazard, relative to the average individual's"
        if job.spec.is_cox
        else f"{time_axis(job)}: {_what_a_mean_is(fitted)}"
    )
    results.figures["means"] = lambda figure: draw_intervals(figure, marks, axis, log=True)
    _explain(grid, of, by, results)
    return results


def _one_slice(
    grid: Grid, of: list[str], by: list[str], results: Results
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    fitted, rows = grid.fitted, grid.rows()
    if grid.size > MOST_MEANS and fitted.job.spec.means.compare == "pairwise":
        message = f"{grid.size} means are too many to compare in pairs; the limit is {MOST_MEANS}. Use `by`."
        raise fitted.job.loaded.source.error(("means", "of"), message)
    means, tables, letters = (
        Combinations(fitted, rows.designs[0], rows.offsets[0]),
        [],
        np.full(grid.size, None),
    )
    one_row = Grid(fitted, {name: grid.settings[name] for name in by}, grid.size, grid.keys).take(
        np.zeros(1, int)
    )
    for family in filter(None, (_standard(grid, of, results), _written(grid, of))):
        columns = _contrasts(means, family)
        tables.append(one_row.table(columns, len(family.names)))
        if fitted.job.spec.means.compare == "pairwise" and len(tables) == 1 and grid.size > 1:
            letters = _letters(means, columns["p_value"])
    low, high = np.exp(means.limits(multiplicity.t_critical(means.df)))
    mean = np.exp(means.estimate)
    on_data_scale = {
        "mean": mean,
        "mean_std_error": mean * means.error,
        "conf_low": low,
        "conf_high": high,
    }
    return grid.table(means.columns() | on_data_scale | {"letters": letters}), tables


def _standard(grid: Grid, of: list[str], results: Results) -> Family | None:
    settings, names, each = grid.fitted.job.spec.means, grid.names(of, " "), np.eye(grid.size)
    if settings.compare == "control":
        controls = _controls(grid, of, results)
        pairs = [(control, i) for i, control in enumerate(controls) if control not in (i, -1)]
    else:
        pairs = list(combinations(range(grid.size), 2)) if settings.compare == "pairwise" else []
    if not pairs:
        return None
    first, second = np.array(pairs).T
    return Family(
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
    others = grid.names([other for other in of if other != name], "\0")
    found = {other: row for row, other in enumerate(others) if values[row] == control[1]}
    return [found.get(other, -1) for other in others]


def _written(grid: Grid, of: list[str]) -> Family | None:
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
    return Family(list(written), rows, adjust) if written else None


def _contrasts(means: Combinations, family: Family) -> dict[str, Any]:
    rows = family.weights @ means.rows
    rows[np.abs(rows) < 1e-12 * np.abs(means.rows).max(axis=0)] = 0
    own = Combinations(means.fitted, rows, family.weights @ means.offset)
    statistic = np.where(own.testable, own.estimate / own.adjusted, np.nan)
    p_value, critical = np.full((2, len(rows)), np.nan)
    if own.testable.any():
        count = int(np.count_nonzero(family.weights[own.testable].any(axis=0)))
        unit = (own.root / own.error[:, None])[own.testable]
        p_value[own.testable], critical[own.testable] = _adjust(
            family.adjust, statistic[own.testable], own.df[own.testable], count, unit
        )
    bonferroni = 1 if family.adjust == "none" else len(rows)
    if len(own.infinite):
        p_value[own.infinite] = np.minimum(bonferroni * own.infinite_p_values(), 1)
    low, high = own.limits(critical, 0.05 / bonferroni)
    tests = {"statistic": statistic, "p_value": p_value, "conf_low": low, "conf_high": high}
    ratios = dict(
        zip(("ratio", "ratio_low", "ratio_high"), np.exp([own.estimate, low, high]), strict=True)
    )
    return {"contrast": family.names} | own.columns() | tests | ratios | {"adjust": family.adjust}


def _adjust(
    method: str, statistics: Array, df: Array, means: int, unit_roots: Array
) -> multiplicity.Adjusted:
    if method == "none" or len(statistics) == 1:
        return multiplicity.unadjusted(statistics, df)
    if method == "tukey":
        return multiplicity.tukey(statistics, df, means)
    if method == "dunnett":
        return multiplicity.dunnett(statistics, df, unit_roots @ unit_roots.T)
    return multiplicity.holm(statistics, df)


def _letters(means: Combinations, p_values: Array) -> Array:
    """An infinite mean gets letters too, if it could be tested against every finite one."""
    p, pairs = np.ones((len(means.rows),) * 2), np.triu_indices(len(means.rows), 1)
    p[pairs] = p[pairs[::-1]] = p_values
    sides = infinite_sides(means.fitted, means.rows)
    known = means.testable | ((np.abs(sides) == 1) & ~np.isnan(p[:, means.testable]).any(axis=1))
    values, shown = np.where(means.testable, means.estimate, sides * np.inf), np.full(len(p), None)
    shown[known] = multiplicity.letters(values[known], p[np.ix_(known, known)] < 0.05)
    return shown


def _what_a_mean_is(fitted: Fitted) -> str:
    family = fitted.fit.model.family
    assert isinstance(family, Lifetime)
    return family.location_is


def _explain(grid: Grid, of: list[str], by: list[str], results: Results) -> None:
    fitted, settings = grid.fitted, grid.fitted.job.spec.means
    typical = " in a typical group" if fitted.random.effects else ""
    if cox := fitted.job.spec.is_cox:
        results.note(
            f"`estimate` is the log hazard{typical}, less the average of all individuals. `mean` is its "
            f"exponential, so a high one means early events. Each contrast's `ratio` is a hazard ratio."
        )
    else:
        results.note(
            f"`estimate` is the location, on the scale of log time. `mean` is its exponential: "
            f"{_what_a_mean_is(fitted)} of the times{typical}, and the limits are its. "
            f"For other quantiles, use `predict`."
        )
    grid.explain(results)
    if "contrasts" in results.tables:
        methods = " and ".join(
            ADJUSTMENTS[m] for m in results.tables["contrasts"].adjust.unique() if m != "none"
        )
        within = f", within each {' and '.join(by)}" if by else ""
        adjusted = f"adjusted by {methods}{within}" if methods else "not adjusted for their number"
        shared = (
            " Means that share a letter are not shown to differ."
            if settings.compare == "pairwise"
            else ""
        )
        results.note(f"Contrasts' p-values and intervals are {adjusted}.{shared}")
    if (
        not cox
        and (results.tables["means"]["mean"] > fitted.job.dataset.lifetimes.last_seen.max()).any()
    ):
        results.warn(
            "extrapolated",
            "Some means lie beyond the end of follow-up, and rest on the distribution alone.",
        )
    location, *others = fitted.designs.values()
    reshaped = {c for design in others for c in design.terms.columns}.intersection(of)
    if reshaped:
        results.warn(
            "location-only",
            f"{quoted(min(reshaped))} also changes the spread, which these means do not show.",
        )
    for term in location.terms.terms:
        columns = {column for variable in term for column in variable.columns}
        if columns.intersection(of) and (hidden := sorted(columns - set(grid.settings))):
            results.warn(
                "interaction",
                f"These means hide an interaction with {quoted(hidden[0])}. See it with `by` or `at`.",
            )

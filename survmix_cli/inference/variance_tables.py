"""The tables of a fit's random part."""

from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import count_combinations
from survmix_cli.assembly.columns import as_factor, treatments
from survmix_cli.errors import quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.shapes import Shapes
from survmix_cli.inference.tables import table
from survmix_cli.inference.variances import Component, Variances
from survmix_cli.results import Results

COLUMNS: tuple[str, ...] = ("group", "effect", "parameter", "estimate", "std_error")
COLUMNS += ("adjusted_estimate", "conf_low", "conf_high")
INSEPARABLE = "the data cannot tell the two effects apart. Try `correlated: false`"
NO_VARIATION = (
    "the groups differ no more than chance would make them. Keep the effect if the design has it; "
    "tests still count the groups"
)


def variance_table(fitted: Fitted, variances: Variances, results: Results) -> pd.DataFrame:
    random, rows = fitted.random, list[tuple[Any, ...]]()
    place = random.reading_order.index
    stated_entries = range(len(fitted.job.spec.random) - len(fitted.job.added))

    def order(component: Component) -> tuple[int, ...]:
        grouping = random.effects[component.effects[0]].grouping
        return grouping, len(component.effects), *sorted(map(place, component.effects))

    for part in sorted(variances.components, key=order):
        group, effect = random.group_of(part.effects[0]).name, random.names_of(*part.effects)
        (parameter, *numbers), *_ = reported = fitted.outcome.reported_component(fitted, part)
        rows += [(group, effect, *row) for row in reported]
        subject = f"{parameter} of {effect} by {quoted(group)}"
        stated = random.group_of(part.effects[0]).keys[1] in stated_entries
        adjusted = not np.isnan(part.adjusted) and part.adjusted != part.estimate
        if part.on_boundary and stated and not adjusted and not np.isnan(part.estimate):
            meaning = INSEPARABLE if parameter == "correlation" else NO_VARIATION
            message = f"The {subject} is {numbers[0]:g}, on the boundary: {meaning}."
            results.warn("boundary", message)
        if numbers[-1] == np.inf:
            message = f"The {subject} has no upper limit: the likelihood levels off as it grows."
            results.warn("profile", message)
        elif np.isnan([part.low, part.high]).any():
            reason = "the profile likelihood could not be followed until it fell far enough."
            message = f"An end of the interval for the {subject} is left empty: {reason}"
            results.warn("profile", message)
    if fitted.fit.restricted is not fitted.fit:
        results.note(
            "Maximum likelihood does not allow for the fixed terms, and so tends to make variances too "
            "small. The adjusted estimate and its interval allow for them, as REML does."
        )
    for name, centre in random.centres.items():
        note = f"The random intercept is that at {name} = {centre:g}, since 0 is far from the data."
        results.note(note)
    if fitted.fit.model.laws:
        normal = variances.as_normal
        shapes = Shapes(fitted.maximised, normal.fit.loglik if normal else np.nan)
        rows += shape_rows(fitted, shapes, results)
    return table(rows, COLUMNS)


def variance_tests(fitted: Fitted, variances: Variances, results: Results) -> list[tuple[Any, ...]]:
    random, rows = fitted.random, []
    for g, group in enumerate(random.groups):
        effects = tuple(d for d in random.reading_order if random.effects[d].grouping == g)
        rows.append(("random-effect", group.name, *variances.test(effects)))
        for d in effects if len(effects) > 1 else ():
            subject = f"{group.name}, {random.names[d]}"
            rows.append(("random-variance", subject, *variances.test((d,))))
    for _, subject, statistic, *_ in rows:
        if np.isnan(statistic):
            message = f"The model without {quoted(subject)} has no maximum, so its test is empty."
            results.warn("no-test", message)
    return rows


def group_effects_table(fitted: Fitted) -> pd.DataFrame:
    random, fit, parts = fitted.random, fitted.fit, []
    for d in random.reading_order:
        group, unit = random.group_of(d), fit.prepared.effect_units[d]
        columns = {"group": group.name, "level": group.levels, "effect": random.names[d]}
        estimate = fit.group_effects.means[d] / unit + 0.0
        error = fit.group_effects.deviations[d] / unit
        parts.append(pd.DataFrame(columns | {"estimate": estimate, "std_error": error}))
    return pd.concat(parts, ignore_index=True)


def note_reused_labels(fitted: Fitted, results: Results) -> None:
    """Note a grouping that may be mislabelled: cages numbered from 1 in every treatment look just like blocks."""
    dataset, random = fitted.job.dataset, fitted.random
    if not fitted.job.spec.assumes("independent"):
        return
    names = treatments(dataset, fitted.formulas)
    factors = {name: as_factor(dataset.columns[name]) for name in names}
    for group, grouping in zip(random.groups, random.groupings, strict=True):
        cells = {name: count_combinations(grouping.codes, f.codes) for name, f in factors.items()}
        shared = [n for n, f in factors.items() if cells[n] == grouping.levels * len(f.levels)]
        finest = grouping.levels == max(other.levels for other in random.groupings)
        if finest and shared and len(shared) == len(factors) and grouping.levels <= 12:
            reason = f"Every {quoted(group.name)} holds every {quoted(shared[0])}, so it is fitted as a block."
            mend = f"If its labels start again in each treatment, write `random: [{':'.join(shared)}:{group.name}]`."
            results.note(f"{reason} {mend}")


def shape_rows(fitted: Fitted, shapes: Shapes, results: Results) -> list[tuple[Any, ...]]:
    """The rows of the table `random` for the shapes of effects that are not normal."""
    random, rows = fitted.random, []
    for parameter, limits in zip(shapes.parameters, shapes.intervals, strict=True):
        d = parameter.effect
        names = random.group_of(d).name, random.names[d], parameter.shape.name
        estimate, error = shapes.estimate(parameter)
        rows.append((*names, estimate, error, np.nan, *limits))
        if shapes.on_bound(parameter) and not np.isnan(estimate):
            value = f"The {names[2]} of {names[1]} by {quoted(names[0])} is {estimate:.3g}"
            reason = f"{value}, the most extreme that this distribution allows."
            results.warn("boundary", f"{reason} Another may suit better: see `compare`.")
    if np.isnan(shapes.intervals).any():
        note = "A shape's interval is left open where the data rule out no value on that side."
        results.note(note)
    results.note(
        "The tests of the variances take the effects to be normal, as they are if there are none."
    )
    test = shapes.statistic, len(shapes.parameters), shapes.p_value
    results.tests.append(("normal-effects", random.groups[0].name, *test))
    if np.isnan(shapes.p_value):
        note = "A mixture's likelihood ratio has no χ² distribution. `diagnose` tests the normal model."
        results.note(note)
    return rows


def variance_profiles(fitted: Fitted) -> list[tuple[str, float, float, float]]:
    """The variances' rows of the table `profiles`."""
    rows = []
    for d, points in enumerate(fitted.inference.variances.profiles()):
        name, reported = fitted.outcome.variance_scale(fitted.random.names[d])
        label = f"{fitted.random.group_of(d).name}:{name}"
        rows += [(label, reported(variance), ratio, np.nan) for variance, ratio in points]
    return rows

"""The tables of a fit's random part."""

from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import count_combinations
from survmix_cli.assembly.random_part import as_factor, treatments
from survmix_cli.checks.effect_distributions import shape_rows
from survmix_cli.errors import quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.effects.frailty import Frailty, PositiveStable, lognormal_tau
from survmix_cli.inference.shapes import Shapes
from survmix_cli.inference.variances import Component, Variances
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import table

COLUMNS = (
    "group",
    "effect",
    "parameter",
    "estimate",
    "std_error",
    "adjusted_estimate",
    "conf_low",
    "conf_high",
)


def variance_table(fitted: Fitted, variances: Variances, results: Results) -> pd.DataFrame:
    random, rows = fitted.random, list[tuple[Any, ...]]()
    place = random.reading_order.index

    def order(component: Component) -> tuple[int, ...]:
        grouping = random.effects[component.effects[0]].grouping
        return grouping, len(component.effects), *sorted(map(place, component.effects))

    for part in sorted(variances.components, key=order):
        group = random.group_of(part.effects[0]).name
        effect = random.names_of(*part.effects)
        parameter = "variance" if len(part.effects) == 1 else "correlation"
        numbers = part.estimate, part.std_error, part.adjusted, part.low, part.high
        if is_stable(fitted):
            parameter, numbers = "index", _as_index(*numbers)
        rows.append((group, effect, parameter, *numbers))
        if len(random.effects) == 1 and (tau := kendall_tau(fitted, part)):
            rows.append((group, effect, "kendall_tau", *tau))
        subject = f"{parameter} of {effect} by {quoted(group)}"
        stated = random.group_of(part.effects[0]).keys[1] in range(
            len(fitted.job.spec.random) - len(fitted.job.added)
        )
        moved = not np.isnan(part.adjusted) and part.adjusted != part.estimate
        if part.on_boundary and stated and not moved and not np.isnan(part.estimate):
            meaning = (
                "the groups differ no more than chance would make them. Keep the effect if the "
                "design has it; tests still count the groups"
                if parameter != "correlation"
                else "the data cannot tell the two effects apart. Try `correlated: false`"
            )
            results.warn(
                "boundary", f"The {subject} is {numbers[0]:g}, on the boundary: {meaning}."
            )
        if part.high == np.inf and not is_stable(fitted):
            results.warn(
                "profile",
                f"The {subject} has no upper limit: the likelihood levels off as it grows.",
            )
        elif np.isnan([part.low, part.high]).any():
            results.warn(
                "profile",
                f"An end of the interval for the {subject} is left empty: the profile likelihood "
                f"could not be followed until it fell far enough.",
            )
    if fitted.fit.restricted is not fitted.fit:
        results.note(
            "With few groups, maximum likelihood makes variances too small. `adjusted_estimate` and its "
            "interval allow for the fixed terms, as REML does."
        )
    for name, centre in random.centres.items():
        results.note(
            f"The random intercept is that at {name} = {centre:g}, since 0 is far from the data."
        )
    if fitted.fit.model.laws:
        normal = variances.as_normal
        rows += shape_rows(
            fitted, Shapes(fitted.fit, normal.fit.loglik if normal else np.nan), results
        )
    return table(rows, COLUMNS)


def is_stable(fitted: Fitted) -> bool:
    return isinstance(fitted.fit.model.fixed_law, PositiveStable)


def _as_index(
    v: float, error: float, adjusted: float, low: float, high: float
) -> tuple[float, float, float, float, float]:
    return 1 / (1 + v), error / (1 + v) ** 2, 1 / (1 + adjusted), 1 / (1 + high), 1 / (1 + low)


def kendall_tau(fitted: Fitted, variance: Component) -> list[float] | None:
    """Between two lifetimes in one group, with its error and interval; for a shared frailty only."""
    model = fitted.fit.model
    if fitted.random.names != ["hazard:Intercept"]:
        return None
    tau = model.fixed_law.kendall_tau if isinstance(model.fixed_law, Frailty) else lognormal_tau
    if np.isnan(estimate := tau(v := variance.estimate)):
        return None
    slope = (tau(1.001 * v) - tau(0.999 * v)) / (0.002 * v) if v else np.nan
    adjusted = np.nan if np.isnan(variance.adjusted) else tau(variance.adjusted)
    return [
        estimate,
        slope * variance.std_error,
        adjusted,
        tau(variance.low),
        tau(min(variance.high, 1e4)),
    ]


def variance_profiles(
    fitted: Fitted, variances: Variances
) -> list[tuple[str, float, float, float]]:
    """Rows for the table of profiles."""
    rows = []
    for d, points in enumerate(variances.profiles()):
        name = f"{fitted.random.group_of(d).name}:{'index' if is_stable(fitted) else fitted.random.names[d]}"
        rows += [(name, 1 / (1 + v) if is_stable(fitted) else v, lr, np.nan) for v, lr in points]
    return rows


def variance_tests(fitted: Fitted, variances: Variances, results: Results) -> list[tuple[Any, ...]]:
    random, rows = fitted.random, []
    for g, group in enumerate(random.groups):
        own = tuple(d for d in random.reading_order if random.effects[d].grouping == g)
        rows.append(("random-effect", group.name, *variances.test(own)))
        for d in own if len(own) > 1 else ():
            rows.append(
                ("random-variance", f"{group.name}, {random.names[d]}", *variances.test((d,)))
            )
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
    """Cages numbered from 1 in every treatment look exactly like blocks. Only the user knows."""
    dataset, random = fitted.job.dataset, fitted.random
    if not fitted.job.spec.assumes("independent"):
        return
    factors = {
        name: as_factor(dataset.columns[name]) for name in treatments(dataset, fitted.formulas)
    }
    for group, grouping in zip(random.groups, random.groupings, strict=True):
        cells = {
            name: count_combinations(grouping.codes, factor.codes)
            for name, factor in factors.items()
        }
        shared = [n for n, f in factors.items() if cells[n] == grouping.levels * len(f.levels)]
        finest = grouping.levels == max(other.levels for other in random.groupings)
        if finest and shared and len(shared) == len(factors) and grouping.levels <= 12:
            results.note(
                f"Every {quoted(group.name)} holds every {quoted(shared[0])}, so it is fitted as a "
                f"block. If its labels start again in each treatment, write "
                f"`random: [{':'.join(shared)}:{group.name}]`."
            )

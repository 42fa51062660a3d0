"""The names of a model's parameters in a study, and what one fit says of each."""

import numpy as np

from survmix_cli.analyses import wald
from survmix_cli.analyses.assembly import RandomPart
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.data.design import Design

Findings = dict[str, list[float]]
"""By parameter: the estimate, its 95% limits, and the p-value against zero."""


def coefficient_names(designs: dict[str, Design]) -> list[str]:
    return [
        f"{name}:{column.name}" for name, design in designs.items() for column in design.columns
    ]


def covariance_names(random: RandomPart) -> dict[str, tuple[int, int]]:
    """Of each variance and correlation, with its two effects."""
    order, names = random.reading_order, {}
    for place, d in enumerate(order):
        names[f"{random.group_of(d).name}:{random.names[d]}"] = d, d
        for e in (
            e for e in order[place + 1 :] if random.effects[e].block == random.effects[d].block
        ):
            names[f"{random.group_of(d).name}:{random.names[d]}, {random.names[e]}"] = d, e
    return names


def findings(fitted: Fitted) -> Findings:
    """The intervals and tests are those that `fit` prints. A term with several columns has just its test."""
    table, fit = wald.coefficients(fitted), fitted.fit
    numbers = table[["estimate", "conf_low", "conf_high", "p_value"]].to_numpy(float).tolist()
    found = {
        f"{p}:{term}": own
        for p, term, own in zip(table.predictor, table.term, numbers, strict=True)
    }
    if not fit.draws:
        tests = wald.anova(fitted)
        for predictor, term, p_value in zip(
            tests.predictor, tests.term, tests.p_value, strict=True
        ):
            found.setdefault(f"{predictor}:{term}", [np.nan, np.nan, np.nan, p_value])
    factor = fit.model.factor(fit.theta) / fit.prepared.effect_units[:, None]
    covariance = factor @ factor.T
    for name, (d, e) in covariance_names(fitted.random).items():
        value = covariance[d, e] / (1 if d == e else np.sqrt(covariance[d, d] * covariance[e, e]))
        found[name] = [value, np.nan, np.nan, np.nan]
    return found

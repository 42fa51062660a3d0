"""The names of a model's parameters in a study, and what one fit says of each."""

from typing import NamedTuple

import numpy as np

from survmix_cli.data.design import Design
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.coefficients import coefficient_columns
from survmix_cli.inference.nested import ratio_test
from survmix_cli.inference.shapes import shape_parameters


class Finding(NamedTuple):
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan  # against zero; 0 or 1 where there is only an interval to judge by


Findings = dict[str, Finding]


def coefficient_names(designs: dict[str, Design]) -> list[str]:
    return [f"{name}:{column.name}" for name in designs for column in designs[name].columns]


def findings(fitted: Fitted) -> Findings:
    """Each parameter's estimate, interval and test, as `fit` prints them. A term of several columns has just a test."""
    columns = coefficient_columns(fitted)
    numbers = np.array([columns[key] for key in ("estimate", "conf_low", "conf_high", "p_value")])
    names = map(":".join, zip(columns["predictor"], columns["term"], strict=True))
    by_name = dict(zip(names, map(Finding._make, numbers.T.tolist()), strict=True))
    for name, (_, low, high, p_value) in by_name.items():
        if np.isnan(p_value) and not np.isnan([low, high]).all():  # infinite, or from a posterior
            by_name[name] = by_name[name]._replace(p_value=0.0 if low > 0 or high < 0 else 1.0)
    for predictor, term, _, df, _, p_value in fitted.inference.term_tests(by_name):
        if np.isnan(p_value) and df and (test := ratio_test(fitted, predictor, term)):
            p_value = test[4]
        by_name[f"{predictor}:{term}"] = Finding(p_value=p_value)
    return by_name | _random_part(fitted)


def _random_part(fitted: Fitted) -> Findings:
    fit, random, by_name = fitted.fit, fitted.random, {}
    for effects, numbers in fitted.inference.components().items():
        by_name[random.label(*effects)] = Finding(*numbers)
    for parameter in shape_parameters(fit):
        value = parameter.reported(fit.theta[parameter.place])
        varies = fit.theta[fit.model.diagonal[parameter.effect]]
        name = f"{random.label(parameter.effect)}:{parameter.shape.name}"
        by_name[name] = Finding(float(value) if varies else np.nan)
    return by_name

"""The likelihood ratio of each parameter, across a few standard errors about its estimate."""

import numpy as np
import pandas as pd

from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.inference.tables import table
from survmix_cli.inference.variance_tables import variance_profiles
from survmix_cli.results import Results
from survmix_cli.stats.profile import linear_end, trace_profiles

MOST_PROFILES = 24
REACH = np.array([-3, -2, -1, 1, 2, 3])  # in standard errors


def profile_table(fitted: Fitted, results: Results) -> pd.DataFrame:
    fit, rows, ends = fitted.maximised, [], []
    names, contrasts = coefficient_rows(fitted)
    if not fitted.estimator.has_likelihood:  # only the variances have a profile
        names, contrasts = [], contrasts[:0]
    if len(names) > MOST_PROFILES:
        results.note(f"Only the last {MOST_PROFILES} coefficients are profiled.")
    for name, contrast in list(zip(names, contrasts, strict=True))[-MOST_PROFILES:]:
        estimate = contrast @ fit.theta
        error = np.sqrt(contrast @ fit.covariance @ contrast)
        rows.append((name, estimate, 0.0, 0.0))
        for z in REACH:
            ends.append((name, estimate, error, linear_end(contrast, fit.theta, fit.covariance, z)))
    points = trace_profiles(fit.maximum, [end for *_, end in ends])
    for (name, estimate, error, _), (value, ratio) in zip(ends, points, strict=True):
        rows.append((name, value, ratio, ((value - estimate) / error) ** 2))
    if fitted.random.effects:
        rows += variance_profiles(fitted)
    profiles = table(rows, ("parameter", "value", "lr", "wald")).dropna(subset="lr")
    order = np.lexsort((profiles.value, pd.factorize(profiles.parameter)[0]))
    return profiles.iloc[order].reset_index(drop=True)

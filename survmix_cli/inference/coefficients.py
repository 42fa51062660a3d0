"""The tables of coefficients and of their exponentials."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.tables import table
from survmix_cli.model.design_df import t_critical
from survmix_cli.stats.multiplicity import unadjusted


def coefficients(fitted: Fitted) -> pd.DataFrame:
    return pd.DataFrame(coefficient_columns(fitted))


def coefficient_columns(fitted: Fitted) -> dict[str, Array]:
    parts = [_coefficients(fitted, k, name) for k, name in enumerate(fitted.designs)]
    if delta := fitted.delta:
        low, high = delta.interval
        row = {"predictor": "transform", "term": "delta", "conf_low": low, "conf_high": high}
        row |= {"estimate": delta.estimate, "std_error": delta.std_error}
        dtypes = {key: column.dtype for key, column in parts[0].items()}
        parts.append({key: np.array([row.get(key, np.nan)], dtypes[key]) for key in dtypes})
    shown = slice(fitted.outcome.absorbed_columns, None)
    return {key: np.concatenate([part[key] for part in parts])[shown] for key in parts[0]}


def _coefficients(fitted: Fitted, k: int, predictor: str) -> dict[str, Array]:
    design, present = fitted.designs[predictor], fitted.fit.prepared.whole_bases[k].independent
    identity = np.eye(len(design.columns))
    combined = fitted.combinations(k, identity)
    infinite = present & np.isnan(combined.estimate) & (combined.df >= 1)
    infinite[: fitted.outcome.absorbed_columns * (not k)] = False
    combined.infinite = np.flatnonzero(infinite & ~np.isnan(combined.sides))
    numbers = combined.estimate, combined.error, combined.adjusted
    estimate, error, adjusted = np.where(present, numbers, np.nan)
    df = np.where(np.isnan(estimate) | (combined.df < 1), np.nan, combined.df)
    low, high = combined.limits(t_critical(df))
    statistic = np.where(present, combined.statistics, np.nan)
    return {
        "predictor": np.full(len(identity), predictor, object),
        "term": np.array([column.name for column in design.columns], object),
        "estimate": estimate,
        "std_error": error,
        "adjusted_std_error": np.where(np.isfinite(df), adjusted, np.nan),
        "statistic": statistic,
        "df": np.where(np.isinf(df), np.nan, df),
        "p_value": unadjusted(combined.t_values, df).p_values,
        "conf_low": low,
        "conf_high": high,
    } | {name: np.where(present, x, np.nan) for name, x in combined.further_columns().items()}


def coefficient_rows(fitted: Fitted) -> tuple[list[str], Array]:
    """The names of the finite coefficients, and each as a combination of θ."""
    fit, names, rows = fitted.fit, [], []
    for k, (predictor, design) in enumerate(fitted.designs.items()):
        finite = np.isfinite(fit.linear(k, np.eye(len(design.columns)))[0])
        finite[: fitted.outcome.absorbed_columns * (not k)] = False
        for j in np.flatnonzero(finite & fit.prepared.whole_bases[k].independent):
            names.append(f"{predictor}:{design.columns[j].name}")
            rows.append(np.zeros(fit.model.size))
            rows[-1][fit.model.spans[k]] = fit.prepared.bases[k].to_natural[j]
    return names, np.reshape(rows, (len(rows), fit.model.size))


def ratio_table(fitted: Fitted, predictor: str, estimates: pd.DataFrame) -> pd.DataFrame:
    """exp(coefficient), with what each one compares."""
    design, k, rows = fitted.designs[predictor], list(fitted.designs).index(predictor), []
    each, known = np.eye(len(design.columns)), estimates[estimates.predictor == predictor]
    ends = known[["conf_low", "conf_high"]].to_numpy(float)
    limits = dict(zip(known.term[::-1], ends[::-1], strict=True))  # the first of a name
    coefficients = fitted.combinations(k, each)
    middles = np.where(np.isnan(coefficients.estimate), np.nan, coefficients.middle)
    # Beside an aliased column, a coefficient is no longer the comparison that its name says.
    estimable = fitted.fit.prepared.whole_bases[k].estimable(each)
    for column, middle, is_estimable in zip(design.columns, middles, estimable, strict=True):
        differences = sum(level is None or reduced for _, level, reduced in column.parts)
        if not (differences and is_estimable):
            continue
        compares = fitted.outcome.ratio_compares(fitted, predictor, column.term)
        if design.terms.protects(column.term):
            compares += ", at the reference of what it interacts with"
        elif differences > 1:
            compares += ", as a ratio of ratios"
        ratio = np.exp([middle, *limits[column.name]])
        if not np.isnan(ratio).all():
            rows.append((column.name, *ratio, compares))
    return table(rows, ("term", "estimate", "conf_low", "conf_high", "compares"))

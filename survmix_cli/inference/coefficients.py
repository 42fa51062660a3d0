"""Coefficients, time ratios and type III tests."""

from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.data.terms import Term, contains, term_label
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fitted import Fitted, refit_formulas
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.nested import likelihood_ratio, wald_test
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.type_three import Hypothesis, hypotheses
from survmix_cli.numerics.basis import null_space
from survmix_cli.stats.multiplicity import t_critical, unadjusted
from survmix_cli.stats.profile import ratios_of_hypotheses
from survmix_cli.summaries.fit_summary import table

COMPARED = {
    "location": "every quantile",
    "hazard": "hazards",
    "incidence": "the odds of being susceptible",
}


def coefficients(fitted: Fitted) -> pd.DataFrame:
    return pd.DataFrame(coefficient_columns(fitted))


def coefficient_columns(fitted: Fitted) -> dict[str, Array]:
    parts = [_coefficients(fitted, k, name) for k, name in enumerate(fitted.designs)]
    if delta := fitted.delta:
        known = {
            "predictor": "transform",
            "term": "delta",
            "estimate": delta.estimate,
            "std_error": delta.std_error,
        }
        known |= dict(zip(("conf_low", "conf_high"), delta.interval, strict=True))
        parts.append(
            {key: np.array([known.get(key, np.nan)], own.dtype) for key, own in parts[0].items()}
        )
    shown = slice(fitted.job.spec.is_cox, None)  # a baseline takes the place of the intercept
    return {key: np.concatenate([part[key] for part in parts])[shown] for key in parts[0]}


def _coefficients(fitted: Fitted, k: int, predictor: str) -> dict[str, Array]:
    design, present = fitted.designs[predictor], fitted.fit.prepared.whole_bases[k].independent
    each = np.eye(len(design.columns))
    own = Combinations(fitted, k, each, np.zeros(len(each)))
    own.infinite = np.flatnonzero(
        present & np.isnan(own.estimate) & (own.df >= 1) & ~np.isnan(own.sides)
    )
    own.infinite = own.infinite[own.infinite >= (predictor == "hazard")]
    estimate, error, adjusted = np.where(present, [own.estimate, own.error, own.adjusted], np.nan)
    df = np.where(np.isnan(estimate) | (own.df < 1), np.nan, own.df)
    low, high = own.limits(t_critical(df))
    statistic = np.where(present, own.statistics, np.nan)
    return {
        "predictor": np.full(len(each), predictor, object),
        "term": np.array([column.name for column in design.columns], object),
        "estimate": estimate,
        "std_error": error,
        "adjusted_std_error": np.where(np.isfinite(df), adjusted, np.nan),
        "statistic": statistic,
        "df": np.where(np.isinf(df), np.nan, df),
        "p_value": unadjusted(own.t_values, df).p_values,
        "conf_low": low,
        "conf_high": high,
    } | (
        {}
        if own.draws is None
        else {"probability_positive": np.where(present, (own.draws > 0).mean(1), np.nan)}
    )


def coefficient_rows(fitted: Fitted) -> tuple[list[str], Array]:
    """The names of the finite coefficients, and each as a combination of θ."""
    fit, names, rows = fitted.fit, [], []
    for k, (predictor, design) in enumerate(fitted.designs.items()):
        finite = np.isfinite(fit.linear(k, np.eye(len(design.columns)))[0])
        finite[:1] &= predictor != "hazard"
        for j in np.flatnonzero(finite & fit.prepared.whole_bases[k].independent):
            names.append(f"{predictor}:{design.columns[j].name}")
            rows.append(np.zeros(fit.model.size))
            rows[-1][fit.model.spans[k]] = fit.prepared.bases[k].to_natural[j]
    return names, np.reshape(rows, (len(rows), fit.model.size))


def ratios(fitted: Fitted, predictor: str, estimates: pd.DataFrame) -> pd.DataFrame:
    """exp(coefficient). A time ratio stretches every quantile only if the spread stays put."""
    family, design, rows = fitted.fit.model.family, fitted.designs[predictor], []
    spreads = (own for name, own in fitted.designs.items() if name in ("scale", "shape"))
    reshaping = {c for own in spreads for c in own.terms.columns if predictor == "location"}
    own = estimates[estimates.predictor == predictor].set_index("term")
    ratios = np.exp(own[["estimate", "conf_low", "conf_high"]].astype(float))
    k, each = list(fitted.designs).index(predictor), np.eye(len(design.columns))
    if fitted.fit.draws:
        ratios["estimate"] = np.exp(Combinations(fitted, k, each, np.zeros(len(each))).middle)
    # Beside an aliased column, a coefficient is no longer the comparison that its name says.
    estimable = fitted.fit.prepared.whole_bases[k].estimable(each)
    for column, meant in zip(design.columns, estimable, strict=True):
        differences = sum(level is None or reduced for _, level, reduced in column.parts)
        if (
            differences
            and meant
            and not np.isnan(ratio := ratios.loc[[column.name]].to_numpy()[0]).all()
        ):
            reshapes = any(c in reshaping for variable in column.term for c in variable.columns)
            compares = (
                COMPARED[predictor]
                if isinstance(family, Lifetime)
                else str(Scale.of(fitted, predictor).ratio)
            )
            if reshapes and isinstance(family, Lifetime):
                compares = family.location_is
            if fitted.job.spec.incidence and predictor != "incidence":
                compares += " of the susceptible"
            if (
                fitted.random.effects
                and compares != "means"
                and (predictor != "location" or not isinstance(family, Lifetime))
            ):
                compares += " within a group"
            if predictor == "hazard" and not fitted.job.spec.assumes("proportional-hazards"):
                compares += ", on average over time"
            if any(contains(term, column.term) for term in design.terms.terms):
                compares += ", at the reference of what it interacts with"
            elif differences > 1:
                compares += ", as a ratio of ratios"
            rows.append((column.name, *ratio, compares))
    return table(rows, ("term", "estimate", "conf_low", "conf_high", "compares"))


def anova(fitted: Fitted) -> pd.DataFrame:
    return table(term_tests(fitted), ("predictor", "term", "statistic", "df", "df_den", "p_value"))


def term_tests(fitted: Fitted, known: Container[str] = ()) -> Iterator[tuple[Any, ...]]:
    """Type III, of every term that is not among the `known`, as in location:dose."""
    wanted = [
        hypothesis
        for predictor, design in fitted.designs.items()
        for term in design.terms.terms
        if term and f"{predictor}:{term_label(term)}" not in known and design.of_term(term).any()
        for hypothesis in hypotheses(fitted, predictor, term)
    ]
    testable = {own.name: own for own in wanted if len(own.rows)}
    ratios = _ratios(fitted, testable) if fitted.tests_by_ratio and testable else {}
    for own in wanted:
        found, ratio = (np.nan, own.df, np.nan, np.nan), ratios.get(own.name, np.nan)
        if not np.isnan(ratio):
            found = fitted.ratio_distribution({own.k: null_space(own.rows)}, own.df).test(ratio)
        elif own.name in testable and not fitted.fit.model.penalised:
            found = wald_test(fitted, own.k, own.rows, own.stratum(fitted))
        yield *own.name, *found


def _ratios(
    fitted: Fitted, hypotheses: dict[tuple[str, str], Hypothesis]
) -> dict[tuple[str, str], float]:
    """A penalty is the whole model's on both sides of a ratio."""
    fit, each = fitted.fit, np.eye(fitted.fit.model.size)
    rows = [own.rows @ each[fit.model.spans[own.k]] for own in hypotheses.values()]
    found = ratios_of_hypotheses(fit.maximum.working, fit.maximum.working_loglik, fit.theta, rows)
    return dict(zip(hypotheses, found.tolist(), strict=True))


def ratio_test(fitted: Fitted, predictor: str, label: str) -> tuple[Any, ...] | None:
    """A row for `tests`, of a term whose Wald test is lost."""
    term = next((t for t in fitted.formulas[predictor].terms if term_label(t) == label), None)
    with suppress(EstimationError):
        if term and (own := fitted.by_likelihood).fit.has_likelihood:
            return _test_by_dropping(own, predictor, term)
    return None


def _test_by_dropping(fitted: Fitted, predictor: str, term: Term) -> tuple[Any, ...] | None:
    """In a cure model, it may have to leave both parts before a treatment without events objects."""
    for names in ([predictor], list(dict.fromkeys([predictor, fitted.job.spec.main]))):
        if any(contains(other, term) for name in names for other in fitted.formulas[name].terms):
            return None
        dropped = {name: fitted.formulas[name].without(term) for name in names}
        test = likelihood_ratio(fitted, refit_formulas(fitted, fitted.formulas | dropped))
        if test.df and not np.isnan(test.lr):
            return (
                "likelihood-ratio",
                f"{' and '.join(names)}, {term_label(term)}",
                test.lr,
                test.df,
                test.p_value,
                test.df_den,
            )
    return None

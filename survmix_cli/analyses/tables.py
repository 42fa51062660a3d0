"""The tables that several commands share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.analyses.cautions import check_for_quiet_mistakes
from survmix_cli.analyses.failures import describe_rows
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.errors import listing, quoted
from survmix_cli.estimation.methods import STABLE
from survmix_cli.results import Results

TEST_COLUMNS = ("test", "subject", "statistic", "df", "p_value")
FEW_GROUPS = 5


def table(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns))


def describe_fit(fitted: Fitted) -> Results:
    """What was read and fitted, with the warnings that hold whatever the command."""
    results = Results({"data": _data(fitted), "summary": _summary(fitted)})
    results.notes.append(f"Method: {_method(fitted)}, because {fitted.why}.")
    _warn_of_data(fitted, results)
    _warn_of_model(fitted, results)
    check_for_quiet_mistakes(fitted, results)
    return results


def _data(fitted: Fitted) -> pd.DataFrame:
    dataset = fitted.job.dataset
    ledger, times, weights = dataset.ledger, dataset.lifetimes, dataset.weights
    exact = times.lower == times.upper
    left = times.event & (times.lower == 0)
    counts = [
        ("rows read", ledger.read, dataset.sheet.file),
        ("rows outside the subset", ledger.outside_subset, None),
        ("rows dropped", ledger.dropped, f"no value for {listing(ledger.missing)}"),
        ("rows that add nothing", ledger.without_information, "weight 0, or censored at the start"),
        *((item, count, None) for item, count in ledger.facts),
        ("individuals", weights.sum(), ledger.time_unit and f"times in {ledger.time_unit}"),
        ("events at exact times", weights @ exact, None),
        ("events in intervals", weights @ (times.event & ~exact & ~left), None),
        ("events before the first look", weights @ left, None),
        ("censored", weights @ ~times.event, None),
    ]
    rows = [(item, int(count), detail) for item, count, detail in counts if count]
    names = (
        v.label for terms in fitted.formulas.values() for v in terms.variables if not v.expression
    )
    for name in dict.fromkeys(names):
        if factor := dataset.factor(name):
            rows.append((f"levels of {name}", len(factor.levels), f"reference: {factor.levels[0]}"))
    rows += [(f"groups by {group.name}", len(group.levels), None) for group in fitted.random.groups]
    return table(rows, ("item", "count", "detail"))


def _summary(fitted: Fitted) -> pd.DataFrame:
    dataset, fit = fitted.job.dataset, fitted.fit
    n = int(dataset.weights.sum())
    row = {
        "distribution": fitted.job.spec.distribution,
        "method": fit.method.name,
        "n": n,
        "dropped": dataset.ledger.dropped,
        "events": int(dataset.weights @ dataset.lifetimes.event),
        "loglik": fit.loglik,
        "df": fit.parameters,
        "aic": 2 * fit.parameters - 2 * fit.loglik,
        "bic": np.log(n) * fit.parameters - 2 * fit.loglik,
        "dispersion": None,
        "points": fit.maximum.points or fit.method.points,
        "converged": fit.maximum.summit.converged,
    }
    return pd.DataFrame([row])


def _method(fitted: Fitted) -> str:
    method, points = fitted.fit.method, fitted.fit.maximum.points
    if method.name == "ml":
        return "maximum likelihood"
    if points is None:
        return "maximum likelihood by the Laplace approximation"
    kind = "adaptive" if method.adaptive else "non-adaptive"
    return f"maximum likelihood by {kind} Gauss–Hermite quadrature with {points} points"


def _warn_of_data(fitted: Fitted, results: Results) -> None:
    ledger = fitted.job.dataset.ledger
    if ledger.dropped:
        where = listing(f"{quoted(name)} in {count}" for name, count in ledger.missing.items())
        rows = "1 row was" if ledger.dropped == 1 else f"{ledger.dropped} rows were"
        results.warn("dropped-rows", f"{rows} dropped for a missing value: {where}.")
    for code, message in ledger.cautions:
        results.warn(code, message)
    for group in fitted.random.groups:
        if len(group.levels) < FEW_GROUPS:
            results.warn(
                "few-groups",
                f"{quoted(group.name)} has only {len(group.levels)} groups, so its variance is "
                f"poorly determined and tends to come out too small.",
            )


def _warn_of_model(fitted: Fitted, results: Results) -> None:
    fit, prepared = fitted.fit, fitted.fit.prepared
    for (name, design), basis in zip(fitted.designs.items(), prepared.whole_bases, strict=True):
        if aliased := [design.columns[j].name for j in np.flatnonzero(~basis.independent)]:
            results.warn(
                "aliased",
                f"In `{name}`, {listing(aliased)} cannot be told from the terms before, and is left "
                f"out: it repeats them, or a combination of levels has no rows. Their estimates then "
                f"include its effect, and are not the comparisons that their names say.",
            )
    if prepared.separation is not None:
        for event, words in ((False, "no events"), (True, "only events before the first look")):
            rows = prepared.separation.rows & (fitted.job.dataset.lifetimes.event == event)
            if rows.any():
                which = describe_rows(fitted.job, [fitted.designs["location"]], rows)
                results.warn(
                    "infinite-estimate",
                    f"There are {words} for {which}, so its location is infinite. Coefficients that "
                    f"depend on it have no estimate, at most a one-sided interval; the rest hold. If it "
                    f"is the reference, put another level first in `factors` to compare the others.",
                )
    if fit.maximum.quadrature_error > (10 if fit.method.points else 3) * STABLE:
        mend = " Remove `points` and `adaptive` to let survmix choose." * bool(fit.method.points)
        results.warn(
            "quadrature",
            f"This quadrature rule is off by about {fit.maximum.quadrature_error:.2g} in the "
            f"log-likelihood.{mend}",
        )

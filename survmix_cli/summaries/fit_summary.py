"""The tables that several commands share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import Formulas, RandomPart, baseline_codes, cluster_factor
from survmix_cli.checks.dispersion import check_dispersion
from survmix_cli.checks.independence import warn_of_independence
from survmix_cli.checks.plateau import check_follow_up
from survmix_cli.data.dataset import Dataset
from survmix_cli.data.responses.lifetimes import on_grid
from survmix_cli.errors import listing, quoted
from survmix_cli.estimators.bayes import overruled_by_priors, prior_words, sampling_table
from survmix_cli.estimators.fitted import Fitted, fit_spec
from survmix_cli.fitting.methods import STABLE, Method
from survmix_cli.likelihoods.gee.glm import information_criterion
from survmix_cli.outcomes.times.cox_checks import note_inspections
from survmix_cli.outcomes.values.response import has_density
from survmix_cli.results import Results
from survmix_cli.stats.r_squared import r_squared
from survmix_cli.summaries.infinite_estimates import warn_of_limits, warn_of_open_sides

FEW_GROUPS, FEW_FOR_SHAPE = 5, 20
AFTER_SELECTION = (
    "The same data chose this model and estimated it, so its p-values are optimistic and its "
    "intervals too narrow. Report the trace of `select` with them."
)
METHOD_WORDS = {
    "ml": "maximum likelihood",
    "reml": "restricted maximum likelihood (REML)",
    "rspl": "restricted pseudo-likelihood (RSPL)",
    "mspl": "maximum pseudo-likelihood (MSPL)",
    "h-likelihood": "Lee and Nelder's h-likelihood, with variances from its adjusted profile",
    "bayes": "Bayesian sampling with the No-U-Turn sampler",
}
TIES_WORDS = {
    "efron": "Efron's rule for ties",
    "breslow": "Breslow's rule for ties",
    "grouped": "Prentice and Gloeckler's baseline hazard for each interval",
}
DF_WORDS = {
    "kenward-roger": "Kenward and Roger's standard errors and degrees of freedom",
    "satterthwaite": "Satterthwaite's degrees of freedom",
    "containment": "containment degrees of freedom",
}


def table(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns))


def fit_and_describe(job: Job) -> tuple[Fitted, Results]:
    job.progress("Fitting", 0, None)
    fitted = fit_spec(job)
    return fitted, describe_fit(fitted)


def describe_fit(fitted: Fitted) -> Results:
    """What was read and fitted, with the warnings that hold whatever the command."""
    data = data_table(fitted.job, fitted.formulas, fitted.random)
    results = Results({"data": data, "summary": pd.DataFrame([summary_row(fitted)])})
    results.note(f"Method: {method_words(fitted)}, because {fitted.why}.")
    warn_of_data(fitted.job, results)
    warn_of_model(fitted, results)
    warn_of_independence(fitted, results)
    if fitted.job.spec.is_cox:
        note_inspections(fitted.job, results)
    if not fitted.job.spec.is_lifetime:
        check_dispersion(fitted, results)
    if draws := fitted.fit.draws:
        results.tables["sampling"] = sampling_table(draws)
        warn_of_open_sides(fitted, results)
        results.note(prior_words(fitted.job, fitted.random))
        results.note(
            "Coefficients, contrasts and variances are posterior means, and what is on the data's scale is a "
            "posterior median. Errors are posterior SDs, and intervals hold the central 95%."
        )
    if fitted.fit.draws and (doubted := overruled_by_priors(fitted.job, fitted.fit)):
        results.warn(
            "prior",
            f"In {listing(doubted)}, the stated prior is over 3 of its SDs from the data, and may decide "
            f"the result. Priors are in the units of the coefficients; remove them to use ones that suit any units.",
        )
    if fitted.delta:
        results.note(
            f"δ is estimated by maximum likelihood as {fitted.delta.estimate:.3g}, and then taken as known."
        )
    if fitted.fit.model.penalised:
        results.note(
            "Tests and intervals use penalised likelihood ratios. An estimate's statistic is the signed root."
        )
    elif fitted.is_profiled(0):
        results.note(
            "The location trades against the scale and shape, so its coefficients, means and contrasts have "
            "profile-likelihood intervals. Their statistic is the signed root of the likelihood ratio."
        )
    if not has_density(fitted.job):
        results.note(
            "There is no log-likelihood: the transformation is infinitely steep at some of the values."
        )
    if fitted.job.spec.incidence:
        check_follow_up(fitted, results)
    return results


def round_times(dataset: Dataset) -> Array:
    """Four or five round times within follow-up; inspections, if the events were found at a few."""
    times = dataset.lifetimes
    end, seen = times.last_seen.max(), np.unique(times.last_seen[:100_000])
    begin = times.entered.min()
    steps = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10((end - begin) / 5))
    step = steps[np.argmax(steps >= (end - begin) / 5.01)]
    wanted = on_grid(step * np.arange(begin // step + 1, int(end / step + 1e-9) + 1), step)
    if times.has_intervals and len(seen) <= 100:
        return np.unique([*seen[np.searchsorted(seen, wanted[wanted <= seen[-1]])], end])
    return wanted


def data_table(job: Job, formulas: Formulas, random: RandomPart) -> pd.DataFrame:
    dataset = job.dataset
    ledger = dataset.ledger
    counts = [
        ("rows read", ledger.read, dataset.sheet.file),
        ("rows outside the subset", ledger.outside_subset, None),
        ("rows dropped", ledger.dropped, f"no value for {listing(ledger.missing)}"),
        (
            "rows that add nothing",
            ledger.without_information,
            "weight 0, or censored at the start"
            if job.spec.is_lifetime
            else "weight 0, or no trials",
        ),
        *((item, count, None) for item, count in ledger.facts),
        *(_lifetime_counts(dataset) if job.spec.is_lifetime else _value_counts(dataset)),
    ]
    rows: list[tuple[str, int | None, str | None]] = [
        (item, int(count), detail) for item, count, detail in counts if count
    ]
    if encoding := dataset.sheet.encoding:
        stated = (
            "as the spec says" if job.spec.data.encoding else "if labels look wrong, set `encoding`"
        )
        rows.append(("encoding", None, f"{encoding}; {stated}"))
    names = (v.label for terms in formulas.values() for v in terms.variables if not v.expression)
    for name in dict.fromkeys([*names, *(job.spec.describe.by or ())]):
        if name in dataset.columns and (factor := dataset.factor(name)):
            others = f"; then {listing(factor.levels[1:])}" * bool(
                encoding or name in dataset.unpooled
            )
            detail = f"reference: {factor.levels[0]}{others}"
            rows.append((f"levels of {name}", len(factor.levels), detail))
    rows += [(f"groups by {group.name}", len(group.levels), None) for group in random.groups]
    if (clusters := cluster_factor(job)) and job.spec.cluster:
        rows.append((f"clusters by {job.spec.cluster.text}", len(clusters.levels), None))
    if job.spec.strata:
        rows.append(("strata", len(baseline_codes(job)[1]), listing(job.spec.strata)))
    return pd.DataFrame(rows, columns=["item", "count", "detail"], dtype=object)


def _lifetime_counts(dataset: Dataset) -> list[tuple[str, Any, str | None]]:
    ledger, times, weights = dataset.ledger, dataset.lifetimes, dataset.weights
    exact, left, seen = times.exact, times.event & (times.lower == 0), times.last_seen
    return [
        (
            "individuals",
            weights.sum(),
            f"times from {seen.min():.6g} to {seen.max():.6g}{ledger.clock}",
        ),
        ("events at exact times", weights @ exact, None),
        ("events in intervals", weights @ (times.event & ~exact & ~left), None),
        ("events before the first look", weights @ left, None),
        ("censored", weights @ ~times.event, ledger.censored_as),
    ]


def _value_counts(dataset: Dataset) -> list[tuple[str, Any, str | None]]:
    values, weights = dataset.values, dataset.weights
    span = f"values from {values.observed.min():.6g} to {values.observed.max():.6g}"
    counts = [("observations", weights.sum(), span), ("zeros", weights @ (values.y == 0), None)]
    if values.trials is not None:
        counts += [
            ("trials", weights @ values.trials, None),
            ("successes", weights @ values.y, None),
        ]
    return [*counts, ("controls", weights @ ~dataset.treated, None)]


def _dispersion(fitted: Fitted) -> float | None:
    """φ, if there is one throughout."""
    if not fitted.job.spec.quasi or len(fitted.designs["scale"].columns) > 1:
        return None
    return float(np.exp(fitted.fit.linear(1, np.ones((1, 1)))[0][0]))


def summary_row(fitted: Fitted) -> dict[str, Any]:
    dataset, fit, timed = fitted.job.dataset, fitted.fit, fitted.job.spec.is_lifetime
    n = int(dataset.weights.sum())
    loglik = fit.reported_loglik if has_density(fitted.job) else np.nan
    return {
        "distribution": fitted.job.spec.distribution,
        "method": fit.method.name,
        "n": n,
        "dropped": dataset.ledger.dropped,
        "events": int(dataset.weights @ dataset.lifetimes.event) if timed else None,
        "loglik": loglik,
        "df": fit.parameters,
        "aic": 2 * fit.parameters - 2 * loglik,
        "bic": np.log(n) * fit.parameters - 2 * loglik,
        "dispersion": _dispersion(fitted),
        "qic": information_criterion(fit.model, fit.theta, fit.covariance)
        if fit.robust and not timed
        else np.nan,
        "r_squared": r_squared(fit)
        if (fitted.random.effects or not timed) and not fit.robust
        else np.nan,
        "points": fit.maximum.points or fit.method.points,
        "converged": fit.maximum.solution.converged,
    }


def method_words(fitted: Fitted) -> str:
    method, points = fitted.fit.method, fitted.fit.maximum.points
    if fitted.job.spec.is_cox:
        return _cox_method_words(fitted)
    if method.name == "gee":
        return f"estimating equations with {_marginal_words(method)}"
    if method.name == "rspl" and fitted.job.spec.quasi and not fitted.random.effects:
        return "quasi-likelihood, with Pearson's dispersion"
    if method.name == "firth":
        return "Firth's penalised likelihood" + ", using the Laplace approximation" * bool(
            fitted.random.effects
        )
    if method.name in METHOD_WORDS:
        return METHOD_WORDS[method.name]
    if points is None:
        return "maximum likelihood, using the Laplace approximation"
    kind = "adaptive" if method.adaptive else "non-adaptive"
    return f"maximum likelihood, using {kind} Gauss–Hermite quadrature with {points} points"


def _marginal_words(method: Method) -> str:
    errors = {"none": "sandwich"}.get(method.correction, method.correction)
    working = {"ar1": "AR-1"}.get(method.correlation, method.correlation)
    return f"an {working} working correlation and cluster {errors} errors"


def _cox_method_words(fitted: Fitted) -> str:
    method, ties = fitted.fit.method, TIES_WORDS[fitted.job.spec.ties or "efron"]
    if method.name == "gee":
        return f"estimating equations with {ties}, {_marginal_words(method)}"
    full = fitted.job.spec.incidence or fitted.job.spec.ties == "grouped"
    kind = "maximum" if full else "marginal" if fitted.job.spec.frailty else "partial"
    if method.name == "firth":
        return f"Firth's penalised {kind.replace('maximum', 'full')} likelihood with {ties}"
    return f"{kind} likelihood with {ties}" + ", using the Laplace approximation" * (
        method.name == "laplace"
    )


def warn_of_data(job: Job, results: Results) -> None:
    ledger = job.dataset.ledger
    if ledger.dropped:
        where = listing(f"{quoted(name)} in {count}" for name, count in ledger.missing.items())
        rows = "1 row was" if ledger.dropped == 1 else f"{ledger.dropped} rows were"
        results.warn("dropped-rows", f"{rows} dropped for a missing value: {where}.")
    for code, message in (*ledger.cautions, *job.cautions):
        results.warn(code, message)
    for mend in job.mends:
        results.note(mend)
    if job.spec.selected:
        results.warn("after-selection", AFTER_SELECTION)


def warn_of_model(fitted: Fitted, results: Results) -> None:
    for group in fitted.random.groups:
        if len(group.levels) < FEW_GROUPS and not fitted.fit.allows_for_fixed_terms:
            results.warn(
                "few-groups",
                f"{quoted(group.name)} has only {len(group.levels)} groups, so its variance is "
                f"poorly determined and tends to come out too small.",
            )
        elif fitted.job.spec.flexible and len(group.levels) < FEW_FOR_SHAPE:
            results.warn(
                "few-groups",
                f"{quoted(group.name)} has only {len(group.levels)} groups, too few to show the shape of a law. "
                f"Tests allow for that, and so have less power than with `normal` effects.",
            )
    fit, prepared = fitted.fit, fitted.fit.prepared
    for (name, design), basis in zip(fitted.designs.items(), prepared.whole_bases, strict=True):
        aliased = [design.columns[j] for j in np.flatnonzero(~basis.independent)]
        linked = (
            {name for link in design.cells.links for name in link.allowed} if aliased else set()
        )
        if any(linked & {v.label for v in column.term} for column in aliased):
            results.note(
                f"In `{name}`, the levels of {listing(sorted(linked))} do not all go together. Tests and means "
                f"use the combinations that exist. Take comparisons from `means`: here a coefficient is not "
                f"always the one that its name says."
            )
        if repeated := [c.name for c in aliased if not linked & {v.label for v in c.term}]:
            results.warn(
                "aliased",
                f"In `{name}`, {listing(repeated)} cannot be told from the terms before, and is left "
                f"out: it repeats them, or a combination of levels has no rows. Their estimates then "
                f"include its effect, and are not the comparisons that their names say.",
            )
    warn_of_limits(fitted, results)
    if fit.robust and fit.robust.failed:
        message = f"{fit.robust.failed} of the bootstrap's data sets had no finite estimate, and are left out."
        results.warn("failed-refits", f"{message} The errors may be too small.")
    if fit.maximum.quadrature_error > (10 if fit.method.points else 3) * STABLE:
        mend = " Remove `points` and `adaptive` to let survmix choose." if fit.method.points else ""
        results.warn(
            "quadrature",
            f"This quadrature rule is off by about {fit.maximum.quadrature_error:.2g} in the "
            f"log-likelihood.{mend}",
        )

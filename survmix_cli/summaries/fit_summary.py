"""The tables `data` and `summary`, and the warnings that every command gives of its fit."""

from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.assembly.columns import baseline_codes
from survmix_cli.assembly.designs import Formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart, cluster_groups
from survmix_cli.errors import listing, quoted
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.results import Results
from survmix_cli.summaries.infinite_estimates import warn_of_limits

FEW_GROUPS, FEW_FOR_SHAPE = 5, 20
AFTER_SELECTION = (
    "The same data chose this model and estimated it, so its p-values are optimistic and its "
    "intervals too narrow. Report the trace of `select` with them."
)


def fit_and_describe(job: Job) -> tuple[Fitted, Results]:
    job.progress("Fitting", 0, None)
    fitted = fit_spec(job)
    return fitted, describe_fit(fitted)


def describe_fit(fitted: Fitted) -> Results:
    """Tabulate what was read and fitted, with the warnings that hold whatever the command."""
    data = data_table(fitted.job, fitted.formulas, fitted.random)
    results = Results({"data": data, "summary": pd.DataFrame([summary_row(fitted)])})
    results.note(f"Method: {fitted.estimator.words(fitted)}, because {fitted.estimator.why}.")
    warn_of_data(fitted.job, results)
    warn_of_model(fitted, results)

    fitted.outcome.add_cautions(fitted, results)
    fitted.inference.describe(results)
    return results


def data_table(job: Job, formulas: Formulas, random: RandomPart) -> pd.DataFrame:
    dataset = job.dataset
    ledger = dataset.ledger
    counts = [
        ("rows read", ledger.read, dataset.sheet.file),
        ("rows outside the subset", ledger.outside_subset, None),
        ("rows dropped", ledger.dropped, f"no value for {listing(ledger.missing)}"),
        ("rows that add nothing", ledger.without_information, job.outcome.uninformative),
        *((item, count, None) for item, count in ledger.facts),
        *job.outcome.counts(),
    ]
    rows: list[tuple[Any, ...]] = [(item, int(n), detail) for item, n, detail in counts if n]
    if encoding := dataset.sheet.encoding:
        hint = "if labels look wrong, set `encoding`"
        stated = "as the spec says" if job.spec.data.encoding else hint
        rows.append(("encoding", None, f"{encoding}; {stated}"))
    names = (v.label for terms in formulas.values() for v in terms.variables if not v.expression)
    for name in dict.fromkeys([*names, *(job.spec.describe.by or ())]):
        if name in dataset.columns and (factor := dataset.factor(name)):
            list_all = bool(encoding or name in dataset.unpooled)
            others = f"; then {listing(factor.levels[1:])}" * list_all
            detail = f"reference: {factor.levels[0]}{others}"
            rows.append((f"levels of {name}", len(factor.levels), detail))
    rows += [(f"groups by {group.name}", len(group.levels), None) for group in random.groups]
    for name, clusters in cluster_groups(job):
        rows.append((f"clusters by {name}", len(clusters.levels), None))
    if job.spec.strata:
        rows.append(("strata", len(baseline_codes(job)[1]), listing(job.spec.strata)))
    return pd.DataFrame(rows, columns=["item", "count", "detail"], dtype=object)


def summary_row(fitted: Fitted) -> dict[str, Any]:
    dataset, fit, estimator = fitted.job.dataset, fitted.fit, fitted.estimator
    known = estimator.summary(fitted) | fitted.outcome.summary(fitted)
    n = int(dataset.weights.sum())
    loglik = known.get("loglik", np.nan) if fitted.outcome.has_density else np.nan
    return {
        "distribution": fitted.job.spec.distribution,
        "method": estimator.settings.name,
        "n": n,
        "dropped": dataset.ledger.dropped,
        "events": known.get("events"),
        "loglik": loglik,
        "df": fit.parameters,
        "aic": 2 * fit.parameters - 2 * loglik,
        "bic": np.log(n) * fit.parameters - 2 * loglik,
        "dispersion": known.get("dispersion"),
        "qic": known.get("qic", np.nan),
        "r_squared": fitted.inference.r_squared(),
        "points": known.get("points"),
        "converged": fit.converged,
    }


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
        few = f"{quoted(group.name)} has only {len(group.levels)} groups"
        if len(group.levels) < FEW_GROUPS and not fitted.estimator.allows_for_fixed_terms:
            harm = "its variance is poorly determined and tends to come out too small"
            results.warn("few-groups", f"{few}, so {harm}.")
        elif fitted.job.spec.flexible and len(group.levels) < FEW_FOR_SHAPE:
            harm = "Tests allow for that, and so have less power than with `normal` effects."
            results.warn("few-groups", f"{few}, too few to show their distribution. {harm}")
    prepared = fitted.fit.prepared
    for (name, design), basis in zip(fitted.designs.items(), prepared.whole_bases, strict=True):
        aliased = [design.columns[j] for j in np.flatnonzero(~basis.independent)]
        links = design.cells.links if aliased else ()
        linked = {factor for link in links for factor in link.allowed}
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
    fitted.estimator.warn(fitted, results)

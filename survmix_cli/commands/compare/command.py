"""`survmix compare`: several distributions or specs, on the same rows."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.checks.effect_distributions import add_densities
from survmix_cli.commands.compare.side_by_side import (
    add_marginal_comparison,
    add_methods,
    fit_each,
    working_structures,
)
from survmix_cli.errors import EstimationError, InputError
from survmix_cli.estimators.dispatcher import choose_estimator
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.inference.nested import is_nested, likelihood_ratio
from survmix_cli.results import Drawing, Results
from survmix_cli.spec.method import Method
from survmix_cli.summaries.fit_summary import data_table, summary_row, warn_of_data, warn_of_model

FIT_COLUMNS = ("method", "loglik", "df", "aic", "bic")


def run(job: Job) -> Results:
    return add_comparison(job, Results())


def add_comparison(job: Job, results: Results) -> Results:
    if job.spec.compare.methods and not job.others:
        return add_methods(job, results)
    estimators = map(_comparable_estimator, (job, *job.others))
    criteria = {estimator.criterion(): estimator for estimator in estimators}
    if set(criteria) == {"qic"}:
        jobs = _specs(job) if job.others else working_structures(job)
        return add_marginal_comparison(jobs, results)
    if without_likelihood := criteria.get("qic"):
        raise without_likelihood.no_likelihood("method", "marginal", "`random`")
    jobs = _specs(job) if job.others else job.outcome.candidates(results)
    candidates = _one_approximation(jobs, results)
    fits = fit_each(candidates, partial(_fit_candidate, job), results)
    first = next(iter(fits.values()))
    results.tables.setdefault("data", data_table(first.job, first.formulas, first.random))
    warn_of_data(job, results)
    for fitted in fits.values():
        warn_of_model(fitted, results)
    table = pd.DataFrame([_row(name, each, fits, results) for name, each in candidates.items()])
    table.insert(list(table).index("bic") + 1, "delta_aic", table.aic - table.aic.min())
    results.tables["comparison"] = table
    if job.spec.compare.effects and not job.others:
        add_densities(fits, results)
        results.note("A mixture has no test against the normal: its likelihood ratio is not χ².")
    results.figures["comparison"] = job.outcome.comparison_figure(fits) or _aic_figure(table)
    if not all(choose_estimator(one.job, one.random).has_likelihood for one in fits.values()):
        results.note(
            "These are fits by maximum likelihood: the usual method of this spec has no likelihood that compares."
        )
    results.note(
        f"{table.model[table.aic.idxmin()]} has the lowest AIC. The comparison tests each model against the "
        f"largest that it contains, and the tests cover every nested pair. `envelope` says whether a model fits."
    )
    return results


def _comparable_estimator(job: Job) -> Estimator:
    return choose_estimator(job, make_random_part(job), comparable=True)


def _aic_figure(table: pd.DataFrame) -> Drawing:
    gaps = zip(table.model, table.delta_aic, strict=True)
    marks = [Interval("", name, gap, gap, gap, "") for name, gap in gaps]
    return lambda figure: draw_intervals(figure, marks, "AIC above the lowest", log=False)


def _fit_candidate(job: Job, candidate: Job) -> Fitted:
    """Fit one candidate. Another distribution may not take these data, which is no fault of the spec."""
    try:
        fitted = fit_spec(candidate, comparable=True)
    except InputError as error:
        if job.others or candidate.spec.distribution == job.spec.distribution:
            raise
        raise EstimationError(str(error)) from None
    if not candidate.outcome.has_density:
        cause = "its transformation is infinitely steep at some values"
        raise EstimationError(f"{cause}, so it has no likelihood.")
    return fitted


def _row(name: str, job: Job, fits: dict[str, Fitted], results: Results) -> dict[str, Any]:
    row: dict[str, Any] = {"model": name, "distribution": job.spec.distribution}
    summary = summary_row(fits[name]) if name in fits else {}
    row |= {key: summary.get(key, np.nan) for key in FIT_COLUMNS}
    row |= {"against": None, "lr": np.nan, "lr_df": np.nan, "p_value": np.nan}
    row["converged"] = name in fits
    inside = [other for other in fits if name in fits and is_nested(fits[other], fits[name])]
    inside.sort(key=lambda other: (fits[other].fit.parameters, fits[other].maximised.loglik))
    for other in inside:
        test, pair = likelihood_ratio(fits[name], fits[other]), f"{name} against {other}"
        numbers = test.lr, test.df, test.p_value, test.df_den
        results.tests.append(("likelihood-ratio", pair, *numbers))
        row |= {"against": other, "lr": test.lr, "lr_df": test.df, "p_value": test.p_value}
    return row


def _specs(job: Job) -> dict[str, Job]:
    jobs = [job, *job.others]
    for other in job.others:
        if reason := _why_not_comparable(job, other):
            message = f"this likelihood cannot be compared with that of {job.loaded.source.name}: {reason[1]}"
            raise other.loaded.source.error((reason[0],), message)
    paths = [each.loaded.source.name for each in jobs]
    names = [Path(path).stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"{i}: {path}" for i, path in enumerate(paths, start=1)]
    return dict(zip(names, jobs, strict=True))


def _why_not_comparable(one: Job, two: Job) -> tuple[str, str] | None:
    def individuals(job: Job) -> tuple[bytes, bytes]:
        distinct, kind = np.unique(job.outcome.bounds(), axis=0, return_inverse=True)
        return distinct.tobytes(), np.bincount(kind.ravel(), job.dataset.weights).tobytes()

    traits = [*one.outcome.likelihood_traits(), *two.outcome.likelihood_traits()]
    for trait in (trait for trait in traits if traits.count(trait) == 1):
        return trait
    if (one.spec.ties or "efron") != (two.spec.ties or "efron"):
        return "ties", "the rules for ties differ. Give both specs the same `ties`."
    if set(one.spec.strata) != set(two.spec.strata):
        return "strata", "other strata make other risk sets. Give both specs the same `strata`."
    if individuals(one) == individuals(two):
        return None
    if one.spec.response != two.spec.response:
        return "response", (
            "the responses differ, so they are the chances of different things. An exact time has a density, "
            "and an interval a probability. Give both specs the same `response`."
        )
    reason = "the rows differ, so they are the chances of different data."
    return "data", f"{reason} Give both specs the same `data`."


def _one_approximation(jobs: dict[str, Job], results: Results) -> dict[str, Job]:
    """Give all the models one approximation, since its error would otherwise count for or against a model."""
    uses = {name: _comparable_estimator(job).approximation for name, job in jobs.items()}
    rough = [name for name in jobs if uses[name] == "laplace"]
    fine = [name for name in jobs if uses[name] == "quadrature"]
    for name in fine if rough else ():
        error = jobs[name].loaded.source.error
        reason = f"{rough[0]} is fitted by the Laplace approximation"
        if jobs[name].spec.flexible:
            mend = "Compare models that use quadrature."
            raise error(("random",), f"{reason}, which cannot take these effects. {mend}")
        if _comparable_estimator(jobs[name]).settings is jobs[name].spec.method:  # as asked
            harm = "whose error would count as a difference between the models"
            mend = "Write `method: laplace` here too, or remove `method`."
            raise error(("method",), f"{reason}, {harm}. {mend}")
        jobs[name] = jobs[name].with_spec(method=Method(name="laplace"))
        results.note(
            "Every model with random effects is fitted by the Laplace approximation, since one needs it."
        )
    return jobs

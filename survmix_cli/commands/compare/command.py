"""`survmix compare`: several distributions or specs, on the same rows."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.checks.effect_distributions import add_densities
from survmix_cli.checks.safeguards.units import has_row_effects, with_its_own_row_effects
from survmix_cli.commands.compare.side_by_side import (
    add_marginal_comparison,
    add_methods,
    fit_each,
    working_structures,
)
from survmix_cli.errors import EstimationError, InputError, listing
from survmix_cli.estimators.dispatcher import choose_method
from survmix_cli.estimators.fitted import Fitted, fit_spec
from survmix_cli.families import CATALOGUE, DISCRETE
from survmix_cli.figures.intervals import Interval, draw_intervals
from survmix_cli.figures.survival.curves import draw_curves
from survmix_cli.fitting.methods import INCOMPARABLE
from survmix_cli.inference.nested import is_nested, likelihood_ratio
from survmix_cli.outcomes.times.curves import overlay_plot
from survmix_cli.outcomes.values.response import has_density
from survmix_cli.results import Results
from survmix_cli.spec.method import Method
from survmix_cli.spec.schema import EXTRAS, PREDICTORS, Spec
from survmix_cli.summaries.fit_summary import data_table, summary_row, warn_of_data, warn_of_model

USUAL = {
    "lifetime": ("exponential", "weibull", "lognormal", "loglogistic", "generalized-gamma"),
    "count": ("poisson", "negative-binomial"),
    "trials": ("binomial", "beta-binomial"),
    "proportion": ("normal", "beta"),
    **dict.fromkeys(("real", "positive"), ("normal", "gamma")),
}
USUAL_FRAILTIES = ("gamma", "inverse-gaussian", "positive-stable")
WITHOUT_LIKELIHOOD = {
    "quasi": ("quasi", "a distribution with a `scale`"),
    "method": ("marginal", "`random`"),
    "random": ("conjugate", "normal effects"),
}
FIT_COLUMNS = ("method", "loglik", "df", "aic", "bic")


def run(job: Job) -> Results:
    return add_comparison(job, Results())


def add_comparison(job: Job, results: Results) -> Results:
    if job.spec.compare.methods and not job.others:
        return add_methods(job, results)
    if all(own.spec.cluster and not own.spec.is_cox for own in (job, *job.others)):
        return add_marginal_comparison(
            _specs(job) if job.others else working_structures(job), results
        )
    for own in (own for own in (job, *job.others) if own.spec.lacks_likelihood):
        key = "quasi" if own.spec.quasi else "method" if own.spec.cluster else "random"
        kind, other = WITHOUT_LIKELIHOOD[key]
        message = f"a {kind} model has no likelihood to compare. Test its terms with `select`, or use {other}."
        raise own.loaded.source.error((key,), message)
    candidates = _one_approximation(
        _specs(job) if job.others else _distributions(job, results), results
    )
    fits = fit_each(candidates, partial(_fit_candidate, job), results)
    first = next(iter(fits.values()))
    results.tables.setdefault("data", data_table(first.job, first.formulas, first.random))
    warn_of_data(job, results)
    for fitted in fits.values():
        warn_of_model(fitted, results)
    table = pd.DataFrame([_row(name, own, fits, results) for name, own in candidates.items()])
    table.insert(list(table).index("bic") + 1, "delta_aic", table.aic - table.aic.min())
    results.tables["comparison"] = table
    if job.spec.compare.effects and not job.others:
        add_densities(fits, results)
        results.note("A mixture has no test against the normal: its likelihood ratio is not χ².")
    if job.spec.is_lifetime and all(own.job.spec.is_lifetime for own in fits.values()):
        results.figures["comparison"] = lambda figure: draw_curves(figure, overlay_plot(fits))
    else:
        marks = [
            Interval("", name, gap, gap, gap, "")
            for name, gap in zip(table.model, table.delta_aic, strict=True)
        ]
        results.figures["comparison"] = lambda figure: draw_intervals(
            figure, marks, "AIC above the lowest", log=False
        )
    if any(choose_method(own.job, own.random)[0].name in INCOMPARABLE for own in fits.values()):
        results.note(
            "These are fits by maximum likelihood: the usual method of this spec has no likelihood that compares."
        )
    results.note(
        f"{table.model[table.aic.idxmin()]} has the lowest AIC. The comparison tests each model against the "
        f"largest that it contains, and the tests cover every nested pair. `envelope` says whether a model fits."
    )
    return results


def _fit_candidate(job: Job, candidate: Job) -> Fitted:
    """Another distribution than the spec's may not take these data, which is no fault of the spec."""
    try:
        fitted = fit_spec(candidate, comparable=True)
    except InputError as error:
        if job.others or candidate.spec.distribution == job.spec.distribution:
            raise
        raise EstimationError(str(error)) from None
    if not has_density(candidate):
        raise EstimationError(
            "its transformation is infinitely steep at some values, so it has no likelihood."
        )
    return fitted


def _row(name: str, job: Job, fits: dict[str, Fitted], results: Results) -> dict[str, Any]:
    row: dict[str, Any] = {"model": name, "distribution": job.spec.distribution}
    summary = summary_row(fits[name]) if name in fits else {}
    row |= {key: summary.get(key, np.nan) for key in FIT_COLUMNS}
    row |= {
        "against": None,
        "lr": np.nan,
        "lr_df": np.nan,
        "p_value": np.nan,
        "converged": name in fits,
    }
    inside = [other for other in fits if name in fits and is_nested(fits[other], fits[name])]
    for other in sorted(
        inside, key=lambda other: (fits[other].fit.parameters, fits[other].fit.loglik)
    ):
        test = likelihood_ratio(fits[name], fits[other])
        results.tests.append(
            (
                "likelihood-ratio",
                f"{name} against {other}",
                test.lr,
                test.df,
                test.p_value,
                test.df_den,
            )
        )
        row |= {"against": other, "lr": test.lr, "lr_df": test.df, "p_value": test.p_value}
    return row


def _distributions(job: Job, results: Results) -> dict[str, Job]:
    if job.spec.is_cox:
        return _frailties(job, results)
    if laws := job.spec.compare.effects:
        return {name: job.with_spec(**job.spec.with_law(name), method=None) for name in laws}
    usual = USUAL[job.spec.support]
    names = job.spec.compare.distributions or (*usual, job.spec.distribution or usual[0])
    jobs = {name: job.with_spec(**_as_distribution(job.spec, name, results)) for name in names}
    if job.spec.support in DISCRETE:
        jobs = {name: with_its_own_row_effects(candidate) for name, candidate in jobs.items()}
        for name in (name for name, candidate in jobs.items() if has_row_effects(candidate)):
            results.note(f"{name} has a random effect for each row, as it would in `fit`.")
    if job.spec.incidence and (own := job.spec.distribution):
        results.note("Each is a cure model, except the last.")
        jobs[f"{own} without cure"] = job.with_spec(
            **_as_distribution(job.spec, own, results, cure=False)
        )
    return jobs


def _frailties(job: Job, results: Results) -> dict[str, Job]:
    """`cox` is the model without frailty."""
    spec, error, random = job.spec, job.loaded.source.error, make_random_part(job)
    if not spec.random:
        mend = "Give `compare` several specs" + (
            "." if spec.incidence else ", or add `random: [cage]` to compare frailties."
        )
        raise error(
            ("distribution",), f"a partial likelihood can be compared only with another. {mend}"
        )
    entry, shared = spec.random[0], random.names == ["hazard:Intercept"]
    # Which hides a stable frailty.
    alone = len(random.groups[0].levels) == job.dataset.weights.sum()
    usual = USUAL_FRAILTIES[: 3 - alone] if shared and spec.ties != "grouped" else ()
    names = spec.compare.distributions or ("cox", *usual, entry.distribution)
    if not shared and (unsuited := set(names) - {"cox", "normal"}):
        reason = f"a {min(unsuited)} frailty is one multiplier for each group of one grouping."
        raise error(("compare", "distributions"), f"{reason} Remove it, or simplify `random`.")
    if "pvf" in names and entry.power is None:
        raise error(
            ("compare", "distributions"), "`pvf` takes its `power` from `random`. Give it there."
        )
    if "normal" in names and set(names) - {"cox", "normal"}:
        results.note(
            "Only the normal frailty's likelihood is approximate. With few events in a group, it errs."
        )

    def with_frailty(name: str) -> Job:
        return job.with_spec(
            **({"random": ()} if name == "cox" else spec.with_law(name)), method=None
        )

    return {name: with_frailty(name) for name in names}


def _as_distribution(spec: Spec, name: str, results: Results, cure: bool = True) -> dict[str, Any]:
    """The changes that leave out the predictors which this distribution lacks."""
    lacking = dict.fromkeys(
        p for p in PREDICTORS if p not in (*CATALOGUE[name].predictors, *EXTRAS * cure)
    )
    written = {p for section in (spec, *spec.random) for p in section.formulas()}
    if lost := [f"`{predictor}`" for predictor in lacking if predictor in written and cure]:
        results.note(f"{name} has no {listing(lost)}, so it is fitted without those terms.")
    random = tuple(
        e.model_copy(update=lacking)
        for e in spec.random
        if set(e.varying(spec.main)) - set(lacking)
    )
    changes = {"distribution": name, "random": random, **lacking}
    if name != spec.distribution and not (
        spec.is_lifetime and CATALOGUE[name].support == "lifetime"
    ):
        same_links = CATALOGUE[name].links == CATALOGUE[spec.distribution or name].links
        keeps_method = spec.method and spec.method.name in ("quadrature", "laplace")
        changes |= {
            "link": spec.link if same_links else None,
            "transform": None,
            "method": spec.method if keeps_method else None,
        }
    return changes


def _specs(job: Job) -> dict[str, Job]:
    jobs = [job, *job.others]
    for other in job.others:
        if reason := _why_not_comparable(job, other):
            message = f"this likelihood cannot be compared with that of {job.loaded.source.name}: {reason[1]}"
            raise other.loaded.source.error((reason[0],), message)
    paths = [own.loaded.source.name for own in jobs]
    stems = [Path(path).stem for path in paths]
    names = (
        stems
        if len(set(stems)) == len(stems)
        else [f"{i}: {path}" for i, path in enumerate(paths, start=1)]
    )
    return dict(zip(names, jobs, strict=True))


def _why_not_comparable(one: Job, two: Job) -> tuple[str, str] | None:
    def individuals(job: Job) -> tuple[bytes, bytes]:
        if job.spec.is_lifetime:
            times = job.dataset.lifetimes
            bounds = np.c_[times.lower, times.upper, times.entered]
        else:
            values = job.dataset.values
            bounds = np.c_[values.observed, values.observed, values.y - values.observed]
        distinct, kind = np.unique(bounds, axis=0, return_inverse=True)
        return distinct.tobytes(), np.bincount(kind.ravel(), job.dataset.weights).tobytes()

    if one.spec.is_cox != two.spec.is_cox:
        reason = "a partial likelihood leaves out the baseline, and a parametric one does not."
        return "distribution", f"{reason} Judge the parametric model with `envelope`."
    if (one.spec.support in DISCRETE) != (two.spec.support in DISCRETE):
        return (
            "distribution",
            "a count has a probability, and a measurement has a density. Judge each with `envelope`.",
        )
    if (one.spec.ties or "efron") != (two.spec.ties or "efron"):
        return "ties", "the rules for ties differ. Give both specs the same `ties`."
    if one.spec.is_cox and bool(one.spec.incidence) != bool(two.spec.incidence):
        reason = (
            "the cure model takes all who outlast the last event as cured, and so fits other data."
        )
        return "incidence", f"{reason} Compare parametric models with and without `incidence`."
    if set(one.spec.strata) != set(two.spec.strata):
        return "strata", "other strata make other risk sets. Give both specs the same `strata`."
    if individuals(one) == individuals(two):
        return None
    if one.spec.response != two.spec.response:
        return "response", (
            "the responses differ, so they are the chances of different things. An exact time has a density, "
            "and an interval a probability. Give both specs the same `response`."
        )
    return (
        "data",
        "the rows differ, so they are the chances of different data. Give both specs the same `data`.",
    )


def _one_approximation(jobs: dict[str, Job], results: Results) -> dict[str, Job]:
    """Otherwise the approximation's own error would count for or against a model."""
    methods = {
        name: choose_method(job, make_random_part(job), comparable=True)[0]
        for name, job in jobs.items()
    }
    rough = [
        name for name, method in methods.items() if method.name == "laplace" or method.points == 1
    ]
    fine = [
        name
        for name, method in methods.items()
        if method.name == "quadrature" and name not in rough
    ]
    for name in fine if rough else ():
        if jobs[name].spec.flexible:
            message = (
                f"{rough[0]} is fitted by the Laplace approximation, which this law cannot be."
            )
            raise jobs[name].loaded.source.error(
                ("random",), f"{message} Compare models that use quadrature."
            )
        if (asked := jobs[name].spec.method) and asked.name == "quadrature":
            message = (
                f"{rough[0]} is fitted by the Laplace approximation, whose error would count as a difference "
                f"between the models. Write `method: laplace` here too, or remove `method`."
            )
            raise jobs[name].loaded.source.error(("method",), message)
        jobs[name] = jobs[name].with_spec(method=Method(name="laplace"))
        results.note(
            "Every model with random effects is fitted by the Laplace approximation, since one needs it."
        )
    return jobs

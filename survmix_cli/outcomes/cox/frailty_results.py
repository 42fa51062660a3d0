"""What `fit` and `compare` add for a Cox model with one frailty for each group."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart, make_random_part
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.lifetimes.cox import Cox
from survmix_cli.figures.survival.frailty_profile import draw_frailty_profile
from survmix_cli.inference.variance_tables import variance_profiles
from survmix_cli.inference.variances import Component
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.results import Deferred, Results
from survmix_cli.stats.score_tests import commenges_andersen


def is_shared(random: RandomPart) -> bool:
    return random.names == ["hazard:Intercept"]


def add_frailty_results(fitted: Fitted, results: Results) -> None:
    (group,), parameter = fitted.random.groups, fitted.outcome.variance_scale("variance")[0]
    results.figures["frailty_profile"] = Deferred(
        draw_frailty_profile,
        lambda: [[row[1:3] for row in variance_profiles(fitted)], parameter, group.name],
    )
    if not fitted.fit.model.family.grouped:
        _test_heterogeneity(fitted, results)
    if len(group.levels) == fitted.job.dataset.weights.sum():
        results.warn(
            "groups-of-one",
            "Each group has one member, so nothing is shared. The frailty is then known only from hazard ratios "
            "that fade with time, and it cannot be told from hazards that are not proportional.",
        )


def kendall_tau(tau: Callable[[float], float], variance: Component) -> list[tuple[Any, ...]]:
    """The row for Kendall's τ between two lifetimes in one group, if it has a value."""
    if np.isnan(estimate := tau(v := variance.estimate)):
        return []
    slope = (tau(1.001 * v) - tau(0.999 * v)) / (0.002 * v) if v else np.nan
    adjusted = np.nan if np.isnan(variance.adjusted) else tau(variance.adjusted)
    limits = tau(variance.low), tau(min(variance.high, 1e4))
    return [("kendall_tau", estimate, slope * variance.std_error, adjusted, *limits)]


def _test_heterogeneity(fitted: Fitted, results: Results) -> None:
    fit = fitted.maximised
    model = replace(fit.model.without([0]), family=Cox(("hazard",), "breslow"))
    model = model.with_labels(cluster=fit.model.groupings[0].codes)
    plain = PartialLikelihood(model)
    start = (fit.without_effects or fit.maximum.solution).theta[: model.size]
    null_fit = plain.optimise(start)
    baseline: Baseline = plain.time_scale(null_fit.point + null_fit.step)
    clusters = baseline.model.labels["cluster"]
    score, variance = commenges_andersen(baseline.partial, baseline.drift, clusters)
    if not null_fit.settled or not variance > 1e-9:
        return
    p_value = special.chdtrc(1, score**2 / variance)
    if score < 0 and p_value < 0.05:
        p_value = np.nan
        results.note(
            "The Commenges–Andersen test has no p-value: its score is negative, as heavy ties make it, and that "
            "is no sign of frailty. Use the `random-effect` test."
        )
    name = fitted.random.groups[0].name
    results.tests.append(("commenges-andersen", name, score**2 / variance, 1, p_value))


USUAL_FRAILTIES = ("gamma", "inverse-gaussian", "positive-stable")


def other_frailties(job: Job, results: Results) -> dict[str, Job]:
    """The models that `compare` fits, by their frailty. `cox` is the model without one."""
    spec, error, random = job.spec, job.loaded.source.error, make_random_part(job)
    if not spec.random:
        frailties = ", or add `random: [cage]` to compare frailties"
        mend = f"Give `compare` several specs{frailties * job.outcome.takes_random_effects}."
        reason = "a partial likelihood can be compared only with another."
        raise error(("distribution",), f"{reason} {mend}")
    entry, shared = spec.random[0], is_shared(random)
    # A stable frailty cannot be detected in groups of one.
    alone = len(random.groups[0].levels) == job.dataset.weights.sum()
    usual = USUAL_FRAILTIES[: 3 - alone] if shared and spec.ties != "grouped" else ()
    names = spec.compare.distributions or ("cox", *usual, entry.distribution)
    if not shared and (unsuited := set(names) - {"cox", "normal"}):
        reason = f"a {min(unsuited)} frailty is one multiplier for each group of one grouping."
        raise error(("compare", "distributions"), f"{reason} Remove it, or simplify `random`.")
    if "pvf" in names and entry.power is None:
        message = "`pvf` takes its `power` from `random`. Give it there."
        raise error(("compare", "distributions"), message)
    if "normal" in names and set(names) - {"cox", "normal"}:
        results.note(
            "Only the normal frailty's likelihood is approximate. With few events in a group, it errs."
        )

    changes = {name: {"random": ()} if name == "cox" else spec.with_law(name) for name in names}
    return {name: job.with_spec(**change, method=None) for name, change in changes.items()}

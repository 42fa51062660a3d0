"""What `fit` adds for a Cox model with frailty."""

from dataclasses import replace

import numpy as np
from scipy import special

from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.lifetimes.cox import Cox
from survmix_cli.figures.survival.frailty_profile import draw_frailty_profile
from survmix_cli.inference.variance_tables import is_stable, variance_profiles
from survmix_cli.inference.variances import Variances
from survmix_cli.likelihoods.convergence import optimise
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.results import Results
from survmix_cli.stats.score_tests import commenges_andersen


def add_frailty_results(fitted: Fitted, variances: Variances, results: Results) -> None:
    if fitted.random.names != ["hazard:Intercept"]:
        return
    (group,), parameter = fitted.random.groups, "index" if is_stable(fitted) else "variance"
    results.figures["frailty_profile"] = lambda figure: draw_frailty_profile(
        figure, [row[1:3] for row in variance_profiles(fitted, variances)], parameter, group.name
    )
    if not fitted.fit.model.family.grouped:
        _test_heterogeneity(fitted, results)
    if fitted.job.spec.frailty:
        results.note("A group's effect is the log of its expected frailty, given the data.")
    if len(group.levels) == fitted.job.dataset.weights.sum():
        results.warn(
            "groups-of-one",
            "Each group has one member, so nothing is shared. The frailty is then known only from hazard ratios "
            "that fade with time, and it cannot be told from hazards that are not proportional.",
        )


def _test_heterogeneity(fitted: Fitted, results: Results) -> None:
    fit = fitted.fit
    model = replace(fit.model.without([0]), family=Cox(("hazard",), "breslow"))
    model = model.with_labels(cluster=fit.model.groupings[0].codes)
    plain = PartialLikelihood(model)
    start = (fit.without_effects or fit.maximum.solution).theta[: model.size]
    found = optimise(plain, start)
    baseline: Baseline = plain.time_scale(found.point[0] + found.step[0], 0)
    score, variance = commenges_andersen(
        baseline.partial, baseline.drift, baseline.model.labels["cluster"]
    )
    if not found.settled[0] or not variance > 1e-9:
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

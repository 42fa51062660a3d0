"""`survmix fit`: estimates, tests and intervals for the spec's model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from survmix_cli.analyses import random_effects, wald
from survmix_cli.analyses.curves import curve_plot
from survmix_cli.analyses.fitted import Fitted, fit_spec, refit_formulas
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.tables import TEST_COLUMNS, describe_fit, table
from survmix_cli.data.terms import contains, term_label
from survmix_cli.errors import EstimationError
from survmix_cli.estimation.variances import Variances
from survmix_cli.figures.curves import draw_curves
from survmix_cli.figures.group_effects import draw_group_effects
from survmix_cli.results import Results


def run(job: Job) -> Results:
    job.progress("Fitting", 0, None)
    return report_fit(fit_spec(job))


def report_fit(fitted: Fitted) -> Results:
    results = describe_fit(fitted)
    tables = results.tables
    tables["coefficients"] = wald.coefficients(fitted)
    tables["anova"] = wald.anova(fitted)
    tables["time_ratios"] = wald.time_ratios(fitted, tables["coefficients"])
    results.figures["curves"] = lambda figure: draw_curves(figure, curve_plot(fitted))
    tests = list(_tests_where_wald_fails(fitted, results))
    if fitted.random.effects:
        fitted.job.progress("Profiling the variances", 0, None)
        variances = Variances(fitted.fit)
        tests += random_effects.variance_tests(fitted, variances, results)
        tables["random"] = random_effects.variance_table(fitted, variances, results)
        effects = tables["group_effects"] = random_effects.group_effects(fitted)
        results.figures["group_effects"] = lambda figure: draw_group_effects(figure, effects)
        random_effects.note_reused_labels(fitted, results)
    tables["tests"] = table(tests, TEST_COLUMNS)
    if fitted.strata:
        results.notes.append(
            "Tests are t and F, with degrees of freedom from the design. Intervals are 95%; those "
            "of variances and correlations follow the profile likelihood."
        )
    else:
        results.notes.append("Tests are z and χ². Intervals are 95%.")
    return results


def likelihood_ratio(larger: Fitted, smaller: Fitted) -> tuple[float, int, float]:
    statistic = max(2 * (larger.fit.loglik - smaller.fit.loglik), 0.0)
    df = larger.fit.parameters - smaller.fit.parameters
    return statistic, df, float(special.chdtrc(df, statistic)) if df else 1.0


def _tests_where_wald_fails(fitted: Fitted, results: Results) -> Iterator[tuple[Any, ...]]:
    """An infinite estimate has no Wald test, but the likelihood ratio keeps its meaning."""
    anova, terms = results.tables["anova"], fitted.formulas["location"]
    if fitted.fit.prepared.separation is None:
        return
    untested = set(
        anova.term[(anova.predictor == "location") & np.isnan(anova.statistic) & (anova.df > 0)]
    )
    for term in terms.terms:
        if term_label(term) in untested and not any(contains(t, term) for t in terms.terms):
            try:
                smaller = refit_formulas(
                    fitted, fitted.formulas | {"location": terms.without(term)}
                )
            except EstimationError:
                continue
            yield (
                "likelihood-ratio",
                f"location, {term_label(term)}",
                *likelihood_ratio(fitted, smaller),
            )

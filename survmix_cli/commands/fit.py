"""`survmix fit`: estimates, tests and intervals for the spec's model."""

import numpy as np

from survmix_cli.assembly.job import Job
from survmix_cli.checks.effect_distributions import add_densities
from survmix_cli.checks.proportional_hazards import test_proportional_hazards
from survmix_cli.errors import listing
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.estimators.gee import working_correlations
from survmix_cli.figures.group_effects import draw_group_effects
from survmix_cli.figures.survival.curves import draw_curves
from survmix_cli.fitting.methods import PSEUDO, RESTRICTED
from survmix_cli.inference import coefficients as wald
from survmix_cli.inference import posterior
from survmix_cli.inference import variance_tables as random_effects
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.variances import Variances
from survmix_cli.outcomes.times.cure import add_cure_results
from survmix_cli.outcomes.times.curves import curve_plot
from survmix_cli.outcomes.times.frailty import add_frailty_results
from survmix_cli.outcomes.values.plots import add_fit_figure
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import DF_WORDS, fit_and_describe

RATIOS = {"location": "time_ratios", "hazard": "hazard_ratios", "incidence": "odds_ratios"}


def run(job: Job) -> Results:
    return add_estimates(*fit_and_describe(job))


def add_estimates(fitted: Fitted, results: Results) -> Results:
    tables = results.tables
    tables["coefficients"] = wald.coefficients(fitted)
    if not fitted.fit.draws:
        tables["anova"] = wald.anova(fitted)
    for predictor, name in _ratio_tables(fitted).items():
        tables[name] = wald.ratios(fitted, predictor, tables["coefficients"])
    if fitted.job.spec.incidence:
        add_cure_results(fitted, results)
    if fitted.fit.robust and len(correlations := working_correlations(fitted.job, fitted.fit)):
        tables["random"] = correlations
    if fitted.job.spec.is_lifetime:
        results.figures["curves"] = lambda figure: draw_curves(figure, curve_plot(fitted))
    else:
        add_fit_figure(fitted, results)
    if draws := fitted.fit.draws:
        posterior.add_chains(fitted, draws, results)
    else:
        _tests_where_wald_fails(fitted, results)
    if not fitted.job.spec.assumes("proportional-hazards"):
        test_proportional_hazards(fitted, results)
    if fitted.random.effects:
        _add_random_part(fitted, results)
    if not draws:
        _explain(fitted, results)
    return results


def _add_random_part(fitted: Fitted, results: Results) -> None:
    fitted.job.progress("Profiling the variances", 0, None)
    variances, tables = Variances(fitted.fit), results.tables
    if fitted.fit.draws:
        tables["random"] = posterior.variance_table(fitted, fitted.fit.draws)
    else:
        results.tests += random_effects.variance_tests(fitted, variances, results)
        tables["random"] = random_effects.variance_table(fitted, variances, results)
    effects = tables["group_effects"] = random_effects.group_effects_table(fitted)
    results.figures["group_effects"] = lambda figure: draw_group_effects(figure, effects)
    if fitted.fit.model.laws:
        add_densities({"fitted law": fitted}, results)
    random_effects.note_reused_labels(fitted, results)
    add_frailty_results(fitted, variances, results)


def _explain(fitted: Fitted, results: Results) -> None:
    if fitted.fit.robust:
        results.note("Errors are robust to likeness within clusters. Intervals are 95%.")
        if "random" in results.tables and "hazard" in fitted.designs:
            results.note(
                "The working correlation of `hazard` only weights the rows. It is not one of lifetimes."
            )
    elif fitted.fit.method.name in RESTRICTED and fitted.fit.method.df != "asymptotic":
        _explain_linear(fitted, results)
    elif fitted.strata and not fitted.random.effects:
        results.note(
            "Tests are t and F. They and the 95% intervals use a standard error adjusted for the small sample."
        )
    elif fitted.strata:
        results.note(
            "Tests and 95% intervals take their degrees of freedom from the design, and use the "
            "adjusted standard error, which allows for the few groups behind a term. Intervals of "
            "variances and correlations follow the profile likelihood."
        )
    else:
        results.note("Tests are z and χ². Intervals are 95%.")
    if fitted.tests_by_ratio and not fitted.fit.model.penalised and len(results.tables["anova"]):
        results.note(
            "The type III tests are from likelihood ratios, which suit this model better than Wald's."
        )


def _ratio_tables(fitted: Fitted) -> dict[str, str]:
    if fitted.job.spec.is_lifetime:
        return {name: RATIOS[name] for name in fitted.designs if name in RATIOS}
    ratio = Scale.of(fitted, "location").ratio
    return (
        {"location": {"odds": "odds_ratios", "hazards": "hazard_ratios"}.get(ratio, "ratios")}
        if ratio
        else {}
    )


def _explain_linear(fitted: Fitted, results: Results) -> None:
    if not fitted.random.effects:
        results.note("Tests are t and F. Intervals are 95%.")
        return
    results.note(f"Tests and 95% intervals use {DF_WORDS[fitted.fit.method.df or 'containment']}.")
    if fitted.fit.method.name in PSEUDO:
        results.note(
            "The variances' tests and intervals are from the last linearised model, so they are approximate."
        )


def _tests_where_wald_fails(fitted: Fitted, results: Results) -> None:
    """An infinite estimate has no Wald test, but the likelihood ratio keeps its meaning."""
    anova, untested = results.tables["anova"], []
    for row in anova[np.isnan(anova.statistic.astype(float)) & (anova.df > 0)].itertuples():
        if test := wald.ratio_test(fitted, row.predictor, row.term):
            results.tests.append(test)
        else:
            untested.append(f"{row.term} in `{row.predictor}`")
    reason = (
        "it would involve a treatment that has no rows or an infinite estimate. To compare the other "
        "treatments, leave that one out with `subset`."
    )
    if fitted.fit.robust and not fitted.fit.prepared.limits:
        reason = "a treatment has no rows, or the clusters are too few for so many coefficients."
    if untested:
        results.warn(
            "no-test",
            f"There is no test of {listing(untested)}: {reason}",
        )

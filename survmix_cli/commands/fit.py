"""`survmix fit`: estimates, tests and intervals for the spec's model."""

from survmix_cli.assembly.job import Job
from survmix_cli.checks.effect_distributions import add_densities
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.group_effects import draw_group_effects
from survmix_cli.inference.coefficients import coefficients, ratio_table
from survmix_cli.inference.variance_tables import group_effects_table, note_reused_labels
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe


def run(job: Job) -> Results:
    return add_estimates(*fit_and_describe(job))


def add_estimates(fitted: Fitted, results: Results) -> Results:
    outcome, inference = fitted.outcome, fitted.inference
    estimates = results.tables["coefficients"] = coefficients(fitted)
    inference.add_term_tests(results)
    for predictor, name in outcome.ratio_tables(fitted).items():
        results.tables[name] = ratio_table(fitted, predictor, estimates)
    outcome.add_to_fit(fitted, results)
    inference.add_to_fit(results)
    if fitted.random.effects:
        _add_random_part(fitted, results)
    for note in inference.notes_on_tests(results):
        results.note(note)
    return results


def _add_random_part(fitted: Fitted, results: Results) -> None:
    fitted.job.progress("Profiling the variances", 0, None)
    fitted.inference.add_variances(results)
    effects = results.tables["group_effects"] = group_effects_table(fitted)
    results.figures["group_effects"] = lambda figure: draw_group_effects(figure, effects)
    if fitted.fit.model.laws:
        add_densities({"fitted distribution": fitted}, results)
    note_reused_labels(fitted, results)
    fitted.outcome.add_to_random_part(fitted, results)

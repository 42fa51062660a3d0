"""`survmix diagnose`: residuals, group effects, profiles, influence and sensitivity."""

import numpy as np

from survmix_cli.assembly.job import Job
from survmix_cli.checks.effect_distributions import add_gradient
from survmix_cli.checks.influence import add_influence, add_sensitivity
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.diagnostics import draw_group_quantiles
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.inference.variance_tables import group_effects_table
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import fit_and_describe

MOST_INDIVIDUALS = 5_000_000


def run(job: Job) -> Results:
    return add_diagnostics(*fit_and_describe(job))


def add_diagnostics(fitted: Fitted, results: Results) -> Results:
    job = fitted.job
    if job.dataset.weights.sum() > MOST_INDIVIDUALS:
        message = f"there are over {MOST_INDIVIDUALS:,} individuals to give residuals for. Use a `subset`."
        raise job.loaded.source.error(("data",), message)
    seeds = np.random.SeedSequence(job.spec.seed).spawn(4)
    places, sizes = fitted.outcome.add_residuals(fitted, seeds, results)
    if fitted.random.effects:
        effects = results.tables["group_effects"] = group_effects_table(fitted)
        results.note(
            "Residuals are conditional on the predicted group effects. With small groups that bends their "
            "plots, and that of the effects, even for a true model: `envelope` allows for it."
        )
        if job.spec.diagnose.gradient:
            add_gradient(fitted, seeds[3], results)
        if all(entry.distribution == "normal" for entry in job.spec.random):
            results.figures["group_quantiles"] = lambda figure: draw_group_quantiles(
                figure, effects
            )
    fitted.outcome.add_diagnostics(fitted, results)
    fitted.inference.add_diagnostics(results)
    if reason := fitted.inference.why_no_refits:
        results.note(f"There is no check of influence or sensitivity: {reason}.")
        return results
    if fitted.fit.prepared.limits and not coefficient_rows(fitted)[0]:
        results.note(
            "No coefficient is finite, so there are no profiles, influence or sensitivity."
        )
    misfit = np.zeros(fitted.fit.model.rows)
    np.maximum.at(misfit, places, sizes)
    add_influence(fitted, misfit, results)
    add_sensitivity(fitted, seeds[1], results)
    return results

"""`survmix diagnose`: residuals, group effects, profiles, influence and sensitivity."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.checks import influence as stability
from survmix_cli.checks.effect_distributions import add_gradient
from survmix_cli.checks.proportional_hazards import add_proportional_hazards
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.diagnostics import draw_group_quantiles, draw_profiles, draw_residuals
from survmix_cli.inference import coefficients as wald
from survmix_cli.inference.posterior import add_chains
from survmix_cli.inference.variance_tables import group_effects_table, variance_profiles
from survmix_cli.inference.variances import Variances
from survmix_cli.outcomes.values.residuals import add_residuals, add_simulated_tests
from survmix_cli.results import Results
from survmix_cli.simulation.time_residuals import all_residuals
from survmix_cli.simulation.time_residuals import residuals as residuals_of
from survmix_cli.stats.profile import linear_end, trace_profiles
from survmix_cli.summaries.fit_summary import fit_and_describe, table

MOST_INDIVIDUALS = 5_000_000
MOST_PROFILES = 24
REACH = np.array([-3, -2, -1, 1, 2, 3])  # in standard errors


def run(job: Job) -> Results:
    return add_diagnostics(*fit_and_describe(job))


def add_diagnostics(fitted: Fitted, results: Results) -> Results:
    job = fitted.job
    if job.dataset.weights.sum() > MOST_INDIVIDUALS:
        message = f"there are over {MOST_INDIVIDUALS:,} individuals to give residuals for. Use a `subset`."
        raise job.loaded.source.error(("data",), message)
    seeds = np.random.SeedSequence(job.spec.seed).spawn(4)
    add = _add_lifetime_residuals if job.spec.is_lifetime else add_residuals
    places, sizes = add(fitted, np.random.default_rng(seeds[0]), results)
    if not job.spec.is_lifetime:
        add_simulated_tests(fitted, seeds[2], results)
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
    if fitted.fit.draws:
        add_chains(fitted, fitted.fit.draws, results)
        results.note(
            "Influence and sensitivity need refits. For them, run `diagnose` without `method: bayes`."
        )
        return results
    add_proportional_hazards(fitted, results)
    job.progress("Profiling", 0, None)
    if not fitted.fit.robust and len(profiles := _profiles(fitted, results)):
        results.tables["profiles"] = profiles
        results.figures["profiles"] = lambda figure: draw_profiles(figure, profiles)
    if fitted.fit.prepared.limits and not wald.coefficient_rows(fitted)[0]:
        results.note(
            "No coefficient is finite, so there are no profiles, influence or sensitivity."
        )
    misfit = np.zeros(fitted.fit.model.rows)
    np.maximum.at(misfit, places, sizes)
    stability.add_influence(fitted, misfit, results)
    stability.add_sensitivity(fitted, seeds[1], results)
    return results


def _add_lifetime_residuals(
    fitted: Fitted, rng: np.random.Generator, results: Results
) -> tuple[Array, Array]:
    residuals, places = _residuals(fitted, rng)
    results.tables["residuals"] = residuals
    results.figures["residuals"] = lambda figure: draw_residuals(
        figure, residuals, *_cox_snell_hazard(residuals)
    )
    return places, residuals.deviance.abs().to_numpy()


def _residuals(fitted: Fitted, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    fit = fitted.fit
    model, places = fit.model.individuals()
    eta = model.linear_predictors(fit.theta, fit.group_effects.means)
    response = fit.time_scale.response(model.response[:, 0], model.baselines)
    rows = fitted.job.dataset.rows[fit.prepared.rows[places]] + 1
    columns = {"row": rows, "event": response[1] < np.inf, fitted.job.spec.main: eta[0]}
    columns |= all_residuals(model.family, response, eta, rng)
    if model.family.semiparametric:  # to be normal, tied events must be spread over their step
        bounds = fit.time_scale.bounds(model.response[:, 0], model.baselines)
        columns["quantile"] = residuals_of("quantile", model.family, bounds, eta, rng)
    return pd.DataFrame(columns), places


def _cox_snell_hazard(residuals: pd.DataFrame) -> tuple[Array, Array]:
    """Nelson and Aalen's estimate. The residuals of a true model are standard exponential."""
    ordered = residuals.sort_values(["cox_snell", "event"], ascending=[True, False])
    event = ordered.event.to_numpy()
    times = ordered.cox_snell.to_numpy()[event]
    hazard = np.cumsum(event / np.arange(len(event), 0, -1))[event]
    distinct, kind = np.unique(times, return_inverse=True)
    # Tied residuals share their step.
    return distinct, np.bincount(kind, hazard) / np.bincount(kind)


def _profiles(fitted: Fitted, results: Results) -> pd.DataFrame:
    fit, rows, ends = fitted.fit, [], []
    names, contrasts = wald.coefficient_rows(fitted)
    if not fit.has_likelihood:  # only the variances have a profile
        names, contrasts = [], contrasts[:0]
    if len(names) > MOST_PROFILES:
        results.note(f"Only the last {MOST_PROFILES} coefficients are profiled.")
    for name, contrast in list(zip(names, contrasts, strict=True))[-MOST_PROFILES:]:
        estimate = contrast @ fit.theta
        error = np.sqrt(contrast @ fit.covariance @ contrast)
        rows.append((name, estimate, 0.0, 0.0))
        ends += [
            (name, estimate, error, linear_end(contrast, fit.theta, fit.covariance, z))
            for z in REACH
        ]
    maximum = fit.maximum
    found = (
        trace_profiles(maximum.working, maximum.working_loglik, [end for *_, end in ends])
        if ends
        else []
    )
    for (name, estimate, error, _), (value, ratio) in zip(ends, found, strict=True):
        rows.append((name, value, ratio, ((value - estimate) / error) ** 2))
    if fitted.random.effects:
        rows += variance_profiles(fitted, Variances(fit))
    profiles = table(rows, ("parameter", "value", "lr", "wald")).dropna(subset="lr")
    order = np.lexsort((profiles.value, pd.factorize(profiles.parameter)[0]))
    return profiles.iloc[order].reset_index(drop=True)

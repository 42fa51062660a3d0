"""The distribution of the random effects: its check by the gradient function, and its fitted density."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.checks.envelope import make_simulator
from survmix_cli.checks.progress import with_progress
from survmix_cli.errors import listing, quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.effect_laws import Density, draw_densities, draw_gradients
from survmix_cli.numerics.replicates import replicate
from survmix_cli.results import Results
from survmix_cli.simulation.gradient_function import (
    GRID,
    LEAST_BANDWIDTH,
    GradientBootstrap,
    Gradients,
    bandwidths,
    gradients,
)
from survmix_cli.simulation.simulator import Simulator
from survmix_cli.spec.contradictions import why_only_normal

LEAST_GROUPS = 5
ROW_BUDGET, LEAST_SIMULATIONS = 5_000_000, 39  # rows × simulations
MOST_FAILED = 0.2


class GradientTest(NamedTuple):
    """The observed and simulated gradient functions of each random effect."""

    observed: Gradients
    simulated: Gradients
    widths: Array
    failed: int

    @property
    def p_values(self) -> Array:
        exceeding = self.simulated.statistics >= self.observed.statistics
        return (1 + exceeding.sum(axis=0)) / (1 + len(exceeding))

    @property
    def sound(self) -> bool:
        return self.failed <= MOST_FAILED * (self.failed + len(self.simulated.values))


def why_no_gradient(fitted: Fitted) -> str | None:
    if fitted.fit.model.fixed_law:
        return "this distribution was chosen for its closed form; try others with `compare`"
    return fitted.inference.why_no_refits


def gradient_test(fitted: Fitted, seed: np.random.SeedSequence) -> GradientTest:
    fit, job = fitted.maximised, fitted.job
    simulator = make_simulator(fitted, for_residuals=False)[0]
    assert isinstance(simulator, Simulator)
    widths = bandwidths(fit.model, fit.theta, fit.group_effects.deviations)
    observed = gradients([(fit.maximum.likelihood, fit.theta)], widths)
    affordable = max(ROW_BUDGET // simulator.model.rows, LEAST_SIMULATIONS)
    total = min(job.spec.diagnose.simulations, affordable)
    task = GradientBootstrap(simulator, widths)
    batches = replicate(task, total, simulator.batch_size, seed, job.jobs, simulator.compiled)
    doing = "Checking the distribution of the effects"
    parts = with_progress(batches, job.progress, doing, total, lambda part: len(part.values))
    simulated = Gradients(*map(np.concatenate, zip(*parts, strict=True)))
    return GradientTest(observed, simulated, widths, total - len(simulated.values))


def add_gradient(fitted: Fitted, seed: np.random.SeedSequence, results: Results) -> None:
    random, deviations = fitted.random, _deviations(fitted)
    varying = [d for d in random.reading_order if deviations[d]]
    tested = [d for d in varying if len(random.group_of(d).levels) >= LEAST_GROUPS]
    needs = f"it needs {LEAST_GROUPS} groups or more, whose variance is above zero"
    reason = why_no_gradient(fitted) or (None if tested else needs)
    if reason is None and not (test := gradient_test(fitted, seed)).sound:
        reason = f"{test.failed} of its simulated data sets could not be refitted"
    if reason:
        results.note(f"There is no gradient function: {reason}.")
        return
    table = pd.concat([_gradient_rows(fitted, test, d) for d in tested], ignore_index=True)
    subjects = {d: f"{random.group_of(d).name}, {random.names[d]}" for d in tested}
    p_values, fit = test.p_values[tested], fitted.fit
    effects = [fit.group_effects.means[d] / fit.prepared.effect_units[d] for d in tested]
    results.tables["gradient"] = table
    results.figures["gradient"] = lambda figure: draw_gradients(figure, table, p_values, effects)
    for d, subject in subjects.items():
        statistic = test.observed.statistics[0, d]
        results.tests.append(("gradient", subject, statistic, None, test.p_values[d]))
    _explain_gradient(fitted, test, subjects, results)


def _deviations(fitted: Fitted) -> Array:
    fit = fitted.fit
    return fit.model.deviations(fit.theta) / fit.prepared.effect_units


def _gradient_rows(fitted: Fitted, test: GradientTest, d: int) -> pd.DataFrame:
    observed, simulated = test.observed.curves[0, d], test.simulated.curves[:, d]
    shown = np.isfinite(observed) & np.isfinite(simulated).any(axis=0)
    lower, upper = np.nanquantile(simulated[:, shown], [0.025, 0.975], axis=0)
    names = {"group": fitted.random.group_of(d).name, "effect": fitted.random.names[d]}
    curves = {"gradient": observed[shown], "lower": lower, "upper": upper}
    return pd.DataFrame(names | {"value": GRID[shown] * _deviations(fitted)[d]} | curves)


def _explain_gradient(
    fitted: Fitted, test: GradientTest, subjects: dict[int, str], results: Results
) -> None:
    results.note(
        "The gradient function is near 1 if the effects follow their distribution, and above 1 at values that "
        f"are too common. Its band and test are from {len(test.simulated.values)} refitted simulations."
    )
    for d in (d for d in subjects if test.widths[d] > 1.5 * LEAST_BANDWIDTH):
        results.note(
            f"The effects of {quoted(subjects[d])} are known so closely that their gradient function "
            f"is smoothed, over {test.widths[d]:.2g} of their SD."
        )
    if test.failed:
        message = f"{test.failed} simulations for the gradient function could not be refitted"
        results.warn("failed-refits", f"{message}, and are left out.")
    level = 0.05 / len(subjects) + 1e-12
    p_values = {subject: test.p_values[d] for d, subject in subjects.items()}
    if rejected := [f"{subject} (p = {p:.2g})" for subject, p in p_values.items() if p <= level]:
        mend = "Look for an odd group or a missing term between groups."
        if not why_only_normal(fitted.job.spec):
            mend += " Then try `compare` with `compare: {effects: [normal, log-gamma, skew-normal, mixture]}`."
        finding = f"The effects of {listing(rejected)} do not follow their distribution."
        results.warn("effect-law", f"{finding} {mend}")


def add_densities(fits: dict[str, Fitted], results: Results) -> None:
    """Draw each fit's distribution of effects over the first fit's predicted effects."""
    first, panels = next(iter(fits.values())), {}
    for d in first.random.reading_order:
        effects = first.fit.group_effects.means[d] / first.fit.prepared.effect_units[d]
        curves = [_density(name, fit, d) for name, fit in fits.items() if _deviations(fit)[d]]
        panels[f"{first.random.group_of(d).name}: {first.random.names[d]}"] = effects, curves
    results.figures["effect_laws"] = lambda figure: draw_densities(figure, panels)


def _density(name: str, fitted: Fitted, d: int) -> Density:
    model, theta, u = fitted.fit.model, fitted.fit.theta, np.linspace(-8, 8, 801)
    density, deviation = model.law_density(d, theta, u), _deviations(fitted)[d]
    shown = slice(*np.flatnonzero(density > 1e-3)[[0, -1]])
    return Density(name, u[shown] * deviation, density[shown] / deviation)

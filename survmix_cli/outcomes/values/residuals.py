"""Residuals of counts, proportions and measurements, and tests of their dispersion and zeros."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.checks.envelope import make_simulator, simulate
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.glms.glm import Glm
from survmix_cli.figures.diagnostics import draw_value_residuals
from survmix_cli.outcomes.values.response import transform_of
from survmix_cli.results import Results
from survmix_cli.simulation.value_residuals import KINDS, glm_residuals, has_deviance

ROW_BUDGET = 5_000_000  # rows × simulations


def add_residuals(
    fitted: Fitted, rng: np.random.Generator, results: Results
) -> tuple[Array, Array]:
    """Add the residuals, and return each individual's row in the model and the size of its residual."""
    fit, family = fitted.fit, fitted.fit.model.family
    assert isinstance(family, Glm)
    model, places = fit.model.individuals()
    eta = model.linear_predictors(fit.theta, fit.group_effects.means)
    response = model.response
    mean = transform_of(fitted.job.spec).inverse(family.moments(response[1], eta)[0])
    rows = fit.prepared.rows[places]
    dataset = fitted.job.dataset
    columns = {"row": dataset.rows[rows] + 1, "observed": dataset.values.observed[rows]}
    location = np.where(dataset.treated[rows], eta[0] * family.unit, np.nan)
    columns |= {"fitted": mean, "location": location}
    for kind in KINDS:
        known = kind != "deviance" or has_deviance(family)
        columns[kind] = (
            glm_residuals(kind, family, response, eta, rng) if known else np.full(len(rows), np.nan)
        )
    table = results.tables["residuals"] = pd.DataFrame(columns)
    results.figures["residuals"] = lambda figure: draw_value_residuals(figure, table)
    return places, np.abs(columns["pearson"])


def add_simulated_tests(fitted: Fitted, seed: np.random.SeedSequence, results: Results) -> None:
    """Test dispersion and zeros against simulations, each refitted since residuals shrink towards a fit."""
    fit, job, family = fitted.fit, fitted.job, fitted.fit.model.family
    assert isinstance(family, Glm)
    if not family.discrete or fitted.estimator.why_no_simulation:
        return
    simulator = make_simulator(fitted, for_residuals=False)[0]
    model = simulator.model
    if (model.response[1] == 1).all() and family.bounded:
        results.note("Responses of 0 or 1 have no dispersion or excess zeros to test.")
        return
    count = min(job.spec.diagnose.replicates, max(ROW_BUDGET // model.rows, 39))
    observed = simulator.observed(fit.group_effects.means, np.random.default_rng(seed))
    simulated = simulate(job, simulator, count, seed)[0]
    excess = simulated - observed
    above, below = ((1 + (x >= -1e-9).sum(axis=0)) / (count + 1) for x in (excess, -excess))
    ratio = observed[0] / simulated[:, 0].mean()
    p_value = min(2 * min(above[0], below[0]), 1)
    results.tests += [
        ("simulated-dispersion", "rows", ratio, None, p_value),
        ("excess-zeros", "rows", observed[1] - simulated[:, 1].mean(), None, above[1]),
    ]
    source = fitted.inference.simulations
    results.note(
        f"Dispersion, as a ratio, and excess zeros, as a count, are set against {count} {source} simulations."
    )
    if above[1] < 0.05:
        finding = f"There are more zeros than this model gives (p = {above[1]:.2g})."
        mend = "Mend any overdispersion first, since it makes zeros too"
        results.warn("excess-zeros", f"{finding} {mend}; then try `zero_inflation: 1`.")

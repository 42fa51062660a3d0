"""The residuals of lifetimes, as a table and a figure."""

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.diagnostics import draw_residuals
from survmix_cli.results import Deferred, Results
from survmix_cli.simulation.time_residuals import all_residuals, time_residuals


def add_time_residuals(
    fitted: Fitted, rng: np.random.Generator, results: Results
) -> tuple[Array, Array]:
    fit, (model, places) = fitted.fit, fitted.fit.model.individuals()
    eta = model.linear_predictors(fit.theta, fit.group_effects.means)
    response = fit.time_scale.response(recorded := model.response, model.baselines)
    rows = fitted.job.dataset.rows[fit.prepared.rows[places]] + 1
    columns = {"row": rows, "event": response[1] < np.inf, fitted.job.spec.main: eta[0]}
    columns |= all_residuals(model.family, response, eta, rng)
    # To be normal, events that share a step of a baseline must be spread over it.
    if (bounds := fit.time_scale.bounds(recorded, model.baselines)) is not response:
        columns["quantile"] = time_residuals("quantile", model.family, bounds, eta, rng)
    table = results.tables["residuals"] = pd.DataFrame(columns)
    results.figures["residuals"] = Deferred(
        draw_residuals, lambda: [table, *_cox_snell_hazard(table)]
    )
    return places, table.deviance.abs().to_numpy()


def _cox_snell_hazard(residuals: pd.DataFrame) -> tuple[Array, Array]:
    """The Nelson–Aalen hazard of the Cox–Snell residuals, which are standard exponential in a true model."""
    ordered = residuals.sort_values(["cox_snell", "event"], ascending=[True, False])
    event = ordered.event.to_numpy()
    times = ordered.cox_snell.to_numpy()[event]
    hazard = np.cumsum(event / np.arange(len(event), 0, -1))[event]
    distinct, kind = np.unique(times, return_inverse=True)
    # Tied residuals share their step.
    return distinct, np.bincount(kind, hazard) / np.bincount(kind)

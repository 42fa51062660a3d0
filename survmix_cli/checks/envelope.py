"""Simulation envelopes: a fit's residuals against those of data simulated from it and refitted."""

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli.arrays import Array, slices
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.checks.progress import with_progress
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.dispatcher import choose_estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.envelope import draw_global_envelope, draw_half_normal
from survmix_cli.inference.tables import table
from survmix_cli.numerics.replicates import replicate
from survmix_cli.results import Results
from survmix_cli.simulation.simulator import Simulation
from survmix_cli.stats.rank_envelope import global_envelope

MOST_RESIDUALS = 100_000_000  # individuals × simulations


def add_envelope(fitted: Fitted, results: Results) -> Results:
    job, settings = fitted.job, fitted.job.spec.envelope
    simulator, rows = make_simulator(fitted)
    observed_seed, simulation_seed = np.random.SeedSequence(job.spec.seed).spawn(2)
    kind = str(simulator.observer.residual)
    rng = np.random.default_rng(observed_seed)
    observed = simulator.observed(fitted.fit.group_effects.means, rng)
    simulated, failed = simulate(job, simulator, settings.simulations, simulation_seed)
    rows = job.dataset.rows[rows] + 1
    test = global_envelope(np.sort(observed), simulated, settings.level)
    signed = _signed_table(observed, rows, simulated, test.lower, test.upper)
    half_normal = _half_normal_table(observed, rows, simulated, settings.level)
    results.gate_failed = test.p_value <= 1 - settings.level + 1e-12
    verdict = "misfit" if results.gate_failed else "no misfit found"
    row = kind, settings.simulations, failed, job.spec.seed, verdict
    summary = table([row], ("residual", "simulations", "failed", "seed", "verdict"))
    results.tables |= {"envelope": half_normal, "global_envelope": signed, "simulations": summary}
    results.tests.append(("global-envelope", kind, test.extreme_rank, None, test.p_value))
    results.figures = {
        "envelope": lambda figure: draw_half_normal(figure, half_normal, kind, settings.level),
        "global_envelope": lambda figure: draw_global_envelope(
            figure, signed, kind, settings.level, test.p_value
        ),
    }
    _explain(fitted, results, test.p_value, failed)
    return results


def check_possible(job: Job) -> None:
    if reason := choose_estimator(job, make_random_part(job)).why_no_simulation:
        raise job.loaded.source.error(("method",), reason)
    individuals, simulations = int(job.dataset.weights.sum()), job.spec.envelope.simulations
    if individuals * simulations > MOST_RESIDUALS:
        message = (
            f"{simulations:,} simulations of {individuals:,} individuals is over the limit of "
            f"{MOST_RESIDUALS:,} residuals. Use fewer `simulations`, or a `subset` of the data."
        )
        raise job.loaded.source.error(("envelope", "simulations"), message)


def make_simulator(fitted: Fitted, for_residuals: bool = True) -> tuple[Simulation, Array]:
    """A simulator of every individual that the fit rests on, and each one's row in the data set."""
    model, places = fitted.fit.model.individuals()
    rows = fitted.fit.prepared.rows[places]
    observer = fitted.outcome.observer(fitted, model, rows, for_residuals)
    return fitted.inference.simulator(model, observer), rows


def simulate(
    job: Job, simulator: Simulation, total: int, seed: np.random.SeedSequence
) -> tuple[Array, int]:
    model, batch = simulator.model, simulator.batch_size
    curves, done, failed = np.empty((total, model.rows if simulator.observer.residual else 2)), 0, 0
    parts = replicate(simulator, total, batch, seed, job.jobs, simulator.compiled)
    doing = "Simulating and refitting"
    for part in with_progress(parts, job.progress, doing, total, lambda part: len(part.residuals)):
        curves[done : done + len(part.residuals)] = part.residuals
        done, failed = done + len(part.residuals), failed + part.failed
        if part.gave_up:
            raise EstimationError(
                f"{failed} of {failed + done} simulated data sets could not be refitted, so there is "
                f"no envelope to trust. The model asks more than data of this size can tell: use "
                f"fewer terms or a simpler distribution."
            )
    return curves, failed


def _band(rows: Array, quantile: Array, residual: Array, band: list[Array]) -> pd.DataFrame:
    lower, median, upper = band
    columns = {"rank": np.arange(1, len(rows) + 1), "row": rows, "quantile": quantile}
    columns |= {"residual": residual, "lower": lower, "median": median, "upper": upper}
    return pd.DataFrame(columns | {"outside": (residual < lower) | (residual > upper)})


def _quantiles(curves: Array, shares: list[float]) -> Array:
    """At each rank, as `np.quantile` has them. Sorting is several times quicker than its partitions."""
    below, rest = np.divmod(np.multiply(shares, len(curves) - 1), 1)
    low, quantiles = below.astype(int), np.empty((len(shares), curves.shape[1]))
    for ranks in slices(curves.shape[1], 1024):
        ordered = np.sort(curves[:, ranks].T)
        gaps = ordered[:, np.minimum(low + 1, len(curves) - 1)] - ordered[:, low]
        quantiles[:, ranks] = (ordered[:, low] + rest * gaps).T
    return quantiles


def _half_normal_table(
    observed: Array, rows: Array, simulated: Array, level: float
) -> pd.DataFrame:
    n, order = len(observed), np.argsort(np.abs(observed), kind="stable")
    quantile = special.ndtri((np.arange(1, n + 1) + n - 1 / 8) / (2 * n + 1 / 2))
    sizes = np.abs(simulated)
    sizes.sort(axis=1)
    band = _quantiles(sizes, [(1 - level) / 2, 0.5, (1 + level) / 2])
    return _band(rows[order], quantile, np.abs(observed)[order], list(band))


def _signed_table(
    observed: Array, rows: Array, simulated: Array, lower: Array, upper: Array
) -> pd.DataFrame:
    n, order = len(observed), np.argsort(observed, kind="stable")
    quantile = special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    band = [lower, _quantiles(simulated, [0.5])[0], upper]
    return _band(rows[order], quantile, observed[order], band)


def _explain(fitted: Fitted, results: Results, p_value: float, failed: int) -> None:
    outside, simulations = results.tables["envelope"].outside, fitted.job.spec.envelope.simulations
    results.note(
        f"{outside.sum()} of {len(outside)} residuals lie outside the half-normal band. A true model "
        f"usually has some outside, so take the verdict from the global test: p = {p_value:.3g}."
    )
    for note in (*fitted.inference.envelope_notes, *fitted.outcome.envelope_notes):
        results.note(note)
    if fitted.fit.prepared.aside.any():
        results.note("Rows with an infinite estimate are fitted perfectly, and left out here.")
    if results.gate_failed:
        finding = "The residuals are unlike those of data from this model"
        mend = "Try another distribution, or more terms in its predictors."
        results.warn("misfit", f"{finding} (global test, p = {p_value:.3g}). {mend}")
    if failed:
        finding = f"{failed} of {failed + simulations} refits found no maximum"
        results.warn("failed-refits", f"{finding}, and were replaced by new simulations.")

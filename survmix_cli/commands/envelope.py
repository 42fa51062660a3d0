"""`survmix envelope`: residuals against those of simulations from the fit, each one refitted."""

import numpy as np
import pandas as pd
from scipy import special

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import as_factor, treatments
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.glms.glm import Glm
from survmix_cli.figures.envelope import draw_global_envelope, draw_half_normal
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.model.model import Model
from survmix_cli.numerics.replicates import replicate
from survmix_cli.results import Results
from survmix_cli.simulation.follow_up import FollowUpScheme
from survmix_cli.simulation.simulator import PosteriorSimulator, Simulator
from survmix_cli.simulation.value_residuals import has_deviance
from survmix_cli.spec.schema import UNIT
from survmix_cli.stats.rank_envelope import global_envelope
from survmix_cli.summaries.fit_summary import fit_and_describe, table

MOST_RESIDUALS = 100_000_000  # individuals × simulations
BATCH_ROWS = 33_000


def run(job: Job) -> Results:
    check_possible(job)
    return add_envelope(*fit_and_describe(job))


def add_envelope(fitted: Fitted, results: Results) -> Results:
    job, settings = fitted.job, fitted.job.spec.envelope
    simulator, rows = make_simulator(fitted)
    own_seed, simulation_seed = np.random.SeedSequence(job.spec.seed).spawn(2)
    kind = str(simulator.residual)
    observed = simulator.observed(fitted.fit.group_effects.means, np.random.default_rng(own_seed))
    simulated, failed = simulate(job, simulator, settings.simulations, simulation_seed)
    rows = job.dataset.rows[rows] + 1
    test = global_envelope(np.sort(observed), simulated, settings.level)
    signed = _signed_table(observed, rows, simulated, test.lower, test.upper)
    half_normal = _half_normal_table(observed, rows, simulated, settings.level)
    results.gate_failed = test.p_value <= 1 - settings.level + 1e-12
    verdict = "misfit" if results.gate_failed else "no misfit found"
    results.tables |= {
        "envelope": half_normal,
        "global_envelope": signed,
        "simulations": table(
            [(kind, settings.simulations, failed, job.spec.seed, verdict)],
            ("residual", "simulations", "failed", "seed", "verdict"),
        ),
    }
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
    if job.spec.cluster:
        message = (
            "a marginal model does not say how the rows of a cluster vary together, so nothing can be "
            "simulated from it. Check the same terms with `random` in place of `method`."
        )
        raise job.loaded.source.error(("method",), message)
    individuals, simulations = int(job.dataset.weights.sum()), job.spec.envelope.simulations
    if individuals * simulations > MOST_RESIDUALS:
        message = (
            f"{simulations:,} simulations of {individuals:,} individuals is over the limit of "
            f"{MOST_RESIDUALS:,} residuals. Use fewer `simulations`, or a `subset` of the data."
        )
        raise job.loaded.source.error(("envelope", "simulations"), message)


def make_simulator(fitted: Fitted, for_residuals: bool = True) -> tuple[Simulator, Array]:
    """A simulator of every individual that the fit rests on, and each one's row in the data set."""
    fit, family, kind = fitted.fit, fitted.fit.model.family, fitted.job.spec.envelope.residual
    model, places = fit.model.individuals()
    rows, start = fit.prepared.rows[places], off_the_boundary(fit.model, fit.theta)
    if for_residuals and isinstance(family, Glm) and not has_deviance(family):
        if kind == "deviance":
            message = "this distribution has no best fit to a single row, and so no deviance. Use `quantile`."
            raise fitted.job.loaded.source.error(("envelope", "residual"), message)
        kind = "quantile"
    follow_up = None if isinstance(family, Glm) else _follow_up(fitted, model, rows)
    residual = (kind or "deviance") if for_residuals else None
    parts = model, fit.theta, start, fit.maximum.working, fit.time_scale, follow_up, residual
    return PosteriorSimulator(*parts, fit.draws) if fit.draws else Simulator(*parts), rows


def _follow_up(fitted: Fitted, model: Model, rows: Array) -> FollowUpScheme:
    dataset, spec = fitted.job.dataset, fitted.job.spec
    codes = [
        as_factor(dataset.columns[name]).codes[rows]
        for name in [
            *treatments(dataset, fitted.formulas),
            *spec.strata,
            *([UNIT] if spec.response.counts else []),
        ]
    ]
    strata = cross_codes([*codes, *(grouping.codes for grouping in model.groupings)], len(rows))[0]
    times = dataset.lifetimes[rows]
    every = spec.response.checked_every
    end = spec.response.censor_at
    if spec.is_cox:  # its baseline keeps the inspections, and ends with the data
        times, every, end = times.at_inspections, None, times.last_seen.max()
    if spec.incidence:  # the cured must be censored some time
        end = end or times.last_seen.max()
    return FollowUpScheme(times.lower, times.upper, times.entered, strata, every, end)


def batch_size(job: Job, simulator: Simulator) -> int:
    model = simulator.model
    one_at_a_time = job.spec.is_cox or (model.effects and not simulator.like.approximate_hessian)
    return min(BATCH_ROWS // model.rows, 25 if one_at_a_time else 500 if model.effects else 250)


def simulate(
    job: Job, simulator: Simulator, total: int, seed: np.random.SeedSequence
) -> tuple[Array, int]:
    model, batch = simulator.model, batch_size(job, simulator)
    curves, done, failed = np.empty((total, model.rows if simulator.residual else 2)), 0, 0
    job.progress("Simulating and refitting", 0, total)
    for part in replicate(simulator, total, batch, seed, job.jobs):
        curves[done : done + len(part.residuals)] = part.residuals
        done, failed = done + len(part.residuals), failed + part.failed
        if part.gave_up:
            raise EstimationError(
                f"{failed} of {failed + done} simulated data sets could not be refitted, so there is "
                f"no envelope to trust. The model asks more than data of this size can tell: use "
                f"fewer terms or a simpler distribution."
            )
        job.progress("Simulating and refitting", done, total)
    return curves, failed


def _band(rows: Array, quantile: Array, residual: Array, band: list[Array]) -> pd.DataFrame:
    lower, median, upper = band
    columns = {"rank": np.arange(1, len(rows) + 1), "row": rows, "quantile": quantile}
    columns |= {"residual": residual, "lower": lower, "median": median, "upper": upper}
    return pd.DataFrame(columns | {"outside": (residual < lower) | (residual > upper)})


def _half_normal_table(
    observed: Array, rows: Array, simulated: Array, level: float
) -> pd.DataFrame:
    n, order = len(observed), np.argsort(np.abs(observed), kind="stable")
    quantile = special.ndtri((np.arange(1, n + 1) + n - 1 / 8) / (2 * n + 1 / 2))
    sizes = np.abs(simulated)
    sizes.sort(axis=1)
    band = np.quantile(sizes, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0, overwrite_input=True)
    return _band(rows[order], quantile, np.abs(observed)[order], list(band))


def _signed_table(
    observed: Array, rows: Array, simulated: Array, lower: Array, upper: Array
) -> pd.DataFrame:
    n, order = len(observed), np.argsort(observed, kind="stable")
    quantile = special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    return _band(
        rows[order], quantile, observed[order], [lower, np.median(simulated, axis=0), upper]
    )


def _explain(fitted: Fitted, results: Results, p_value: float, failed: int) -> None:
    outside, simulations = results.tables["envelope"].outside, fitted.job.spec.envelope.simulations
    results.note(
        f"{outside.sum()} of {len(outside)} residuals lie outside the half-normal band. A true model "
        f"usually has some outside, so take the verdict from the global test: p = {p_value:.3g}."
    )
    if fitted.fit.draws:
        results.note(
            "The simulations are from the posterior predictive distribution, which makes the test cautious."
        )
    if fitted.fit.prepared.aside.any():
        results.note("Rows with an infinite estimate are fitted perfectly, and left out here.")
    if fitted.job.spec.is_cox:
        results.note(
            "A free baseline fits any shape, so this test is weak. `diagnose` tests proportional hazards."
        )
    if results.gate_failed:
        results.warn(
            "misfit",
            f"The residuals are unlike those of data from this model (global test, p = {p_value:.3g}). "
            f"Try another distribution, or more terms in its predictors.",
        )
    if failed:
        results.warn(
            "failed-refits",
            f"{failed} of {failed + simulations} refits found no maximum, and were replaced by new "
            f"simulations.",
        )

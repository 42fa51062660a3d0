"""Why a model has no estimate, in plain words."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import describe_rows
from survmix_cli.assembly.job import Job
from survmix_cli.data.design import Design
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.likelihoods.convergence import FLAT


def explain_failure(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    if failure.solution.converged:  # but only by a rule that is too coarse
        reason = "the integral over the random effects was still changing at the most quadrature points allowed."
        return f"{reason} Use fewer random effects, or `method: laplace` for a rougher answer."
    if failure.prepared.model.laws:
        return (
            "the search found no maximum with this distribution of random effects. Its shape takes some dozens "
            "of groups to tell. Fit the model with `normal` effects first, and check those with `diagnose`."
        )
    return job.outcome.explain_failure(designs, failure)


def in_dataset(job: Job, prepared: Prepared, rows: Array) -> Array:
    chosen = np.zeros(len(job.dataset.rows), bool)
    chosen[prepared.rows] = rows
    return chosen


def flat_part(job: Job, designs: dict[str, Design], failure: NoMaximum) -> str:
    """Name what moves along the flattest direction."""
    prepared, model, solution = failure.prepared, failure.prepared.model, failure.solution
    values, vectors = np.linalg.eigh(-solution.hessian + np.diag(solution.held * 1.0))
    flat = vectors[:, values <= max(values[0], FLAT)]
    parts_of_theta = zip(model.spans, model.designs, strict=True)
    moves = [np.abs(flat[span].T @ x).max(axis=0) for span, x in parts_of_theta]
    largest = max(1.0, *(move.max() for move in moves))
    moving = [name for name, move in zip(designs, moves, strict=True) if move.max() > largest / 50]
    if not moving:
        return "the random effects"
    parts = [f"`{name}`" for name in moving]
    parts += ["the random effects"] * bool(np.abs(flat[model.coefficients :]).max(initial=0) > 0.02)
    rows = in_dataset(job, prepared, np.max(moves, axis=0) > largest / 50)
    return f"{' and '.join(parts)} for {describe_rows(job, [designs[n] for n in moving], rows)}"

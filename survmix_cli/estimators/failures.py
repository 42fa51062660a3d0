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
        return (
            "the integral over the random effects was still changing at the most quadrature points "
            "allowed. Use fewer random effects, or `method: laplace` for a rougher answer."
        )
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
    prepared = failure.prepared
    model, solution = prepared.model, failure.solution
    values, vectors = np.linalg.eigh(-solution.hessian + np.diag(solution.held * 1.0))
    flat = vectors[:, values <= max(values[0], FLAT)]
    moves = [
        np.abs(flat[s].T @ x).max(axis=0) for s, x in zip(model.spans, model.designs, strict=True)
    ]
    largest = max(1.0, *(move.max() for move in moves))
    names = [name for name, move in zip(designs, moves, strict=True) if move.max() > largest / 50]
    rows = np.max(moves, axis=0) > largest / 50
    parts = [f"`{name}`" for name in names]
    if np.abs(flat[model.coefficients :]).max(initial=0) > 0.02:
        parts.append("the random effects")
    if not names:
        return "the random effects"
    which = describe_rows(job, [designs[name] for name in names], in_dataset(job, prepared, rows))
    return f"{' and '.join(parts)} for {which}"

"""The one solver: safeguarded Newton result on a batch of independent problems."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from survmix_cli.arrays import Array

LARGE = 60  # rows of a matrix that is worth a call to LAPACK of its own


class Evaluation(NamedTuple):
    value: Array  # (batch,)
    gradient: Array  # (batch, parameters)
    hessian: Array  # (batch, parameters, parameters), or whatever `direction` reads

    @staticmethod
    def zeros(batch: int, size: int) -> Evaluation:
        return Evaluation(np.zeros(batch), np.zeros((batch, size)), np.zeros((batch, size, size)))


class NewtonResult(NamedTuple):
    """Where each problem stopped. `step` is the Newton step left, and `gain` what it would add."""

    point: Array
    value: Array
    gradient: Array
    hessian: Array
    step: Array
    gain: Array
    settled: Array


Objective = Callable[[Array, Array], Evaluation]
"""Evaluates points, one for each listed member of the batch."""

Direction = Callable[[Array, Array], tuple[Array, Array]]


def positive_inverse(matrices: Array) -> tuple[Array, Array, Array]:
    """Inverses and log-determinants of symmetric matrices, and whether each is semi-definite.

    A negative eigenvalue counts by its size, so a step built on the inverse still climbs.
    """
    size = matrices.shape[-1]
    finite = np.asarray(np.isfinite(matrices).all(axis=(-2, -1)))
    if not finite.all():
        matrices = np.where(finite[..., None, None], matrices, np.eye(size))
    if size == 1:
        magnitude = np.maximum(np.abs(matrices), 1e-14)
        return 1 / magnitude, np.log(magnitude[..., 0, 0]), finite & (matrices[..., 0, 0] > -1e-7)
    if size == 2 and matrices.size > 100:
        return _two_by_two(matrices, finite)
    try:
        inverse, pivots = (_by_cholesky if size > LARGE else _all_at_once)(matrices)
        return inverse, 2 * np.log(pivots).sum(-1), finite
    except np.linalg.LinAlgError:
        inverse, log_determinant, definite = _by_eigenvalues(matrices)
    return inverse, log_determinant, finite & definite


def _all_at_once(matrices: Array) -> tuple[Array, Array]:
    pivots = np.diagonal(np.linalg.cholesky(matrices), axis1=-2, axis2=-1)
    return np.linalg.inv(matrices), pivots


def _by_cholesky(matrices: Array) -> tuple[Array, Array]:
    """Inverting the Cholesky factor takes a third of the arithmetic of a general inverse."""
    inverses, pivots = matrices.copy(), np.empty(matrices.shape[:-1])
    for index in np.ndindex(matrices.shape[:-2]):
        matrix = inverses[index].T  # in Fortran's order, so that LAPACK works in place
        if lapack.dpotrf(matrix, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError
        pivots[index] = matrix.diagonal()
        lapack.dpotri(matrix, overwrite_c=True)
        matrix += np.triu(matrix, 1).T
    return inverses, pivots


def _two_by_two(matrices: Array, finite: Array) -> tuple[Array, Array, Array]:
    """LAPACK spends longer on being called, for each, than on the sums."""
    a, b, c = matrices[..., 0, 0], matrices[..., 1, 0], matrices[..., 1, 1]
    determinant = a * c - b * b
    adjugate = np.stack([c, -b, -b, a], axis=-1).reshape(matrices.shape)
    inverse = adjugate / determinant[..., None, None]
    log_determinant, definite = np.log(determinant), finite.copy()
    if (other := ~((a > 0) & (determinant > 1e-12 * a * c))).any():
        inverse[other], log_determinant[other], sound = _by_eigenvalues(matrices[other])
        definite[other] &= sound
    return inverse, log_determinant, definite


def _by_eigenvalues(matrices: Array) -> tuple[Array, Array, Array]:
    values, vectors = np.linalg.eigh(matrices)
    magnitude = np.maximum(np.abs(values), 1e-14 * (1 + np.abs(values).max(-1, keepdims=True)))
    inverse = (vectors / magnitude[..., None, :]) @ vectors.mT
    return inverse, np.log(magnitude).sum(-1), values[..., 0] > -1e-7


def concave(hessians: Array) -> Array:
    """With any upward curvature turned down."""
    hessians = np.where(np.isfinite(hessians), (hessians + hessians.mT) / 2, 0)
    try:
        np.linalg.cholesky(-hessians)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(hessians)
        return -(vectors * np.maximum(np.abs(values), 1e-6)[:, None, :]) @ vectors.mT
    return hessians


def newton_direction(gradient: Array, hessian: Array) -> tuple[Array, Array]:
    inverse, _, definite = positive_inverse(-hessian)
    return np.einsum("bij,bj->bi", inverse, gradient), definite


def confined(objective: Objective, free: Array) -> Objective:
    """Each member's Newton steps then lie in the range of its own projection."""
    held = np.eye(free.shape[-1]) - free

    def within(points: Array, members: Array) -> Evaluation:
        (value, gradient, hessian), onto = objective(points, members), free[members]
        gradient = np.einsum("bij,bj->bi", onto, gradient)
        return Evaluation(value, gradient, onto @ hessian @ onto - held[members])

    return within


def maximise(
    objective: Objective,
    start: Array,
    tolerance: float,
    iterations: int = 200,
    noise: float = 1e-6,
    direction: Direction = newton_direction,
) -> NewtonResult:
    """Climb until a Newton step would add less than `tolerance`.

    Steps are cut to a radius that grows with success. `noise` is how far the value may disagree
    with its derivatives: a step that loses less than that is kept if it nears a stationary point.
    """

    def evaluate(points: Array, members: Array) -> NewtonResult:
        value, gradient, hessian = objective(points, members)
        step, definite = direction(gradient, hessian)
        gain = np.einsum("bi,bi->b", gradient, step) / 2
        value = np.where(np.isfinite(value + gain), value, -np.inf)
        settled = definite & (gain < tolerance) & (value > -np.inf)
        return NewtonResult(points, value, gradient, hessian, step, gain, settled)

    here = evaluate(start.astype(float), np.arange(len(start)))
    radius, stretch = np.ones(len(start)), np.ones(len(start))
    active = np.flatnonzero(~here.settled & (here.value > -np.inf))
    for _ in range(iterations):
        if not len(active):
            break
        step, gain = here.step[active], here.gain[active]
        length = np.abs(step).max(axis=1)
        fraction = np.minimum(stretch[active], radius[active] / np.maximum(length, 1e-300))
        trial = evaluate(here.point[active] + fraction[:, None] * step, active)
        rise = trial.value - here.value[active]
        accepted = (rise > 0) | ((rise > -noise) & (trial.gain < gain / 2))
        moved = fraction * length
        radius[active] = np.where(accepted, np.maximum(radius[active], 2 * moved), moved / 3)
        # On an exponential wall Newton repeats the same short step: lengthen it.
        repeats = accepted & (np.abs(trial.step - step).max(axis=1) < 0.2 * length)
        stretch[active] = np.where(repeats & (fraction >= 1), 2 * fraction, 1.0)
        for known, new in zip(here, trial, strict=True):
            known[active[accepted]] = new[accepted]
        stalled = ~accepted & ((fraction * gain < tolerance / 10) | (moved < 1e-12))
        active = active[~here.settled[active] & ~stalled]
    return here

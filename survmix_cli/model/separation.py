"""Estimates that are infinite, found from the data rather than from a stalled search.

A treatment without events is fitted ever better as its location grows. In general that happens
along any direction that leaves the timed rows alone and moves censored rows only the open way.
"""

from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.basis import null_space
from survmix_cli.numerics.newton import Evaluation, maximise

SAMPLE = 2000


@dataclass(frozen=True)
class Separation:
    sides: Array  # the infinity that each row runs to, or 0
    free: Array  # (coefficients, k): directions that change only those rows
    margins: Array  # (distinct rows, k): how far each direction moves them the open way
    direction: Array  # one that moves them all

    @property
    def rows(self) -> Array:
        return self.sides != 0

    def side(self, contrast: Array) -> int:
        """+1 or −1 if the contrast must run to that infinity, or 0 if it may go either way."""
        along = contrast @ self.free
        if not (length := np.linalg.norm(along)) > 1e-9:
            return 0
        along = along / length
        sign = 1 if contrast @ self.direction > 0 else -1
        bounds = np.zeros(len(self.margins))
        least = _linear_programme(sign * along, -self.margins, bounds, (-1, 1))
        return sign if sign * along @ least > -1e-7 else 0


def find_separation(design: Array, open_side: Array) -> Separation | None:
    """`design` is orthonormal, (columns, rows); `open_side` is the family's."""
    timed = np.flatnonzero(open_side == 0)
    every = slice(None, None, max(1, len(open_side) // SAMPLE))
    if len(timed) < len(design) + 20 and is_pinned(design[:, every], open_side[every]):
        return None
    free = null_space(design[:, timed[:: max(1, len(timed) // SAMPLE)]].T)
    if free.size:
        free = free @ null_space(design[:, timed].T @ free)
    limit = SAMPLE
    while free.size:
        margins = (design.T @ free) * open_side[:, None]
        moved = np.abs(margins).max(axis=1) > 1e-7
        if not moved.any():
            break
        distinct = margins[moved][np.unique(margins[moved].round(9), axis=0, return_index=True)[1]]
        sample = distinct[:: max(1, len(distinct) // limit)]
        direction, separable = _separate(sample)
        if not separable.all():  # rows that cannot move act as timed ones
            free = free @ null_space(sample[~separable], 1e-7)
        elif (distinct @ direction > 1e-7).all():
            return Separation(moved * open_side, free, distinct, free @ direction)
        else:
            limit *= 4
    return None


def is_pinned(design: Array, open_side: Array) -> bool:
    """A quick proof that nothing is infinite or undetermined: Σ exp(−margin) has a least value."""
    free = null_space(design[:, open_side == 0].T)
    margins = (design.T @ free) * open_side[:, None]

    def objective(direction: Array) -> Evaluation:
        terms = np.exp(-margins @ direction)
        return Evaluation(-terms.sum(), terms @ margins, -(margins.T * terms) @ margins)

    found = maximise(objective, np.zeros(free.shape[1]), 1e-10, iterations=30)
    return bool(found.settled and np.linalg.eigvalsh(-found.hessian).min(initial=1) > 1e-3)


def _separate(margins: Array) -> tuple[Array, Array]:
    """A direction that moves as many rows as possible the open way and none the other."""
    from scipy import sparse

    rows, k = margins.shape
    constraints = sparse.hstack([sparse.csr_array(-margins), sparse.eye_array(rows)])
    cost = np.r_[np.zeros(k), -np.ones(rows)]
    bounds = [(-1e5, 1e5)] * k + [(0, 1)] * rows
    solution = _linear_programme(cost, constraints, np.zeros(rows), bounds)
    separable = solution[k:] > 0.5
    if separable.all():  # the shortest such direction
        both = np.hstack([-margins, margins])
        parts = _linear_programme(np.ones(2 * k), both, -np.full(rows, 0.5), (0, None))
        if parts is not None:
            return parts[:k] - parts[k:], separable
    return solution[:k], separable


def fits_exactly(design: Array, lower: Array, upper: Array) -> bool:
    """Whether some coefficients put every row's location within its bounds.

    If the bounds include an exact time, the likelihood grows without limit as their σ → 0.
    """
    exact = lower == upper
    coefficients = np.linalg.lstsq(design[:, exact].T, lower[exact], rcond=1e-10)[0]
    if np.abs(coefficients @ design[:, exact] - lower[exact]).max() > 1e-9:
        return False
    constraints, bounds = np.vstack([design.T, -design.T]), np.r_[upper, -lower] + 1e-9
    finite = np.isfinite(bounds)
    cost = np.zeros(len(design))
    return _linear_programme(cost, constraints[finite], bounds[finite], (None, None)) is not None


def _linear_programme(cost: Array, constraints: object, limits: Array, bounds: object) -> Array:
    from scipy.optimize import linprog

    return linprog(cost, constraints, limits, bounds=bounds).x

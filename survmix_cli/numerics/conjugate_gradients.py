"""Solves with a matrix of groups by groups that is only ever multiplied by."""

from collections.abc import Callable

import numpy as np

from survmix_cli.arrays import Array

MOST_STEPS = 300


def solve(multiply: Callable[[Array], Array], targets: Array, tolerance: float = 1e-6) -> Array:
    """One solution for each column; NaN if the matrix proves not to be positive definite.

    SciPy's solver takes one column at a time, and a product costs little more for several.
    """
    solution = np.zeros_like(targets)
    residual = targets.copy()
    direction = targets.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    enough = tolerance**2 * size + 1e-290
    for _ in range(MOST_STEPS):
        if not (unsolved := size > enough).any():
            return solution
        moved = multiply(direction)
        curvature = np.einsum("ij,ij->j", direction, moved)
        if not (curvature[unsolved] > 0).all():
            break
        length = np.divide(size, curvature, out=np.zeros_like(size), where=unsolved)
        solution += length * direction
        residual -= length * moved
        before, size = size, np.einsum("ij,ij->j", residual, residual)
        direction = residual + direction * (size / np.maximum(before, 1e-300))
    return np.full_like(targets, np.nan)

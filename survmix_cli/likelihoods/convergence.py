"""The one convergence verdict."""

from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.numerics.basis import exceeds
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import NewtonResult, maximise

FLAT = 1e-3  # curvature in orthonormal coordinates: a standard error over 30 on the log scale


@dataclass(frozen=True)
class Solution:
    """Where a search ended. It is an estimate only if `converged`."""

    theta: Array
    loglik: float
    hessian: Array
    held: Array  # parameters fixed on the boundary
    levelled: bool  # the likelihood stopped rising, though perhaps only in a limit
    converged: bool

    @property
    def merit(self) -> float:
        """For choosing among searches: the highest, and of equals the one that converged."""
        return self.loglik + 1e-4 * self.converged

    @property
    def covariance(self) -> Array:
        free, covariance = np.ix_(~self.held, ~self.held), np.zeros_like(self.hessian)
        covariance[free] = np.linalg.inv(-self.hessian[free])
        return covariance


def check_convergence(likelihood: Likelihood, current: NewtonResult) -> Solution:
    """A maximum has no gradient, curves down in every direction, and is not still sliding away."""
    if current.settled and likelihood.approximate_hessian:
        nearer = current.point + current.step * (np.abs(current.step).max(initial=0) < 0.02)
        tolerance = max(1e-7, likelihood.tolerance / 10)
        current = maximise(likelihood.exactly, nearer, tolerance, iterations=10)
    solution = _solution(likelihood.model, current)
    redundant = solution.held & (solution.theta != 0)
    if solution.converged and not _curves_down(solution.hessian, redundant, 0.02):
        # A ridge shows a little curvature just off its crest, so get right onto it.
        closer = maximise(likelihood.exactly, solution.theta, 1e-16, 8, likelihood.noise)
        return _solution(likelihood.model, closer._replace(settled=closer.gain < 1e-7))
    return solution


def _solution(model: Model, current: NewtonResult) -> Solution:
    point, value, gradient, hessian, step, gain, settled = current
    if not settled:
        return Solution(point, float(value), hessian, np.zeros(len(point), bool), False, False)
    zero, held = _on_the_boundary(model, point + step, hessian)
    if held.any():  # what is held may be redundant, and would make the step arbitrary
        step = np.zeros(len(point))
        step[~held] = positive_inverse(-hessian[np.ix_(~held, ~held)])[0] @ gradient[~held]
    diverging = np.abs(step).max(initial=0) > 0.02 or any(
        np.abs(step[span] @ design).max() > 0.02
        for span, design in zip(model.spans, model.designs, strict=True)
    )
    # A variance at zero counts too: the likelihood must fall as it leaves zero.
    falls = not zero.any() or _curves_down(hessian, held & ~zero, FLAT / 100)
    converged = not diverging and falls and _curves_down(hessian, held, FLAT)
    theta = np.where(zero, 0.0, point + step) if converged else point
    return Solution(theta, float(value + gain), hessian, held, True, bool(converged))


def _curves_down(hessian: Array, held: Array, least: float) -> bool:
    """By more than this, in every direction that is not held."""
    return exceeds(-hessian[np.ix_(~held, ~held)], least)


def _on_the_boundary(model: Model, theta: Array, hessian: Array) -> tuple[Array, Array]:
    """Entries of L that are zero, and those too that a zero on the diagonal makes redundant."""
    (rows, columns), fixed = model.entries, np.zeros(model.coefficients, bool)
    negligible = (theta**2 * np.abs(np.diag(hessian)) < 2e-5) & (np.abs(theta) < 0.05)
    nothing = model.factor(~negligible) == 0
    singular, absent = np.diag(nothing), nothing.all(axis=1)
    zero = absent[rows] | (singular[rows] & (rows == columns))
    # A shape is held too if it makes no difference: on its bound, or with nothing to shape.
    flat = np.abs(np.diag(hessian)) < 2 * FLAT
    idle = np.array([f or absent[d] for d, _, span in model.laws for f in flat[span]], bool)
    held = np.concatenate([fixed, zero | singular[columns], idle])
    return np.concatenate([fixed, zero, np.zeros_like(idle)]), held

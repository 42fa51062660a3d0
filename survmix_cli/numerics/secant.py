"""A Hessian that is carried from step to step by the BFGS update, and worked out afresh after a long one."""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import copy
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct, Vector
from survmix_cli.numerics.dense import dot, make_concave, scratch_for
from survmix_cli.numerics.newton import Search, advance_by_hessian

FAR = 9.0  # the square of a step, in standard errors, over which the Hessian cannot be carried


class LastPoint(Struct):
    """The last evaluation that was no wild trial. Its value is NaN if no secant can start from it."""

    theta: Vector
    value: float
    gradient: Vector
    hessian: Matrix
    step: Vector  # to the present point
    expected: Vector  # the change in the gradient, by `hessian`
    change: Vector
    scratch: Vector

    def __init__(self, theta: Array, hessian: Array) -> None:
        self.theta, self.value, self.hessian = theta.copy(), np.nan, hessian.copy()
        self.gradient, self.step, self.expected, self.change = np.zeros((4, len(theta)))
        self.scratch = scratch_for(len(theta))

    def copy(self) -> LastPoint:
        return LastPoint(self.theta, self.hessian)


@kernel
def is_far(last: LastPoint, theta: Array) -> bool:
    """Whether the Hessian must be worked out afresh at θ. This comes before `carry_hessian`."""
    for i in range(len(theta)):
        last.step[i] = theta[i] - last.theta[i]
    for i in range(len(theta)):
        last.expected[i] = dot(last.hessian[i], last.step)
    return not -dot(last.step, last.expected) < FAR


@kernel
def carry_hessian(
    last: LastPoint, theta: Array, value: float, gradient: Array, hessian: Array, fresh: bool
) -> None:
    """Make a `fresh` Hessian concave, or else put the updated one in its place."""
    # A wild trial step says nothing about the curvature at the current point.
    drop = -5 - abs(dot(last.gradient, last.step))
    sane = math.isfinite(value) and not value - last.value < drop
    if fresh:
        make_concave(hessian, last.scratch)
    elif not (sane and math.isfinite(last.value) and _bfgs(last, gradient, hessian)):
        copy(hessian, last.hessian)
    if sane:
        last.value = value
        copy(last.theta, theta)
        copy(last.gradient, gradient)
        copy(last.hessian, hessian)


@inner
def advance_by_secant(search: Search, last: LastPoint, value: float, fresh: bool) -> bool:
    carry_hessian(last, search.trial, value, search.trial_gradient, search.trial_hessian, fresh)
    return advance_by_hessian(search, value)


@inner
def restore(last: LastPoint, other: LastPoint) -> None:
    """Start from another's Hessian."""
    last.value = math.nan
    copy(last.theta, other.theta)
    copy(last.hessian, other.hessian)


@inner
def _bfgs(last: LastPoint, gradient: Array, hessian: Array) -> bool:
    """The update, with Powell's damping to keep it concave. False if it is not finite."""
    step, expected, change = last.step, last.expected, last.change
    predicted, observed = dot(step, expected), dot(step, gradient) - dot(step, last.gradient)
    damping = 0.8 * predicted / (predicted - observed) if observed > 0.2 * predicted else 1.0
    for i in range(len(step)):
        change[i] = damping * (gradient[i] - last.gradient[i]) + (1 - damping) * expected[i]
    gained, lost = 1 / dot(step, change), 1 / predicted
    for i in range(len(step)):
        for j in range(len(step)):
            update = change[i] * change[j] * gained - expected[i] * expected[j] * lost
            hessian[i, j] = last.hessian[i, j] + update
    return math.isfinite(gained + lost)

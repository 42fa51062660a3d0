"""The one solver: Newton's method, safeguarded.

A search says where to look next, and is told what was found there. So the same steps serve a function
in Python and one inside a kernel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import copy
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct, Vector
from survmix_cli.numerics.dense import dot, invert, scratch_for


class Evaluation(NamedTuple):
    value: float
    gradient: Array
    hessian: Array

    @staticmethod
    def impossible(size: int) -> Evaluation:
        return Evaluation(-np.inf, np.zeros(size), np.zeros((size, size)))


class NewtonResult(NamedTuple):
    """Where a search stopped. `step` is the Newton step left, and `gain` what it would add."""

    point: Array
    value: float
    gradient: Array
    hessian: Array
    step: Array
    gain: float
    settled: bool


Objective = Callable[[Array], Evaluation]


class Search(Struct):
    """It climbs until a Newton step would add less than `tolerance`. The fields of a result are the best so far.

    `noise` is how far the value may disagree with its derivatives: a step that loses less than that is
    kept if it nears a stationary point.
    """

    point: Vector
    value: float
    gradient: Vector
    hessian: Matrix
    step: Vector
    gain: float
    settled: bool
    trial: Vector  # where to look next
    trial_gradient: Vector
    trial_hessian: Matrix
    trial_step: Vector
    inverse: Matrix
    scratch: Vector
    tolerance: float
    noise: float
    steps_left: int
    radius: float  # of the longest step allowed; it grows with success
    fraction: float  # of `step`, that led to `trial`; zero at the start

    def __init__(self, size: int, noise: float = 1e-6, dense: bool = True) -> None:
        """Unless it is `dense`, it holds no Hessian, and the caller finds each step."""
        vectors, matrices = np.zeros((6, size)), np.zeros((3, size * dense, size * dense))
        self.point, self.gradient, self.step, self.trial, self.trial_gradient = vectors[:5]
        self.hessian, self.trial_hessian, self.inverse = matrices
        self.trial_step, self.scratch, self.noise = vectors[5], scratch_for(size * dense), noise

    def result(self) -> NewtonResult:
        arrays = self.gradient.copy(), self.hessian.copy(), self.step.copy()
        gain, value = np.float64(self.gain), np.float64(self.value)
        return NewtonResult(self.point.copy(), value, *arrays, gain, self.settled)


@kernel
def begin(search: Search, tolerance: float, iterations: int) -> None:
    """From `trial`."""
    search.tolerance, search.steps_left = tolerance, iterations
    search.radius, search.fraction = 1.0, 0.0


@kernel
def advance(search: Search, value: float, definite: bool) -> bool:
    """Take the value, gradient and step at `trial`. Returns whether there is another trial to make."""
    gain = dot(search.trial_gradient, search.trial_step) / 2
    value = value if math.isfinite(value + gain) else -math.inf
    length = change = 0.0
    for i in range(len(search.step)):
        length = max(length, abs(search.step[i]))
        change = max(change, abs(search.trial_step[i] - search.step[i]))
    rise, moved, stretch = value - search.value, search.fraction * length, 1.0
    if search.fraction == 0 or rise > 0 or (rise > -search.noise and gain < search.gain / 2):
        if search.fraction > 0:
            search.radius = max(search.radius, 2 * moved)
        if search.fraction >= 1 and change < 0.2 * length:
            stretch = 2 * search.fraction  # on an exponential wall, the same short step repeats
        search.value, search.gain = value, gain
        search.settled = definite and gain < search.tolerance and value > -math.inf
        copy(search.point, search.trial)
        copy(search.gradient, search.trial_gradient)
        copy(search.hessian, search.trial_hessian)
        copy(search.step, search.trial_step)
    elif search.fraction * search.gain < search.tolerance / 10 or moved < 1e-12:
        return False
    else:
        search.radius = moved / 3
    if search.settled or search.value == -math.inf or search.steps_left == 0:
        return False
    length = 1e-300
    for i in range(len(search.step)):
        length = max(length, abs(search.step[i]))
    search.fraction = min(stretch, search.radius / length)
    search.steps_left -= 1
    for i in range(len(search.step)):
        search.trial[i] = search.point[i] + search.fraction * search.step[i]
    return True


@kernel
def advance_by_hessian(search: Search, value: float) -> bool:
    """As `advance`, with the step from the Hessian at `trial`."""
    definite = invert(search.inverse, -1.0, search.trial_hessian, search.scratch)[1]
    for i in range(len(search.step)):
        search.trial_step[i] = dot(search.inverse[i], search.trial_gradient)
    return advance(search, value, definite)


def maximise(
    objective: Objective, start: Array, tolerance: float, iterations: int = 200, noise: float = 1e-6
) -> NewtonResult:
    search, going = Search(len(start), noise), True
    search.trial[:] = start
    begin(search, tolerance, iterations)
    while going:
        value, search.trial_gradient[:], search.trial_hessian[:] = objective(search.trial.copy())
        going = advance_by_hessian(search, float(value))
    return search.result()


def confined(objective: Objective, onto: Array) -> Objective:
    """Newton's steps then lie in the range of this projection."""
    held = np.eye(len(onto)) - onto

    def within(point: Array) -> Evaluation:
        value, gradient, hessian = objective(point)
        return Evaluation(value, onto @ gradient, onto @ hessian @ onto - held)

    return within

"""What every likelihood offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.newton import Evaluation, NewtonResult, confined, maximise

if TYPE_CHECKING:
    from survmix_cli.likelihoods.convergence import Solution

WILD = 20.0  # a fall in the log-likelihood, after which a trial's modes are no start for the next
SHORT_STEP = 0.1  # a refit's last step is taken only if it is no longer; else it is a drift
REFIT_STEPS = 60


class WeightedNodes(NamedTuple):
    """Values of one effect that stand for its posterior: (groups, nodes)."""

    effect: int
    values: Array
    masses: Array


class Replicates(NamedTuple):
    """Data sets with one model's rows, but other responses or weights. If there is one, it serves all."""

    model: Model
    responses: Array  # (fields, replicates, rows)
    weights: Array  # (replicates, rows)

    @staticmethod
    def of(
        model: Model, responses: Array | None = None, weights: Array | None = None
    ) -> Replicates:
        responses = model.response[:, None] if responses is None else responses
        return Replicates(model, responses, model.weights[None] if weights is None else weights)

    @property
    def size(self) -> int:
        return max(self.responses.shape[1], len(self.weights))

    def alone(self, number: int) -> Model:
        """One replicate, without its rows of weight zero."""
        response = self.responses[:, number % self.responses.shape[1]]
        weights = self.weights[number % len(self.weights)]
        model = replace(self.model, response=response, weights=weights)
        return model if weights.all() else model.take(np.flatnonzero(weights))


class Refits(NamedTuple):
    """A row for each replicate. One has `settled` if its likelihood stops rising.

    An estimate may be infinite then, as for a simulated control without deaths, but the residuals
    have reached their limits.
    """

    theta: Array
    step: Array  # the last, which `theta` has taken if it is short
    hessian: Array
    settled: Array
    effects: list[Array]  # if predictions were asked for; likewise the next
    time_scales: dict[int, TimeScale]  # by replicate, if they are not ordinary time


class Likelihood(ABC):
    """The marginal log-likelihood of a model. It may keep a warm start from one evaluation to the next."""

    model: Model
    noise = 1e-6
    tolerance = 1e-10
    approximate_hessian = False
    compiled = False  # its refits run in a kernel, so threads can share them out

    @abstractmethod
    def __call__(self, theta: Array) -> Evaluation: ...

    @abstractmethod
    def clone(self, model: Model | None = None) -> Likelihood:
        """One that starts from this one's warm start, and then has its own; or one for another model."""

    @property
    def cost(self) -> int:
        """Of an evaluation, as that of so many rows."""
        return self.model.rows

    def optimise(
        self, start: Array, tolerance: float | None = None, iterations: int = 200
    ) -> NewtonResult:
        return maximise(self, start, tolerance or self.tolerance, iterations, self.noise)

    def optimise_within(self, onto: Array, start: Array, tolerance: float) -> NewtonResult:
        """Moving only in the range of this projection."""
        return maximise(confined(self, onto), start, tolerance, 100, self.noise)

    def loosen(self, tolerance: float) -> None:
        """From now on it need only be exact enough for a search of this tolerance."""
        return

    def refit(
        self, model: Model, start: Array, tolerance: float
    ) -> tuple[Likelihood, Array, NewtonResult]:
        """The likelihood of other data, its estimate, and the search that found it."""
        likelihood = self.clone(model)
        likelihood.loosen(tolerance)
        result = likelihood.optimise(start, tolerance, REFIT_STEPS)
        short = np.abs(result.step).max(initial=0) < SHORT_STEP
        return likelihood, result.point + result.step * short if result.settled else start, result

    def refits(
        self, replicates: Replicates, start: Array, tolerance: float, predict: bool
    ) -> Refits:
        model, count = replicates.model, replicates.size
        effects = [np.zeros((count, model.groupings[e.grouping].levels)) for e in model.effects]
        rows, time_scales = [], {}
        for number in range(count):
            likelihood, theta, result = self.refit(replicates.alone(number), start, tolerance)
            rows.append((theta, result.step, result.hessian, result.settled))
            if predict and result.settled:
                for whole, means in zip(
                    effects, likelihood.group_effects(theta).means, strict=True
                ):
                    whole[number] = means
                time_scales[number] = likelihood.time_scale(theta)
        theta, step, hessian, settled = map(np.array, zip(*rows, strict=True))
        return Refits(theta, step, hessian, settled, effects, time_scales)

    def exactly(self, theta: Array) -> Evaluation:
        """An evaluation whose Hessian is good enough for standard errors."""
        return self(theta)

    def group_effects(self, theta: Array) -> GroupEffects:
        """The predicted random effects."""
        if self.model.effects:
            raise NotImplementedError(f"{type(self).__name__} must give its `group_effects`")
        return GroupEffects([], [])

    def posterior_nodes(self, theta: Array, detail: float) -> Iterator[WeightedNodes]:
        """Good to this `detail` in u. Unless a likelihood knows better, each posterior is normal."""
        z = np.linspace(-5, 5, 101)
        masses = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
        for d, (means, sds) in enumerate(zip(*self.group_effects(theta), strict=True)):
            yield WeightedNodes(d, means[:, None] + sds[:, None] * z, masses)

    def time_scale(self, theta: Array) -> TimeScale:
        return TimeScale()

    def covariance(self, solution: Solution) -> Array:
        """The covariance of the estimates: by default, the inverse of the observed information."""
        return solution.covariance

    def without(self, dropped: tuple[int, ...]) -> Likelihood | None:
        """What to test these random effects against, if that is not a fresh fit without them."""
        return None

"""What every likelihood offers, and the one for a model without random effects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.families.jet import Jet
from survmix_cli.model.model import Model, flat_response, of_members
from survmix_cli.model.pooling import pooled
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.newton import Evaluation, NewtonResult, confined, maximise

if TYPE_CHECKING:
    from survmix_cli.likelihoods.convergence import Solution

TILE = 12_000  # values evaluated at once, so that a family's temporaries stay in cache

Optimiser = Callable[..., NewtonResult]
BATCH_OPTIMISER: ContextVar[Optimiser | None] = ContextVar("optimiser", default=None)
"""Takes over the climbs of likelihoods that can join others in a batch: see `lockstep`."""


class WeightedNodes(NamedTuple):
    """Values of one effect that stand for its posterior: (members, groups, nodes)."""

    batch: slice
    effect: int
    values: Array
    masses: Array


class Likelihood(ABC):
    """The marginal log-likelihood of a model, for a batch of members."""

    model: Model
    source: Model  # before its rows were pooled; kept by those that have `settings`
    noise = 1e-6
    tolerance = 1e-10
    approximate_hessian = False
    takes_many_designs = False  # one for each replicate

    @abstractmethod
    def __call__(self, theta: Array, members: Array) -> Evaluation: ...

    @property
    def settings(self) -> tuple[object, ...] | None:
        """What another must share with this one to join it in a batch; None if none can."""
        return None

    @property
    def warm_start(self) -> list[Array]:
        """All that each member has learnt."""
        return []

    def set_warm_start(self, warm_start: list[Array]) -> None:
        for stored, new in zip(self.warm_start, warm_start, strict=True):
            stored[: len(new)] = new

    def optimise(
        self, start: Array, tolerance: float, iterations: int, free: Array | None = None
    ) -> NewtonResult:
        """`free` has a projection for each member, onto the directions in which it may move."""
        optimiser = BATCH_OPTIMISER.get()
        if optimiser and self.settings is not None and self.source.replicates == 1:
            return optimiser(self, start, tolerance, iterations, free)
        if free is not None:
            return maximise(confined(self, free), start, tolerance, iterations, self.noise)
        return self._optimise(start, tolerance, iterations)

    def _optimise(self, start: Array, tolerance: float, iterations: int) -> NewtonResult:
        return maximise(self, start, tolerance, iterations, self.noise)

    def exactly(self, theta: Array, members: Array) -> Evaluation:
        """An evaluation whose Hessian is good enough for standard errors."""
        return self(theta, members)

    @abstractmethod
    def branch(self, members: int, model: Model | None = None) -> Likelihood:
        """A new batch that starts from all that this one's first member has learnt."""

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        """The predicted random effects."""
        if self.model.effects:
            raise NotImplementedError(f"{type(self).__name__} must give its `group_effects`")
        return GroupEffects([], [])

    def posterior_nodes(
        self, theta: Array, members: Array, detail: float
    ) -> Iterator[WeightedNodes]:
        """Good to this `detail` in u. Unless a likelihood knows better, each posterior is normal."""
        z = np.linspace(-5, 5, 101)
        masses = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
        for d, (means, sds) in enumerate(zip(*self.group_effects(theta, members), strict=True)):
            for some in slices(len(members), TILE // means.shape[1]):
                yield WeightedNodes(some, d, means[some, :, None] + sds[some, :, None] * z, masses)

    def time_scale(self, theta: Array, member: int) -> TimeScale:
        return TimeScale()

    def covariance(self, solution: Solution) -> Array:
        """The covariance of the estimates: by default, the inverse of the observed information."""
        return solution.covariance

    def without(self, dropped: tuple[int, ...]) -> Likelihood | None:
        """What to test these random effects against, if that is not a fresh fit without them."""
        return None


@dataclass
class ModeMemory:
    """Each member's last good modes of u: the next search for them starts there."""

    modes: Array
    value: Array

    @staticmethod
    def blank(members: int, *shape: int) -> ModeMemory:
        return ModeMemory(np.zeros((members, *shape)), np.full(members, -np.inf))

    def admits(self, members: Array, value: Array) -> Array:
        """Record the values, and say which are worth remembering: a wild trial step is not."""
        good = np.isfinite(value) & (value > self.value[members] - 20)
        self.value[members[good]] = value[good]
        return good

    def keep(self, members: Array, value: Array, modes: Array) -> None:
        good = self.admits(members, value)
        self.modes[members[good]] = modes[good]


class FixedLikelihood(Likelihood):
    takes_many_designs = True

    def __init__(self, model: Model) -> None:
        self.source, self.model = model, pooled(model)
        self.tolerance = min(1e-11 * max(model.rows, 10), 1e-5)  # the last step is taken too

    @property
    def settings(self) -> tuple[object, ...]:
        return ()

    def branch(self, members: int, model: Model | None = None) -> Likelihood:
        return self if model is None else FixedLikelihood(model)

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        batch, size = theta.shape
        total = Evaluation.zeros(batch, size)
        for some in slices(batch, TILE // self.model.rows):
            for rows in slices(self.model.rows, TILE):
                self._add(Evaluation(*(a[some] for a in total)), theta[some], members[some], rows)
        return total

    def _add(self, total: Evaluation, theta: Array, members: Array, rows: slice) -> None:
        model, batch = self.model, len(members)
        fixed = model.fixed_part(theta, rows, members)
        eta = [Jet.variable(e.ravel(), k) for k, e in enumerate(fixed)]
        terms = model.family.log_likelihood(flat_response(model.response[..., rows], members), eta)
        terms = terms.map(lambda part: np.broadcast_to(part, eta[0].value.shape).reshape(batch, -1))
        if model.weighted:
            terms = terms * of_members(model.weights[:, rows], members)
        designs, spans = model.designs_of(rows, members), model.spans
        total.value[:] += terms.value.sum(axis=1)
        for k, slope in terms.first.items():
            x = designs[k]
            score = slope @ x.T if x.ndim == 2 else np.vecdot(x, slope[:, None])
            total.gradient[:, spans[k]] += score
        for (k, j), curvature in terms.second.items():
            block = weighted_products(designs[k], curvature, designs[j])
            total.hessian[:, spans[k], spans[j]] += block
            if k != j:
                total.hessian[:, spans[j], spans[k]] += block.mT


def weighted_products(left: Array, weights: Array, right: Array) -> Array:
    """left · diag(w) · right′ for each row w of `weights`."""
    if left.ndim > 2:  # each has matrices of its own
        return (weights[:, None, :] * left) @ right.mT
    if len(left) > len(right):  # weight the narrower one
        return weighted_products(right, weights, left).mT
    weighted = (weights[:, None, :] * left).reshape(-1, left.shape[1])
    return (weighted @ right.T).reshape(len(weights), len(left), len(right))

"""Derivatives by differences, for likelihoods that lack their own."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.likelihood import Likelihood, WeightedNodes
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.numerics.newton import Evaluation, concave

STEP = 0.005  # in standard errors
FAR = 9.0  # the square of a step, in those, over which the Hessian cannot be carried
MANY_ROWS = 20_000


def _probes(hessian: Array, length: float = STEP) -> tuple[Array, Array]:
    """Steps along the Hessian's own axes, and their inverse."""
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    lengths = length / np.sqrt(1 + np.abs(values))
    return (vectors * lengths[:, None, :]).mT, vectors / lengths[:, None, :]


class Secant(Likelihood):
    """A likelihood with a gradient, and only a rough Hessian. Near the top that is BFGS-updated."""

    tolerance = 1e-9
    approximate_hessian = True
    exact = np.zeros(1, bool)  # parameters among which the rough Hessian is the true one

    def __init__(self, members: int) -> None:
        # With many rows the last step, which is taken too, leaves next to nothing.
        self.tolerance = max(type(self).tolerance, min(1e-13 * self.model.rows**2, 1e-3))
        self.last = Evaluation.zeros(members, self.model.size)
        self.last.value[:] = np.nan
        self.last_theta = np.full((members, self.model.size), np.nan)

    @abstractmethod
    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        """The rough Hessian is worked out only for `scoring`."""

    @property
    def warm_start(self) -> list[Array]:
        return [self.last_theta, *self.last]

    def inherit(self, parent: Secant, members: int) -> None:
        theta, hessian = parent.last_theta[0], parent.last.hessian[0]
        Secant.__init__(self, members)
        if len(hessian) == self.model.size:
            self.last_theta[:], self.last.hessian[:] = theta, hessian

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        step = theta - self.last_theta[members]
        before, slope, known = (part[members] for part in self.last)
        far = ~(-np.einsum("bi,bij,bj->b", step, known, step) < FAR)
        value, gradient, rough = self.derivatives(theta, members, bool(far.any()))
        hessian = -_bfgs(-known, step, slope - gradient)
        # A wild trial step says nothing about the curvature at the current point.
        sane = np.isfinite(value) & ~(value - before < -5 - np.abs(np.vecdot(slope, step)))
        usable = sane & np.isfinite(before) & np.isfinite(hessian).all((1, 2))
        hessian[~usable] = known[~usable]
        if far.any():
            hessian[far] = concave(rough[far])
        here = Evaluation(value, gradient, hessian)
        self._remember(theta, members, here, sane)
        return here

    def exactly(self, theta: Array, members: Array) -> Evaluation:
        """By differences of the gradient. With many rows, one-sided ones are exact enough."""
        probed = np.flatnonzero(~np.broadcast_to(self.exact, theta.shape[1]))
        unknown = np.isnan(self.last_theta[members]).any() or self.exact.any()
        value, gradient, hessian = self.derivatives(theta, members, bool(unknown))
        guide = (hessian if unknown else self.last.hessian[members])[:, probed[:, None], probed]
        sides = 1 if self.model.rows > MANY_ROWS else 2
        steps, unstep = _probes(guide, STEP / (5 if sides == 1 else 1))
        points = np.tile(theta[:, None, None], (1, sides, len(probed), 1))
        points[..., probed] += np.stack([steps, -steps][:sides], axis=1)
        if len(probed):
            flat = points.reshape(-1, theta.shape[1])
            repeated = np.repeat(members, sides * len(probed))
            slopes = self.derivatives(flat, repeated, False).gradient.reshape(points.shape)
            behind = slopes[:, 1] if sides == 2 else gradient[:, None]
            rows = unstep @ (slopes[:, 0] - behind) / sides
            hessian[:, probed], hessian[:, :, probed] = rows, rows.mT
            hessian[:, probed[:, None], probed] = (rows[:, :, probed] + rows[:, :, probed].mT) / 2
        finite = np.asarray(np.isfinite(hessian).all(axis=(1, 2)))
        self._remember(theta, members, Evaluation(value, gradient, concave(hessian)), finite)
        return Evaluation(value, gradient, hessian)

    def _remember(self, theta: Array, members: Array, here: Evaluation, chosen: Array) -> None:
        for store, new in zip((self.last_theta, *self.last), (theta, *here), strict=True):
            store[members[chosen]] = new[chosen]


def with_boundary_curvature(model: Model, theta: Array, rough: Evaluation) -> Evaluation:
    """The likelihood is even in an SD, so near zero its curvature is its slope over the SD.

    A scoring Hessian leaves that out, and vanishes there.
    """
    sds = model.diagonal
    curvature = np.abs(rough.gradient[:, sds] / np.where(theta[:, sds], theta[:, sds], 1))
    rough.hessian[:, sds, sds] = np.minimum(rough.hessian[:, sds, sds], -curvature)
    return rough


def _bfgs(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = np.einsum("bij,bj->bi", curvature, step)
    predicted, observed = np.vecdot(step, expected), np.vecdot(step, change)
    damping = np.where(observed < 0.2 * predicted, 0.8 * predicted / (predicted - observed), 1.0)
    change = damping[:, None] * change + (1 - damping[:, None]) * expected

    def rank_one(vector: Array) -> Array:
        return vector[:, :, None] * (vector / np.vecdot(step, vector)[:, None])[:, None, :]

    return curvature - rank_one(expected) + rank_one(change)


class OwnGradient(Likelihood):
    """A coarse rule's value with that value's own gradient, so that its true maximum is found.

    The Hessian and the group effects come from `fine`, a rule that is good enough for them.
    """

    tolerance = 1e-8

    def __init__(self, coarse: Likelihood, fine: Likelihood) -> None:
        self.model, self.coarse, self.fine = coarse.model, coarse, fine

    def branch(self, members: int, model: Model | None = None) -> Likelihood:
        return OwnGradient(self.coarse.branch(members, model), self.fine.branch(members, model))

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        return self.fine.group_effects(theta, members)

    def posterior_nodes(
        self, theta: Array, members: Array, detail: float
    ) -> Iterator[WeightedNodes]:
        return self.fine.posterior_nodes(theta, members, detail)

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        hessian, size = self.fine.exactly(theta, members).hessian, theta.shape[1]
        value = self.coarse(theta, members).value
        steps, unstep = _probes(hessian)
        points = (theta[:, None, None] + np.stack([steps, -steps], axis=1)).reshape(-1, size)
        values = self.coarse(points, np.repeat(members, 2 * size)).value.reshape(-1, 2, size, 1)
        return Evaluation(value, (unstep @ (values[:, 0] - values[:, 1]))[..., 0] / 2, hessian)

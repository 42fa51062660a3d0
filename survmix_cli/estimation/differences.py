"""Derivatives by differences, for likelihoods that lack their own."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.likelihood import Likelihood, Posterior
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.newton import Evaluation

STEP = 0.005  # in standard errors


def _probes(theta: Array, hessian: Array) -> tuple[Array, Array]:
    """Points either side of θ along the Hessian's own axes, and the inverse of those steps."""
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    lengths = STEP / np.sqrt(1 + np.abs(values))
    steps = (vectors * lengths[:, None, :]).mT
    points = theta[:, None, None] + np.stack([steps, -steps], axis=1)
    return points.reshape(-1, theta.shape[1]), vectors / (2 * lengths[:, None, :])


class Secant(Likelihood):
    """A likelihood with a gradient only. Its Hessian is differenced once, then BFGS-updated."""

    tolerance = 1e-9
    approximate_hessian = True

    def __init__(self, members: int) -> None:
        size = self.model.size
        self.last = Evaluation(
            np.full(members, np.nan), np.zeros((members, size)), np.zeros((members, size, size))
        )
        self.last_theta, self.primed = np.zeros((members, size)), False

    @abstractmethod
    def value_and_gradient(self, theta: Array, members: Array) -> tuple[Array, Array]: ...

    def inherit(self, parent: Secant, members: int) -> None:
        hessian, primed = parent.last.hessian[0], parent.primed
        Secant.__init__(self, members)
        if len(hessian) == self.model.size:
            self.last.hessian[:], self.primed = hessian, primed

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        if not self.primed:
            self.last.hessian[:] = -self.model.weights.sum(axis=1).mean() * np.eye(theta.shape[1])
            return self.exactly(theta, members)
        value, gradient = self.value_and_gradient(theta, members)
        step = theta - self.last_theta[members]
        rise = value - self.last.value[members]
        before = self.last.gradient[members]
        hessian = -_bfgs(-self.last.hessian[members], step, before - gradient)
        # A wild trial step says nothing about the curvature where the climb stands.
        usable = (rise > -5 - np.abs(np.vecdot(before, step))) & np.isfinite(hessian).all((1, 2))
        hessian[~usable] = self.last.hessian[members[~usable]]
        here = Evaluation(value, gradient, hessian)
        self._remember(theta, members, here, usable | np.isnan(self.last.value[members]))
        return here

    def exactly(self, theta: Array, members: Array) -> Evaluation:
        value, gradient = self.value_and_gradient(theta, members)
        size = theta.shape[1]
        points, unstep = _probes(theta, self.last.hessian[members])
        slopes = self.value_and_gradient(points, np.repeat(members, 2 * size))[1]
        slopes = slopes.reshape(len(theta), 2, size, size)
        hessian = unstep @ (slopes[:, 0] - slopes[:, 1])
        hessian = (hessian + hessian.mT) / 2
        finite = np.isfinite(hessian).all(axis=(1, 2))
        values, vectors = np.linalg.eigh(hessian[finite])
        concave = hessian.copy()
        concave[finite] = -(vectors * np.abs(values)[:, None, :]) @ vectors.mT
        self._remember(theta, members, Evaluation(value, gradient, concave), finite)
        self.primed = True
        return Evaluation(value, gradient, hessian)

    def _remember(self, theta: Array, members: Array, here: Evaluation, chosen: Array) -> None:
        for store, new in zip((self.last_theta, *self.last), (theta, *here), strict=True):
            store[members[chosen]] = new[chosen]


def _bfgs(curvature: Array, step: Array, change: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = np.einsum("bij,bj->bi", curvature, step)
    foreseen, seen = np.vecdot(step, expected), np.vecdot(step, change)
    trust = np.where(seen < 0.2 * foreseen, 0.8 * foreseen / (foreseen - seen), 1.0)[:, None]
    change = trust * change + (1 - trust) * expected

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

    def posterior(self, theta: Array, members: Array) -> Posterior:
        return self.fine.posterior(theta, members)

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        hessian, size = self.fine(theta, members).hessian, theta.shape[1]
        value = self.coarse(theta, members).value
        points, unstep = _probes(theta, hessian)
        values = self.coarse(points, np.repeat(members, 2 * size)).value.reshape(-1, 2, size, 1)
        return Evaluation(value, (unstep @ (values[:, 0] - values[:, 1]))[..., 0], hessian)

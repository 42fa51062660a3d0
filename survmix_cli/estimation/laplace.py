"""The Laplace approximation for any nested or crossed structure, with its exact gradient.

    log L = ℓ(û) − û′û/2 − log|I + L′Z′WZL|/2,    W = −∂²ℓ/∂η², observed at the mode û.

Arrays here are (members, effects, …, rows).
"""

from __future__ import annotations

from copy import copy

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.estimation.arrowhead import Arrowhead
from survmix_cli.estimation.differences import Secant
from survmix_cli.estimation.likelihood import ModeMemory, Posterior
from survmix_cli.estimation.model import Model, flat_response, of_members
from survmix_cli.estimation.newton import Evaluation, maximise
from survmix_cli.estimation.pooling import pooled
from survmix_cli.families.jet import Jet

TILE = 30_000


class Laplace(Secant):
    def __init__(self, model: Model, members: int = 1) -> None:
        self.model = pooled(model)
        self.layout = Arrowhead(self.model)
        self.memory = ModeMemory.blank(members, self.layout.size)
        super().__init__(members)

    def branch(self, members: int, model: Model | None = None) -> Laplace:
        twin = copy(self) if model is None else Laplace(model, members)
        twin.memory = ModeMemory.blank(members, twin.layout.size)
        if model is None:
            twin.memory.modes[:] = self.memory.modes[0]
        twin.inherit(self, members)
        return twin

    def value_and_gradient(self, theta: Array, members: Array) -> tuple[Array, Array]:
        value, gradient = np.empty(len(theta)), np.empty(theta.shape)
        for some in self._batches(members):
            joint = _Joint(self.model, self.layout, theta[some], members[some])
            modes = joint.modes(self.memory.modes[members[some]])
            value[some], gradient[some] = joint.laplace(modes)
            good = self.memory.admits(members[some], value[some])
            self.memory.modes[members[some][good]] = modes[good]
        return value, gradient

    def posterior(self, theta: Array, members: Array) -> Posterior:
        """The modes of b, and their SDs from the curvature there."""
        model, layout = self.model, self.layout
        factor = model.factor(theta)
        shapes = [(len(theta), model.groupings[e.grouping].levels) for e in model.effects]
        means = [np.zeros(shape) for shape in shapes]
        # A group without rows keeps its prior.
        deviations = [np.hypot.reduce(factor[:, d], 1)[:, None] + m for d, m in enumerate(means)]
        for some in self._batches(members):
            joint = _Joint(model, layout, theta[some], members[some])
            u = joint.modes(self.memory.modes[members[some]])
            curvature = -joint(u, np.arange(len(u))).hessian
            spread = _sandwich(joint.factor, layout.inverse_by_row(layout.factorise(curvature)))
            b = joint.factor @ u[:, layout.of_row]
            for d, effect in enumerate(model.effects):
                codes = model.groupings[effect.grouping].codes
                means[d][some, codes] = b[:, d]
                deviations[d][some, codes] = np.sqrt(spread[:, d, d])
        return Posterior(means, deviations)

    def _batches(self, members: Array) -> list[slice]:
        return list(slices(len(members), TILE // max(self.model.rows, self.layout.edges[-1] // 8)))


def _sandwich(outer: Array, inner: Array) -> Array:
    """outer · inner · outer′ for every row's small matrix."""
    half = (outer @ inner.reshape(*inner.shape[:2], -1)).reshape(inner.shape)
    return outer[:, None] @ half


class _Joint:
    """The joint log-density of the data and u, at fixed θ."""

    def __init__(self, model: Model, layout: Arrowhead, theta: Array, members: Array) -> None:
        self.model, self.layout, self.members = model, layout, members
        self.fixed, self.factor = model.fixed_part(theta), model.factor(theta)
        self.z = np.array([effect.covariate for effect in model.effects])
        self.predictors = [effect.predictor for effect in model.effects]

    def modes(self, start: Array) -> Array:
        def direction(gradient: Array, hessian: Array) -> tuple[Array, Array]:
            factored = self.layout.factorise(-hessian)
            return self.layout.solve(factored, gradient), factored.definite

        found = maximise(self, start, 1e-10, iterations=80, direction=direction)
        return np.where(found.settled[:, None], found.point + found.step, np.nan)

    def __call__(self, u: Array, some: Array) -> Evaluation:
        """The Hessian is packed, and leaves out the prior's −I."""
        factor = self.factor[some]
        terms = self._terms(self._eta(u, some), some, set(self.predictors))
        gradient = self.layout.sum_vectors(factor.mT @ self._by_b(terms.first)) - u
        hessian = self.layout.sum_matrices(_sandwich(factor.mT, self._by_b_b(terms)))
        return Evaluation(terms.value.sum(axis=1) - np.vecdot(u, u) / 2, gradient, hessian)

    def laplace(self, u: Array) -> tuple[Array, Array]:
        model, layout, factor, everyone = self.model, self.layout, self.factor, np.arange(len(u))
        eta = self._eta(u, everyone)
        terms = self._terms(eta, everyone, set(range(len(eta))))
        by_b_b = self._by_b_b(terms)
        factored = layout.factorise(-layout.sum_matrices(_sandwich(factor.mT, by_b_b)))
        value = terms.value.sum(axis=1) - (np.vecdot(u, u) + factored.log_determinant) / 2
        inverse = layout.inverse_by_row(factored)
        # The determinant feels θ through η directly, and through the mode that θ moves.
        tilt = self._determinant_slopes(eta, terms, _sandwich(factor, inverse))
        adjoint = layout.solve(factored, layout.sum_vectors(factor.mT @ self._by_b(tilt)))
        pull = adjoint[:, layout.of_row]
        slopes = {k: terms.first[k] + tilt[k] for k in tilt}
        for moved, j in zip((factor @ pull * self.z).swapaxes(0, 1), self.predictors, strict=True):
            for k in slopes:
                slopes[k] += moved * terms.second[min(j, k), max(j, k)]
        by_factor = self._by_b(slopes) @ u[:, layout.of_row].mT + self._by_b(terms.first) @ pull.mT
        by_factor += np.einsum("bdcn,bcjn->bdj", factor.mT[:, None] @ by_b_b, inverse)
        by_beta = [slopes[k] @ design.T for k, design in enumerate(model.designs)]
        gradient = np.concatenate([*by_beta, by_factor[:, *model.entries]], axis=1)
        return np.where(factored.definite, value, -np.inf), gradient

    def _determinant_slopes(self, eta: list[Array], terms: Jet, spread: Array) -> dict[int, Array]:
        """∂(−log|H|/2)/∂η for each row. Third derivatives are differences of second ones."""
        every, everyone = set(range(len(eta))), np.arange(len(spread))
        slopes = {k: np.zeros(terms.value.shape) for k in every}
        for i in set(self.predictors):
            step = 1e-4 / np.sqrt(1 + np.abs(terms.second[i, i]))
            above, below = (
                self._terms([*eta[:i], eta[i] + move, *eta[i + 1 :]], everyone, every).second
                for move in (step, -step)
            )
            for d in np.flatnonzero(np.equal(self.predictors, i)):
                for c, j in enumerate(self.predictors):
                    leverage = spread[:, d, c] * (self.z[d] * self.z[c]) / (4 * step)
                    for k in every:
                        pair = min(j, k), max(j, k)
                        slopes[k] += leverage * (above[pair] - below[pair])
        return slopes

    def _eta(self, u: Array, some: Array) -> list[Array]:
        eta = [part[some] for part in self.fixed]
        shifts = (self.factor[some] @ u.take(self.layout.of_row, axis=1)) * self.z
        for d, k in enumerate(self.predictors):
            eta[k] += shifts[:, d]
        return eta

    def _terms(self, eta: list[Array], some: Array, wanted: set[int]) -> Jet:
        flat = [part.ravel() for part in eta]
        jets = [Jet.variable(e, k) if k in wanted else Jet(e) for k, e in enumerate(flat)]
        response = flat_response(self.model.response, self.members[some])
        weights = of_members(self.model.weights, self.members[some])
        terms = self.model.family.log_likelihood(response, jets)
        return terms.map(lambda part: part.reshape(len(some), -1) * weights)

    def _by_b(self, slopes: dict[int, Array]) -> Array:
        return np.stack([slopes[k] for k in self.predictors], axis=1) * self.z

    def _by_b_b(self, terms: Jet) -> Array:
        q = len(self.predictors)
        total = np.empty((len(terms.value), q, q, self.model.rows))
        for d, k in enumerate(self.predictors):
            for c, j in enumerate(self.predictors):
                total[:, d, c] = terms.second[min(j, k), max(j, k)] * (self.z[d] * self.z[c])
        return total

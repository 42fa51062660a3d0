"""Gauss–Hermite quadrature over the effects of one grouping, adapted to each group."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.convergence import FLAT
from survmix_cli.likelihoods.likelihood import Likelihood, ModeMemory, WeightedNodes
from survmix_cli.likelihoods.quadrature import louis
from survmix_cli.likelihoods.quadrature.group_tiles import PaddedBlock, padded_blocks, tiles
from survmix_cli.likelihoods.quadrature.louis import LogRatio, at_nodes, by_node, posterior_masses
from survmix_cli.likelihoods.quadrature.nodes import (
    Centres,
    ModeSearch,
    lattice_rule,
    law_parts,
    product_rule,
)
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import pooled
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.numerics.newton import Evaluation


class Quadrature(Likelihood):
    noise = 0.3  # the derivatives are those of the integral, which the value only approximates
    tolerance = 1e-8
    takes_many_designs = True

    def __init__(
        self, model: Model, points: int, adaptive: bool = True, textbook: bool = False
    ) -> None:
        """The `textbook` rule is the one that other programs have: its nodes are not bent."""
        self.source, self.model, self.parts = model, pooled(model), law_parts(model)
        self.points, self.adaptive, self.textbook = points, adaptive, textbook
        self._reset(1)

    @cached_property
    def blocks(self) -> list[PaddedBlock]:
        return padded_blocks(self.model)

    def _reset(self, members: int) -> None:
        groups, q, size = self.model.groupings[0].levels, len(self.model.effects), self.model.size
        self.memory = ModeMemory.blank(members, len(self.parts), groups, q)
        self.theta = np.zeros((members, size))
        self.drift = np.zeros((members, groups, q, size))
        self.mean = np.zeros((members, groups, q))
        self.mode_covariance = np.zeros((members, groups, q, q)) + np.eye(q)

    @property
    def settings(self) -> tuple[object, ...]:
        return self.points, self.adaptive, self.textbook

    @property
    def warm_start(self) -> list[Array]:
        memory = self.memory
        return [memory.modes, self.theta, self.drift, self.mean, self.mode_covariance, memory.value]

    def branch(self, members: int, model: Model | None = None) -> Quadrature:
        if model is not None:
            clone = Quadrature(model, self.points, self.adaptive, self.textbook)
            clone._reset(members)
            return clone
        clone = copy(self)
        clone._reset(members)
        clone.memory.modes[:], clone.theta[:] = self.memory.modes[0], self.theta[0]
        clone.drift[:] = self.drift[0]
        return clone

    def with_points(self, points: int) -> Quadrature:
        clone = self.branch(1)
        clone.points = points
        return clone

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        (batch, size), q = theta.shape, len(self.model.effects)
        centres, rule = self._centres(theta, members), product_rule(self.points, q)
        total, groups = Evaluation.zeros(batch, size), centres.modes.shape[1:]
        drift, mean = np.zeros((*groups, size)), np.zeros(groups)
        covariance = np.zeros((*groups, q)) + np.eye(q)
        for tile in tiles(self.blocks, theta, members, len(self.parts) * self.points**q):
            nodes = self._nodes(*centres.of(tile).place(*rule), theta[tile.batch])
            part = louis.integrate(tile, *nodes, self.adaptive)
            for whole, piece in zip(total, part.evaluation, strict=True):
                whole[tile.batch] += piece
            place = tile.batch, tile.groups
            drift[place], mean[place], covariance[place] = part.drift, part.mean, part.covariance
        good = self.memory.admits(members, total.value + 0 * total.gradient.sum(axis=1))
        latest = centres.modes.swapaxes(0, 1), theta, drift, mean, covariance
        for store, new in zip(self.warm_start, latest, strict=False):
            store[members[good]] = new[good]
        return _holding_idle_shapes(self.model, theta, total)

    def _nodes(
        self, v: list[Array], log_weights: Array, theta: Array
    ) -> tuple[list[Array], Array, list[LogRatio]]:
        """u, the weights times its normal density, and what any other law makes of that."""
        u, ratios = list(v), []
        for d, law, span in self.model.laws:
            shape = theta[:, span].T[..., None]
            u[d], log_slope = (jet.value for jet in law.warp(Jet(v[d]), shape))
            log_weights = log_weights + log_slope
            variables = [Jet.variable(x, 1 + j) for j, x in enumerate(shape)]
            terms = law.log_ratio(Jet.variable(u[d], 0), self.parts[:, d, None, None], variables)
            ratios.append(LogRatio(d, span, terms.map(lambda part: by_node(part, v))))
        return u, log_weights - sum(ue * ue for ue in u) / 2, ratios

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        if np.abs(theta - self.theta[members]).max() > 1e-3:
            self(theta, members)
        factor = self.model.factor(theta)[:, None]
        means = (factor @ (self.mean[members] + self._drifted(theta, members))[..., None])[..., 0]
        variances = ((factor @ self.mode_covariance[members]) * factor).sum(axis=-1)
        deviations = np.moveaxis(variances, 2, 0) ** 0.5
        return GroupEffects(list(np.moveaxis(means, 2, 0)), list(deviations))

    def posterior_nodes(
        self, theta: Array, members: Array, detail: float
    ) -> Iterator[WeightedNodes]:
        centres, q = self._centres(theta, members), len(self.model.effects)
        widest = np.clip(np.nan_to_num(centres.roots).max() / detail, 2, 10)
        z, log_weights = lattice_rule(q, int(26 * widest) if q == 1 else 610 * (q - 1))
        for tile in tiles(self.blocks, theta, members, len(self.parts) * len(log_weights)):
            placed = centres.of(tile).place(z, log_weights)
            u, weights, ratios = self._nodes(*placed, theta[tile.batch])
            masses = posterior_masses(tile, at_nodes(tile, u, ()), by_node(weights, u), ratios)[1]
            for d, b in enumerate(tile.effects(u)):
                yield WeightedNodes(tile.batch, d, by_node(b, u), masses)

    def _drifted(self, theta: Array, members: Array) -> Array:
        return np.einsum("bgqp,bp->bgq", self.drift[members], theta - self.theta[members])

    def _centres(self, theta: Array, members: Array) -> Centres:
        known = self.memory.modes[members].swapaxes(0, 1)
        if not self.adaptive:
            return Centres(0 * known, 0 * known[..., None] + np.eye(known.shape[-1]), None)
        start = known + np.clip(self._drifted(theta, members), -3, 3)
        search = ModeSearch(self.model, self.blocks, theta, members)
        if (cold := ~known.any(axis=(0, 2, 3))).any():
            start[:, cold] = search.rough_modes()[cold]
        # A fine rule is used for hard posteriors, whose integrals feel any slack in the mode.
        tolerance = 1e-12 if self.textbook else 1e-3 if self.points <= 9 else 1e-9
        return search.centres(start, tolerance, not self.textbook)


def _holding_idle_shapes(model: Model, theta: Array, total: Evaluation) -> Evaluation:
    """Where a shape makes next to no difference, its derivatives are mostly the rule's error."""
    _, gradient, hessian = total
    for d, law, span in model.laws:
        for j, shape in enumerate(law.shapes, span.start):
            level = (np.abs(gradient[:, j]) < 3e-3) | shape.on_bound(theta[:, j])
            idle = level & (np.abs(hessian[:, j, j]) < 0.04)
            idle |= np.abs(theta[:, model.diagonal[d]]) < 1e-3
            gradient[idle, j] = hessian[idle, j] = hessian[idle, :, j] = 0
            hessian[idle, j, j] = -FLAT
    return total

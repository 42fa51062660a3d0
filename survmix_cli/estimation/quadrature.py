"""Gauss–Hermite quadrature over the effects of one grouping, centred on each group's mode."""

from __future__ import annotations

from copy import copy
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from survmix_cli.arrays import Array
from survmix_cli.estimation.group_tiles import Tile, shelve, tiles
from survmix_cli.estimation.likelihood import Likelihood, ModeMemory, Posterior
from survmix_cli.estimation.louis import integrate
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.newton import Evaluation, maximise, positive_inverse
from survmix_cli.estimation.pooling import pooled


@cache
def hermite_rule(points: int) -> tuple[Array, Array]:
    """Nodes z, and the logs of weights w such that Σ w f(z) ≈ ∫ f(z) dz / √(2π)."""
    nodes, weights = hermegauss(points)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


class Quadrature(Likelihood):
    noise = 0.3  # the derivatives are those of the integral, which the value only approximates
    tolerance = 1e-8
    mode_tolerance = 1e-5

    def __init__(self, model: Model, points: int, adaptive: bool = True, members: int = 1) -> None:
        self.model, self.points, self.adaptive = pooled(model), points, adaptive
        self.shelves = shelve(self.model)
        self._forget(members)

    def _forget(self, members: int) -> None:
        groups, q, size = self.model.groupings[0].levels, len(self.model.effects), self.model.size
        self.memory = ModeMemory.blank(members, groups, q)
        self.theta = np.zeros((members, size))
        self.drift = np.zeros((members, groups, q, size))
        self.mean = np.zeros((members, groups, q))
        self.covariance = np.tile(np.eye(q), (members, groups, 1, 1))

    def branch(self, members: int, model: Model | None = None) -> Quadrature:
        twin = copy(self)
        if model is not None:
            twin.model = pooled(model)
            twin.shelves = shelve(twin.model)
        twin._forget(members)
        if model is None:
            twin.memory.modes[:], twin.theta[:] = self.memory.modes[0], self.theta[0]
            twin.drift[:] = self.drift[0]
        return twin

    def with_points(self, points: int) -> Quadrature:
        twin = self.branch(1)
        twin.points = points
        return twin

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        (batch, size), q = theta.shape, len(self.model.effects)
        modes, roots = self._centres(theta, members)
        total = Evaluation.zeros(batch, size)
        drift, mean = np.zeros((*modes.shape, size)), np.zeros(modes.shape)
        covariance = np.tile(np.eye(q), (*modes.shape[:2], 1, 1))
        for tile in tiles(self.shelves, theta, members, self.points**q):
            place = tile.batch, tile.groups
            part = integrate(tile, *self._nodes(modes[place], roots[place]), self.adaptive)
            for whole, piece in zip(total, part.evaluation, strict=True):
                whole[tile.batch] += piece
            drift[place], mean[place], covariance[place] = part.drift, part.mean, part.covariance
        good = self.memory.admits(members, total.value + 0 * total.gradient.sum(axis=1))
        stores = self.memory.modes, self.theta, self.drift, self.mean, self.covariance
        for store, new in zip(stores, (modes, theta, drift, mean, covariance), strict=True):
            store[members[good]] = new[good]
        return total

    def posterior(self, theta: Array, members: Array) -> Posterior:
        if np.abs(theta - self.theta[members]).max() > 1e-3:
            self(theta, members)
        factor = self.model.factor(theta)[:, None]
        means = (factor @ (self.mean[members] + self._drifted(theta, members))[..., None])[..., 0]
        variances = ((factor @ self.covariance[members]) * factor).sum(axis=-1)
        return Posterior(list(np.moveaxis(means, 2, 0)), list(np.moveaxis(variances, 2, 0) ** 0.5))

    def _drifted(self, theta: Array, members: Array) -> Array:
        return np.einsum("bgqp,bp->bgq", self.drift[members], theta - self.theta[members])

    def _nodes(self, modes: Array, roots: Array) -> tuple[list[Array], Array]:
        """u = mode + Cz on the product grid. C is triangular, so uₑ spans only the first e axes."""
        q = modes.shape[-1]
        axes = [(1,) * e + (-1,) + (1,) * (q + 1 - e) for e in range(q)]
        z, log_weights = (
            [part.reshape(axis) for axis in axes] for part in hermite_rule(self.points)
        )
        u = [modes[..., e] + sum(roots[..., e, f] * z[f] for f in range(e + 1)) for e in range(q)]
        total = sum(log_weights[e] + np.log(roots[..., e, e]) - u[e] ** 2 / 2 for e in range(q))
        return u, np.moveaxis(np.reshape(total, (-1, *modes.shape[:2])), 0, -1)

    def _centres(self, theta: Array, members: Array) -> tuple[Array, Array]:
        """Each group's posterior mode of u, and the Cholesky root of the covariance there."""
        shape = (len(members), *self.memory.modes.shape[1:])
        q = shape[-1]
        if not self.adaptive:
            return np.zeros(shape), np.broadcast_to(np.eye(q), (*shape, q))
        start = self.memory.modes[members] + np.clip(self._drifted(theta, members), -3, 3)
        search = _ModeSearch(list(tiles(self.shelves, theta, members, 3)), shape)
        found = search.climb(start.reshape(-1, q), self.mode_tolerance)
        return found[0].reshape(shape), found[1].reshape(*shape, q)


class _ModeSearch:
    """The joint log-density of each group's rows and its u, as a batch of small problems."""

    def __init__(self, parts: list[Tile], shape: tuple[int, ...]) -> None:
        self.tiles, self.u = parts, np.zeros(shape)

    def climb(self, start: Array, tolerance: float) -> tuple[Array, Array]:
        found = maximise(self, start, tolerance, iterations=60)
        if (lost := found.value == -np.inf).any():  # the remembered mode overflowed: start afresh
            found = maximise(self, np.where(lost[:, None], 0.0, found.point), tolerance, 60)
        covariance = positive_inverse(-found.hessian)[0]
        modes = found.point + np.where(found.settled[:, None], found.step, 0.0)
        # A mode that was missed by far gives no usable integral.
        modes[~(found.gain < 0.5)] = np.nan
        return modes, _cholesky(covariance)

    def __call__(self, points: Array, problems: Array) -> Evaluation:
        u, q = self.u, self.u.shape[-1]
        u.reshape(-1, q)[problems] = points
        active = np.zeros(u.shape[:2], bool)
        active.ravel()[problems] = True
        value, gradient = -(u * u).sum(axis=-1) / 2, -u
        hessian = np.tile(-np.eye(q), (*active.shape, 1, 1))
        for tile in self.tiles:
            if active[place := (tile.batch, tile.groups)].any():
                part = _conditional_sums(tile, u[place])
                for whole, piece in zip((value, gradient, hessian), part, strict=True):
                    whole[place] += piece
        return Evaluation(value[active], gradient[active], hessian[active])


def _conditional_sums(tile: Tile, u: Array) -> Evaluation:
    """Each group's conditional log-likelihood, with derivatives in u."""
    predictors = [effect.predictor for effect in tile.model.effects]
    terms = tile.conditional(list(np.moveaxis(u, 2, 0)), predictors)

    def summed(part: Array, weights: Array) -> Array:
        return np.vecdot(part.reshape(tile.shape), weights)

    by_b, by_b_b = np.empty(u.shape), np.empty((*u.shape, u.shape[-1]))
    for d, k in enumerate(predictors):
        along = tile.weights * tile.covariates[d]
        by_b[..., d] = summed(terms.first[k], along)
        for c, j in enumerate(predictors[: d + 1]):
            second = terms.second[min(j, k), max(j, k)]
            by_b_b[..., c, d] = by_b_b[..., d, c] = summed(second, along * tile.covariates[c])
    factor = tile.factor[:, None]
    value = summed(terms.value, tile.weights)
    return Evaluation(value, by_b @ tile.factor, factor.mT @ by_b_b @ factor)


def _cholesky(matrices: Array) -> Array:
    """Lower roots of many small matrices; unlike NumPy's, one bad matrix spoils only its own."""
    root = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        rest = matrices[:, j:, j] - (root[:, j:, :j] * root[:, None, j, :j]).sum(axis=-1)
        root[:, j:, j] = rest / np.sqrt(rest[:, :1])
    return root

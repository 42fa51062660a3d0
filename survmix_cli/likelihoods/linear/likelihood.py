"""The likelihood of y = Xβ + Uu + e, where the variance of e follows the scale predictor.

    −2ℓ = log|V| + (y − Xβ)′V⁻¹(y − Xβ) + n log 2π,

and the restricted likelihood adds log|X′V⁻¹X| − p log 2π. Its maximum over β is the usual REML.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array, slices
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.differences import Secant, with_boundary_curvature
from survmix_cli.likelihoods.linear.covariance import Covariance
from survmix_cli.model.model import Model, of_members
from survmix_cli.model.pooling import pooled
from survmix_cli.model.random_design import GroupEffects, RandomDesign, joined
from survmix_cli.numerics.newton import Evaluation, positive_inverse

TILE = 400_000  # rows × columns at once
LOG_2PI = np.log(2 * np.pi)


class Working(NamedTuple):
    """The data of a linear model: (replicates, rows) each."""

    y: Array  # on the scale of the location, offsets included
    mu: Array  # at which the family's variance is taken
    slope: Array  # of μ in the location

    @staticmethod
    def at(model: Model, eta: Array, members: Array | None = None) -> Working:
        """The first-order expansion of the response about this location."""
        family, response = model.family, model.response[:2]
        assert isinstance(family, Glm)
        y, n = response if members is None else of_members(response, members, axis=1)
        mu = family.link.mean(Jet.variable(eta, 0) * family.unit)
        slope = mu.first[0] + 0 * eta
        if family.link.open_sides:  # keeps a row that is all but certain from dividing by zero
            slope = np.maximum(slope, 1e-14)
            mu.value = np.clip(mu.value, 1e-14, 1 - 1e-14 if family.bounded else None)
        return Working(eta + (y / n - mu.value) / slope, mu.value, slope)


class LinearMixed(Secant):
    def __init__(self, model: Model, restricted: bool, members: int = 1) -> None:
        self.restricted = restricted
        self._adopt(model)
        super().__init__(members)

    def _adopt(self, model: Model) -> None:
        self.source = model
        self.model = model = pooled(model)
        self.design = RandomDesign(model) if model.effects else None
        self.working = Working.at(model, model.family.rough_location(model.response))
        self.exact = np.arange(model.size) < len(model.designs[0])

    def branch(self, members: int, model: Model | None = None) -> LinearMixed:
        clone = copy(self)
        if model is not None:
            clone._adopt(model)
        clone.inherit(self, members)
        return clone

    def without(self, dropped: tuple[int, ...]) -> LinearMixed:
        """The linear model of the same working data, without these effects."""
        clone = copy(self)
        clone.model = self.model.without(dropped)
        clone.design = RandomDesign(clone.model) if clone.model.effects else None
        clone.exact = self.exact[: clone.model.size]
        clone.inherit(self, 1)
        return clone

    def points(self, theta: Array, members: Array) -> Iterator[tuple[slice, Point]]:
        cost = self.model.rows * (len(self.model.designs[0]) + 3)
        for some in slices(len(members), TILE // cost):
            yield some, Point(self, theta[some], members[some])

    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        total = Evaluation.zeros(*theta.shape)
        for some, point in self.points(theta, members):
            total.value[some], total.gradient[some] = point.value(), point.gradient()
            if scoring:
                total.hessian[some] = point.scoring()
        return with_boundary_curvature(self.model, theta, total) if scoring else total

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        if self.design is None:
            return GroupEffects([], [])
        found = (point for _, point in self.points(theta, members))
        return joined([self.design.group_effects(p.factor, p.u[:, 0], p.v.factored) for p in found])

    def covariance(self, solution: Solution) -> Array:
        """(X′V⁻¹X)⁻¹ for β, which is uncorrelated with the variances."""
        phi = Point(self, solution.theta[None], np.zeros(1, int)).phi[0][0]
        return block_diag(phi, solution.covariance[len(phi) :, len(phi) :])


class Point:
    """A batch at θ. e is the residual y − Xβ, and Y is V⁻¹X."""

    def __init__(self, likelihood: LinearMixed, theta: Array, members: Array) -> None:
        model = self.model = likelihood.model
        assert isinstance(model.family, Glm)
        self.restricted = likelihood.restricted
        self.design = likelihood.design
        self.x = model.designs[0]
        y, mu, slope = (of_members(part, members) for part in likelihood.working)
        _, n, constant = of_members(model.response, members, axis=1)
        eta, self.factor = model.fixed_part(theta), model.factor(theta)
        scale = Jet.variable(eta[1], 0) if len(eta) > 1 else Jet(0 * eta[0])
        log_variance = model.family.log_variance(mu, n, scale)
        self.scale_slope = log_variance.first.get(0, 0.0) + 0 * eta[0]  # of log r
        frequencies = of_members(model.weights, members) + 0 * eta[0]
        variances = np.exp(log_variance.value) / slope**2
        self.v = Covariance(self.design, self.factor, variances, frequencies)
        self.e = (y - eta[0])[:, None]
        self.u = self.v.modes(self.e) if self.design else self.e[..., :0]
        self.solved = self.v.solve(self.e, self.u)
        self.constant = np.vecdot(frequencies, constant - np.log(model.family.unit))

    @cached_property
    def y(self) -> Array:
        return self.v.solve(self.x[None])

    @cached_property
    def information(self) -> Array:
        """X′V⁻¹X."""
        return self.y @ self.x.T

    @cached_property
    def phi(self) -> tuple[Array, Array]:
        """Its inverse, and its log-determinant."""
        return positive_inverse(self.information)[:2]

    def value(self) -> Array:
        value = self.constant - (self.v.log_determinant + np.vecdot(self.e, self.solved)[:, 0]) / 2
        return value - (self.phi[1] - len(self.x) * LOG_2PI) / 2 if self.restricted else value

    def gradient(self) -> Array:
        """For a change dV, ℓ gains ½ Σ c′·dV·c − ½ tr(V⁻¹dV), over the columns c of V⁻¹e and of YΦ^½."""
        model, v, left, right = self.model, self.v, [self.solved], [self.solved]
        if self.restricted:
            left, right = [self.solved, self.y], [self.solved, self.phi[0] @ self.y]
        parts = [self.solved[:, 0] @ self.x.T]
        if len(model.designs) > 1:
            squares = sum(np.einsum("bkn,bkn->bn", a, b) for a, b in zip(left, right, strict=True))
            by_log_r = (squares / np.maximum(v.frequencies, 1e-300) - v.diagonal) * v.variances / 2
            parts.append((by_log_r * self.scale_slope) @ model.designs[1].T)
        if self.design:
            sums = [v.group_sums(c) for c in left]
            scaled = [sums[0], *([self.phi[0] @ c for c in sums[1]],)] if self.restricted else sums
            products = np.zeros_like(v.factor)
            for d, e in zip(*model.entries, strict=True):
                pairs = zip(sums, scaled, strict=True)
                total = sum((a[d] * b[e]).sum(axis=(1, 2)) for a, b in pairs)
                products[:, d, e] = products[:, e, d] = total
            # At a variance of zero the slope is zero too, whatever `Covariance` had to add.
            kept = np.einsum("bdd->bd", self.factor) / np.einsum("bdd->bd", v.factor)
            parts.append(((products @ v.factor - v.traces) * kept[:, None])[:, *model.entries])
        return np.concatenate(parts, axis=1)

    def scoring(self) -> Array:
        """Exact in β. For the variances it is the average information, ½(dV·V⁻¹e)′P(dV·V⁻¹e)."""
        model, v, p = self.model, self.v, len(self.x)
        by_scale = self.solved / np.maximum(v.weights, 1e-300)[:, None] * self.scale_slope[:, None]
        columns = [by_scale * model.designs[1]] if len(model.designs) > 1 else [by_scale[:, :0]]
        if self.design:
            columns += [2 * zu[:, None] for _, zu in self.design.entry_columns(self.u[:, 0])]
        moved = np.concatenate(columns, axis=1)
        cross = self.y @ moved.mT
        hessian = np.zeros((len(moved), model.size, model.size))
        hessian[:, :p, :p] = -self.information
        if moved.shape[1]:
            hessian[:, p:, p:] = (cross.mT @ self.phi[0] @ cross - v.solve(moved) @ moved.mT) / 2
        return hessian

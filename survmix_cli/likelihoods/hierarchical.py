"""Lee and Nelder's (1996) h-likelihood, h = log f(y | v) + log f(v).

The location's coefficients β and the effects v maximise h together. The other parameters maximise
the adjusted profile h − ½ log|−∂²h/∂(β, v)²|, which allows for β and v as REML does.
"""

from copy import copy

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.conjugate import LEAST_SIGMA, Conjugate
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.differences import Secant, with_boundary_curvature
from survmix_cli.likelihoods.laplace import Joint, Laplace
from survmix_cli.likelihoods.likelihood import FixedLikelihood, Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.numerics.newton import Evaluation, maximise, positive_inverse

STEP = 1e-4


class ConjugateJoint(Joint):
    """With one effect, whose groups are therefore the cells."""

    def _law(self, factor: Array, u: Array) -> Jet:
        assert isinstance(self.model.fixed_law, Conjugate)
        sigma = np.copysign(np.maximum(np.abs(factor[:, 0]), LEAST_SIGMA), factor[:, 0])
        return self.model.fixed_law.log_density(Jet.variable(u, 0), sigma)

    def log_prior(self, factor: Array, u: Array) -> tuple[Array, Array]:
        law = self._law(factor, u)
        return law.value.sum(axis=1), law.first[0]

    def _information(self, factor: Array, second: dict[tuple[int, int], Array], u: Array) -> Array:
        beyond_normal = self.design.by_cell(-self._law(factor, u).second[0, 0] - 1)
        return super()._information(factor, second, u) + beyond_normal[:, None]


class Profiled(Laplace):
    """h at the effects' modes, as a function of θ. The last value is ½ log|−∂²h/∂v²|."""

    def _joint(self, theta: Array, members: Array) -> Joint:
        return (ConjugateJoint if self.model.fixed_law else Joint)(self.design, theta, members)

    def profile(self, theta: Array, members: Array) -> list[Array]:
        def evaluate(joint: Joint) -> tuple[Array, ...]:
            value = joint.terms.value.sum(axis=1) + joint.log_prior(joint.factor, joint.u)[0]
            slope = joint.terms.first[0] @ self.model.designs[0].T
            return value, slope, joint.scoring(), joint.factored.log_determinant / 2, joint.u

        *parts, modes = map(np.concatenate, zip(*self._each(evaluate, theta, members), strict=True))
        self.memory.keep(members, parts[0], modes)
        return parts


class Hierarchical(Secant):
    """The adjusted profile, less the parabola by which h falls as β leaves its maximum."""

    tolerance = 1e-8

    def __init__(self, model: Model, members: int = 1) -> None:
        self.inner: Likelihood
        self.inner = Profiled(model, members) if model.effects else FixedLikelihood(model)
        self.model = self.inner.model
        super().__init__(members)

    def branch(self, members: int, model: Model | None = None) -> Hierarchical:
        clone = copy(self)
        clone.inner = self.inner.branch(members, model)
        clone.model = clone.inner.model
        clone.inherit(self, members)
        return clone

    def without(self, dropped: tuple[int, ...]) -> Hierarchical:
        return Hierarchical(self.model.without(dropped))

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        return self.inner.group_effects(theta, members)

    def _profile(self, theta: Array, members: Array) -> list[Array]:
        if isinstance(self.inner, Profiled):
            return self.inner.profile(theta, members)
        value, gradient, hessian = self.inner(theta, members)
        return [value, gradient[:, self.model.spans[0]], hessian, 0 * value]

    def _adjusted(self, theta: Array, members: Array) -> tuple[Array, Array, Array]:
        """The value, its gradient in β, and a rough Hessian."""
        p = len(self.model.designs[0])

        def in_beta(beta: Array, places: Array) -> Evaluation:
            point = np.c_[beta, theta[places, p:]]
            value, slope, hessian, _ = self._profile(point, members[places])
            return Evaluation(value, slope, hessian[:, :p, :p])

        found = maximise(in_beta, theta[:, :p], 1e-9, 20)
        best = np.where(found.settled[:, None], found.point + found.step, theta[:, :p])
        value, _, hessian, for_effects = self._profile(np.c_[best, theta[:, p:]], members)
        _, log_determinant, definite = positive_inverse(-hessian[:, :p, :p])
        gap = theta[:, :p] - best
        gradient = np.einsum("bij,bj->bi", hessian[:, :p, :p], gap)
        value = value - for_effects - log_determinant / 2 + np.vecdot(gradient, gap) / 2
        return np.where(found.settled & definite, value, -np.inf), gradient, hessian

    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        size, p = theta.shape[1], len(self.model.designs[0])
        steps = STEP * np.eye(size)[p:]
        points = theta[:, None] + np.vstack([np.zeros(size), steps, -steps])
        found = self._adjusted(np.concatenate(points), members.repeat(points.shape[1]))
        values, gradients, hessians = (x.reshape(*points.shape[:2], *x.shape[1:]) for x in found)
        up, down = np.split(values[:, 1:], 2, axis=1)
        gradient = np.c_[gradients[:, 0], (up - down) / (2 * STEP)]
        total = Evaluation(values[:, 0], gradient, hessians[:, 0])
        return with_boundary_curvature(self.model, theta, total)

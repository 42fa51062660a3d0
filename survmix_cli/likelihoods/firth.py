"""Firth's (1993) penalty, ½ log|I|, added to any likelihood. It keeps every estimate finite.

I is the information on the first predictor's coefficients: X′WX, or that of Cox's partial likelihood
without frailty. W is taken with the random effects at their modes. With them at zero, a Poisson or
Weibull intercept could rise without end while the effects made up for it.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.likelihoods.differences import Secant
from survmix_cli.likelihoods.laplace import Joint, Laplace
from survmix_cli.likelihoods.likelihood import Likelihood, weighted_products
from survmix_cli.model.model import Model, flat_response, of_members
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.newton import Evaluation, positive_inverse

STEP = 1e-4


def penalty(model: Model, eta: list[Array], members: Array) -> tuple[Array, list[Array]]:
    """The penalty, and its slopes in each predictor. A row's weight moves it by half of x′I⁻¹x."""
    x, response = model.designs[0], flat_response(model.response, members)

    def weights(moved: int = 0, step: float = 0.0) -> Array:
        flat = [(part + step * (k == moved)).ravel() for k, part in enumerate(eta)]
        per_row = model.family.location_weights(response, flat).reshape(eta[0].shape)
        return per_row * of_members(model.weights, members)

    inverse, log_determinant, definite = positive_inverse(weighted_products(x, weights(), x))
    leverages = ((inverse @ x) * x).sum(axis=1)
    changes = (weights(k, STEP) - weights(k, -STEP) for k in range(len(eta)))
    slopes = [leverages * change / (4 * STEP) for change in changes]
    return np.where(definite, log_determinant / 2, -np.inf), slopes


class FirthLaplace(Laplace):
    def _integrate(self, joint: Joint) -> tuple[Array, Array]:
        return joint.laplace(penalty(self.model, joint.eta, joint.members))


class Firth(Secant):
    def __init__(self, plain: Likelihood, members: int = 1) -> None:
        self.plain, self.model = plain, plain.model
        super().__init__(members)

    def branch(self, members: int, model: Model | None = None) -> Firth:
        branched = type(self)(self.plain.branch(members, model))
        branched.inherit(self, members)
        return branched

    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        if isinstance(self.plain, Secant):
            value, gradient, hessian = self.plain.derivatives(theta, members, scoring)
        else:
            value, gradient, hessian = self.plain(theta, members)
        added, slope = np.zeros(len(theta)), np.zeros(theta.shape)
        fixed = slice(self.model.coefficients)

        if len(self.model.designs[0]):
            added, slope[:, fixed] = self._penalty(theta[:, fixed], members)
        return Evaluation(value + added, gradient + slope, hessian)

    def _penalty(self, theta: Array, members: Array) -> tuple[Array, Array]:
        value, slopes = penalty(self.model, self.model.fixed_part(theta), members)
        parts = zip(slopes, self.model.designs, strict=True)
        return value, np.hstack([slope @ x.T for slope, x in parts])

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        return self.plain.group_effects(theta, members)

    def time_scale(self, theta: Array, member: int) -> TimeScale:
        return self.plain.time_scale(theta, member)

    def covariance(self, solution: Solution) -> Array:
        """The covariance from the plain likelihood's curvature at the estimate, if it is concave there."""
        at_estimate = self.plain.branch(1).exactly(solution.theta[None], np.zeros(1, int))
        plain = replace(solution, hessian=at_estimate.hessian[0]).covariance
        return plain if np.linalg.eigvalsh(plain).min(initial=0) > -1e-12 else solution.covariance


class FirthCox(Firth):
    """The penalty is that of the partial likelihood without frailty (Heinze and Schemper 2001)."""

    @cached_property
    def _partial(self) -> PartialLikelihood:
        return PartialLikelihood(self.model.without_effects())

    def _penalty(self, theta: Array, members: Array) -> tuple[Array, Array]:
        values, slopes = np.full(len(theta), -np.inf), np.zeros(theta.shape)
        for place, member in enumerate(members.tolist()):
            if (sample := self._partial.sample(member)).risk.size:
                partial = self._partial.time_scale(theta[place], member).partial
                values[place], slopes[place] = partial.jeffreys(sample.x)
        return values, slopes

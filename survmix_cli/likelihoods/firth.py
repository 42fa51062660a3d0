"""Firth's (1993) penalty, ½ log|I|, added to any likelihood. It keeps every estimate finite.

I is the information on the first predictor's coefficients: X′WX, or that of Cox's partial likelihood
without frailty. W is taken with the random effects at their modes. With them at zero, a Poisson or
Weibull intercept could rise without end while the effects made up for it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import Family
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.likelihoods.differences import Secant
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.likelihoods.joint import find_modes
from survmix_cli.likelihoods.laplace import Laplace, finish, set_total_gradient
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import set_determinant_slopes
from survmix_cli.model.rows import Rows, room_for_terms, set_terms, slot
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import Evaluation


def _weights(family: Family, response: Any, eta: list[Jet]) -> Jet:
    return family.location_weights(response, eta)


def penalty(model: Model, rows: Rows, shifts: Array) -> tuple[float, Array]:
    """The penalty, and its slopes in each predictor. A row's weight moves it by half of x′I⁻¹x."""
    x, every, terms = (
        model.designs[0],
        range(len(model.designs)),
        room_for_terms(model, 1, model.rows),
    )
    set_terms(
        terms, compiled_terms(model, up_to(1, every), _weights), rows, 0, model.rows, shifts, 1
    )
    weights = terms[[0, *map(slot, every)], 0, : model.rows]
    inverse, log_determinant, definite = positive_inverse((x * weights[0]) @ x.T)
    leverages = ((inverse @ x) * x).sum(axis=0)
    return log_determinant / 2 if definite else -np.inf, weights[1:] * leverages / 2


class FirthLaplace(Laplace):
    compiled, refits = False, Likelihood.refits

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        joint, (_, gradient, hessian) = self.joint, Evaluation.impossible(len(theta))
        value = find_modes(joint, theta) - joint.design.a.log_determinant / 2
        added, slopes = penalty(self.model, joint.rows, joint.shifts)
        if not np.isfinite(value + added):
            return Evaluation.impossible(len(theta))
        set_determinant_slopes(joint.design, joint.terms)
        joint.design.by_eta[:] += slopes
        value += added + set_total_gradient(gradient, joint)
        return Evaluation(
            finish(joint, theta, value, gradient, hessian, scoring), gradient, hessian
        )


class Firth(Secant):
    def __init__(self, plain: Likelihood) -> None:
        self.plain, self.model = plain, plain.model
        self.inherit()

    def clone(self, model: Model | None = None) -> Firth:
        clone = type(self)(self.plain.clone(model))
        clone.inherit(self.last)
        return clone

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        plain, fixed = self.plain, slice(self.model.coefficients)
        found = plain.derivatives(theta, scoring) if isinstance(plain, Secant) else plain(theta)
        if not len(self.model.designs[0]):
            return found
        added, slope = self._penalty(theta[fixed])
        found.gradient[fixed] += slope
        return found._replace(value=found.value + added)

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        """At the θ of the plain likelihood's last evaluation."""
        assert isinstance(self.plain, FixedLikelihood)
        value, slopes = penalty(self.model, self.plain.engine.rows, np.zeros((0, 0, 0)))
        parts = zip(slopes, self.model.designs, strict=True)
        return value, np.concatenate([x @ slope for slope, x in parts])

    def group_effects(self, theta: Array) -> GroupEffects:
        return self.plain.group_effects(theta)

    def time_scale(self, theta: Array) -> TimeScale:
        return self.plain.time_scale(theta)

    def covariance(self, solution: Solution) -> Array:
        """The covariance from the plain likelihood's curvature at the estimate, if it is concave there."""
        plain = replace(
            solution, hessian=self.plain.clone().exactly(solution.theta).hessian
        ).covariance
        return plain if np.linalg.eigvalsh(plain).min(initial=0) > -1e-12 else solution.covariance


class FirthCox(Firth):
    """The penalty is that of the partial likelihood without frailty (Heinze and Schemper 2001)."""

    @cached_property
    def _partial(self) -> PartialLikelihood:
        return PartialLikelihood(self.model.without_effects())

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        if not (sample := self._partial.sample).risk.size:
            return -np.inf, np.zeros(len(theta))
        return self._partial.time_scale(theta).partial.jeffreys(sample.x)

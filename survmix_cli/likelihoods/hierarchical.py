"""Lee and Nelder's (1996) h-likelihood, h = log f(y | v) + log f(v).

The location's coefficients β and the effects v maximise h together. The other parameters maximise
the adjusted profile h − ½ log|−∂²h/∂(β, v)²|, which allows for β and v as REML does.
"""

from copy import copy
from functools import cache

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.conjugate import LEAST_SIGMA, Conjugate
from survmix_cli.families.jet import Jet, Part
from survmix_cli.likelihoods.differences import Secant, with_boundary_curvature
from survmix_cli.likelihoods.fixed import FixedLikelihood
from survmix_cli.likelihoods.joint import Joint, find_modes, remember_modes, set_scoring
from survmix_cli.likelihoods.laplace import Laplace
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, slot
from survmix_cli.numerics.compiler.formula import compile_formula
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import Evaluation, maximise

STEP = 1e-4


@cache
def _compiled_prior(law: Conjugate) -> int:
    def formula(data: list[Part], *_: object) -> dict[int, Part]:
        u, sigma = data
        sigma = np.copysign(np.maximum(np.abs(sigma), LEAST_SIGMA), sigma)
        density = law.log_density(Jet.variable(u, 0), sigma)
        return {2 + order: density.derivative(*[0] * order) for order in range(3)}

    return compile_formula(formula, 2, 0, 0)


class Profiled(Laplace):
    def _engine(self, rows: Rows) -> Joint:
        joint = super()._engine(rows)
        if isinstance(law := self.model.fixed_law, Conjugate):
            joint.prior, joint.prior_terms = (
                _compiled_prior(law),
                np.ones((5, len(joint.u) + LANES)),
            )
        return joint

    def profile(self, theta: Array) -> tuple[Evaluation, float]:
        """h at the effects' modes, with its gradient in the coefficients alone; and ½ log|−∂²h/∂v²|."""
        joint, hessian = self.joint, np.empty((len(theta), len(theta)))
        remember_modes(joint, value := find_modes(joint, theta))
        set_scoring(hessian, joint)
        terms = joint.terms[:, 0, : self.model.rows]
        slope = np.concatenate([x @ terms[slot(k)] for k, x in enumerate(self.model.designs)])
        return Evaluation(value, slope, hessian), joint.design.a.log_determinant / 2


class Hierarchical(Secant):
    """The adjusted profile, less the parabola by which h falls as β leaves its maximum."""

    least_tolerance = 1e-8

    def __init__(self, model: Model) -> None:
        self.inner: Likelihood = Profiled(model) if model.effects else FixedLikelihood(model)
        self.model = self.inner.model
        self.inherit()

    def clone(self, model: Model | None = None) -> Hierarchical:
        clone = copy(self)
        clone.inner = self.inner.clone(model)
        clone.model = clone.inner.model
        clone.inherit(self.last)
        return clone

    def without(self, dropped: tuple[int, ...]) -> Hierarchical:
        return Hierarchical(self.model.without(dropped))

    def group_effects(self, theta: Array) -> GroupEffects:
        return self.inner.group_effects(theta)

    def _profile(self, theta: Array) -> tuple[Evaluation, float]:
        if isinstance(self.inner, Profiled):
            return self.inner.profile(theta)
        return self.inner(theta), 0.0

    def _adjusted(self, theta: Array, start: Array) -> tuple[Evaluation, Array]:
        """The value, its gradient in β, and a rough Hessian; and the best β, sought from `start`."""
        p = len(start)

        def in_beta(beta: Array) -> Evaluation:
            value, slope, hessian = self._profile(np.concatenate([beta, theta[p:]]))[0]
            return Evaluation(value, slope[:p], hessian[:p, :p])

        found = maximise(in_beta, start, 1e-9, 20)
        best = found.point + found.step if found.settled else theta[:p]
        (value, _, hessian), for_effects = self._profile(np.concatenate([best, theta[p:]]))
        _, log_determinant, definite = positive_inverse(-hessian[:p, :p])
        gradient = hessian[:p, :p] @ (gap := theta[:p] - best)
        value += gradient @ gap / 2 - for_effects - log_determinant / 2
        return Evaluation(value if found.settled and definite else -np.inf, gradient, hessian), best

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        p = len(self.model.designs[0])
        here, best = self._adjusted(theta, theta[:p])
        slopes = [
            self._adjusted(theta + step, best)[0].value
            - self._adjusted(theta - step, best)[0].value
            for step in STEP * np.eye(len(theta))[p:]
        ]
        gradient = np.append(here.gradient, np.divide(slopes, 2 * STEP))
        return with_boundary_curvature(self.model, theta, here._replace(gradient=gradient))

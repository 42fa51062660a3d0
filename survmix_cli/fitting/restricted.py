"""The likelihood of the variances, with the fixed terms allowed for as REML does (Cox and Reid 1987).

    ℓ_R(θ) = ℓ(θ) − ½ log|X′V⁻¹X|,    V = W⁻¹ + ZLL′Z′,

where W is each row's information on its predictor. For a normal response this is REML. Maximum
likelihood takes the variance among 12 cages in 6 treatments to be half of what it is; this does not.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.frailty import PositiveStable
from survmix_cli.families.family import SPREADS
from survmix_cli.families.jet import Jet
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.likelihoods.convergence import check_convergence
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.linear.covariance import ResponseCovariance
from survmix_cli.model.design_df import ErrorStrata
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import Layout
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.basis import triangle
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import Evaluation

STEP = 1e-4
NEGLIGIBLE = 1.005  # the fixed terms took under 1 in 200 of every stratum's degrees of freedom


class Information:
    """log|X′V⁻¹X| of one predictor, as a function of θ."""

    def __init__(self, strata: ErrorStrata, k: int, weights: Array) -> None:
        self.model, self.k, self.weights = strata.model, k, weights
        self.effects = [d for d, effect in enumerate(self.model.effects) if effect.predictor == k]
        alone = self.model.without(set(range(len(self.model.effects))) - set(self.effects))
        effects = tuple(replace(effect, predictor=0) for effect in alone.effects)
        self.x, self.known = self.model.designs[k], strata.integrated if not k else np.zeros(0)
        alone = replace(alone, effects=effects, designs=(self.x,), offsets=(None,))
        self.alone, self.layout = alone, Layout.of(alone)
        self.v = ResponseCovariance(alone, self.layout)

    def clone(self) -> Information:
        clone = copy(self)
        clone.v = ResponseCovariance(self.alone, self.layout)
        return clone

    def __call__(self, factor: Array, precision: Array | float) -> float:
        """The log-determinant at this L, and this multiple of W."""
        root = triangle(factor[self.effects].T).T
        information = self.v.set(root, 1 / (self.weights * precision)).information(self.x)
        total = positive_inverse(information)[1]
        if self.known.size:  # a normal frailty's likelihood has allowed for the baselines already
            total -= positive_inverse(self.known.T @ information @ self.known)[1]
        return total


class Penalty:
    """−½ log|X′V⁻¹X| over the predictors that have random effects, with W as it is at the fit."""

    def __init__(
        self, model: Model, strata: ErrorStrata, theta: Array, eta: list[Array], response: Array
    ) -> None:
        self.model, self.theta, self.eta = model, theta, eta
        variables = [Jet.variable(e, k) for k, e in enumerate(eta)]
        terms = model.family.log_likelihood(response, variables)
        self.parts = []
        for k in sorted({effect.predictor for effect in model.effects}):
            weights = np.nan_to_num(-terms.derivative(k, k) + 0 * eta[k], posinf=0)
            if len(strata.model.designs[k]):
                self.parts.append(Information(strata, k, np.maximum(weights, 1e-9)))
        names, places = model.family.predictors, np.arange(model.size)
        spread = [model.spans[k] for k, name in enumerate(names) if name in SPREADS]
        self.moving = np.hstack([places[span] for span in (*spread[:1], model.factor_span)])
        self.log_spread = self._log_spread(theta)

    def clone(self) -> Penalty:
        """With working space of its own, so that another thread can use it."""
        clone = copy(self)
        clone.parts = [part.clone() for part in self.parts]
        return clone

    def _log_spread(self, theta: Array) -> Array:
        """The log of each row's variance, with the location held at its fit."""
        model = self.model
        moves = zip(self.eta, model.fixed_part(theta), model.fixed_part(self.theta), strict=True)
        eta = [Jet(fitted + (new - old) * bool(k)) for k, (fitted, new, old) in enumerate(moves)]
        return model.family.log_spread(model.response, eta) + 0 * eta[0].value

    def _value(self, theta: Array) -> float:
        factor = self.model.factor(theta)
        if isinstance(self.model.fixed_law, PositiveStable):  # to the SD of its log
            factor = np.pi * np.sqrt(((1 + factor**2) ** 2 - 1) / 6)
        precision = np.exp(np.nan_to_num(self.log_spread - self._log_spread(theta)))
        return -sum(part(factor, 1.0 if part.k else precision) for part in self.parts) / 2

    def __call__(self, theta: Array) -> Evaluation:
        """The penalty, with derivatives by differences. The Hessian's diagonal is enough for the search."""
        here, (_, gradient, hessian) = self._value(theta), Evaluation.impossible(len(theta))
        for j in self.moving:
            step = STEP * (np.arange(len(theta)) == j)
            up, down = self._value(theta + step), self._value(theta - step)
            gradient[j], hessian[j, j] = (up - down) / (2 * STEP), (up + down - 2 * here) / STEP**2
        return Evaluation(here, gradient, hessian)


class Restricted(Likelihood):
    def __init__(self, plain: Likelihood, penalty: Penalty) -> None:
        self.plain, self.penalty, self.model = plain, penalty, plain.model
        self.noise, self.tolerance = plain.noise, max(plain.tolerance, 1e-7)
        self.approximate_hessian = plain.approximate_hessian

    @property
    def cost(self) -> int:
        return self.plain.cost

    def _with_penalty(self, plain: Evaluation, theta: Array) -> Evaluation:
        value, gradient, hessian = self.penalty(theta)
        return Evaluation(plain.value + value, plain.gradient + gradient, plain.hessian + hessian)

    def __call__(self, theta: Array) -> Evaluation:
        return self._with_penalty(self.plain(theta), theta)

    def exactly(self, theta: Array) -> Evaluation:
        return self._with_penalty(self.plain.exactly(theta), theta)

    def clone(self, model: Model | None = None) -> Restricted:
        return Restricted(self.plain.clone(model), self.penalty.clone())

    def group_effects(self, theta: Array) -> GroupEffects:
        return self.plain.group_effects(theta)


def restricted_maximum(
    model: Model, maximum: Maximum, eta: list[Array], time_scale: TimeScale
) -> Maximum | None:
    """The maximum of the restricted likelihood; None if it has none, or would be the same as the plain one."""
    strata, theta = ErrorStrata(model), maximum.solution.theta
    if max(stratum.inflation for stratum in strata.of_effect) < NEGLIGIBLE:
        return None
    response = time_scale.response(model.response, model.baselines)
    likelihood = Restricted(maximum.working.clone(), Penalty(model, strata, theta, eta, response))
    solution = check_convergence(likelihood, likelihood.optimise(off_the_boundary(model, theta)))
    return Maximum.exact(likelihood, solution) if solution.converged else None

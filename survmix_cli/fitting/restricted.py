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
from survmix_cli.likelihoods.convergence import check_convergence, optimise
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.linear.covariance import Covariance
from survmix_cli.model.design_df import ErrorStrata
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import GroupEffects, RandomDesign
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.basis import triangle
from survmix_cli.numerics.newton import Evaluation, positive_inverse

STEP = 1e-4
NEGLIGIBLE = 1.005  # the fixed terms took under 1 in 200 of every stratum's degrees of freedom


class Information:
    """log|X′V⁻¹X| of one predictor, as a function of θ."""

    def __init__(self, strata: ErrorStrata, k: int, weights: Array) -> None:
        self.model, self.k, self.weights = strata.model, k, weights
        self.effects = [d for d, effect in enumerate(self.model.effects) if effect.predictor == k]
        alone = self.model.without(set(range(len(self.model.effects))) - set(self.effects))
        effects = tuple(replace(effect, predictor=0) for effect in alone.effects)
        self.design = RandomDesign(replace(alone, effects=effects))
        self.x, self.known = self.model.designs[k], strata.integrated if not k else np.zeros(0)

    def __call__(self, factor: Array, precision: Array) -> Array:
        """The log-determinant for a batch of L, and of multiples of W."""
        rows = factor[:, self.effects]
        root = triangle(rows.mT).mT
        weights = self.model.weights + 0 * precision
        v = Covariance(self.design, root, 1 / (self.weights * precision), weights)
        information = v.solve(self.x[None]) @ self.x.T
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
            weights = np.nan_to_num(-terms.second[k, k] + 0 * eta[k], posinf=0)
            if len(strata.model.designs[k]):
                self.parts.append(Information(strata, k, np.maximum(weights, 1e-9)))
        names, places = model.family.predictors, np.arange(model.size)
        spread = [model.spans[k] for k, name in enumerate(names) if name in SPREADS]
        self.moving = np.hstack([places[span] for span in (*spread[:1], model.factor_span)])
        self.log_spread = self._log_spread(theta[None])

    def _log_spread(self, theta: Array) -> Array:
        """The log of each row's variance, with the location held at its fit."""
        model = self.model
        moves = zip(self.eta, model.fixed_part(theta), model.fixed_part(self.theta), strict=True)
        eta = [Jet(fitted + (new - old) * bool(k)) for k, (fitted, new, old) in enumerate(moves)]
        return model.family.log_spread(model.response, eta) + 0 * eta[0].value

    def _value(self, theta: Array) -> Array:
        factor = self.model.factor(theta)
        if isinstance(self.model.fixed_law, PositiveStable):  # to the SD of its log
            factor = np.pi * np.sqrt(((1 + factor**2) ** 2 - 1) / 6)
        precision = np.exp(np.nan_to_num(self.log_spread - self._log_spread(theta)))
        same = np.ones_like(precision)
        parts = (part(factor, same if part.k else precision) for part in self.parts)
        return -sum(parts, np.zeros(len(theta))) / 2

    def __call__(self, theta: Array) -> Evaluation:
        """The penalty, with derivatives by differences. The Hessian's diagonal is enough for the search."""
        total, moving = Evaluation.zeros(*theta.shape), self.moving
        steps = STEP * np.eye(theta.shape[1])[moving]
        for member, point in enumerate(theta):
            values = self._value(point + np.vstack([0 * point, steps, -steps]))
            here, (up, down) = values[0], np.split(values[1:], 2)
            total.value[member] = here
            total.gradient[member, moving] = (up - down) / (2 * STEP)
            total.hessian[member, moving, moving] = (up + down - 2 * here) / STEP**2
        return total


class Restricted(Likelihood):
    def __init__(self, plain: Likelihood, penalty: Penalty) -> None:
        self.plain, self.penalty, self.model = plain, penalty, plain.model
        self.noise, self.tolerance = plain.noise, max(plain.tolerance, 1e-7)
        self.approximate_hessian = plain.approximate_hessian

    def _with_penalty(self, plain: Evaluation, theta: Array) -> Evaluation:
        return Evaluation(*map(np.add, plain, self.penalty(theta), strict=False))

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        return self._with_penalty(self.plain(theta, members), theta)

    def exactly(self, theta: Array, members: Array) -> Evaluation:
        return self._with_penalty(self.plain.exactly(theta, members), theta)

    def branch(self, members: int, model: Model | None = None) -> Restricted:
        branched = copy(self)
        branched.plain = self.plain.branch(members, model)
        return branched

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        return self.plain.group_effects(theta, members)


def restricted_maximum(
    model: Model, maximum: Maximum, eta: list[Array], time_scale: TimeScale
) -> Maximum | None:
    """The maximum of the restricted likelihood; None if it has none, or would be the same as the plain one."""
    strata, theta = ErrorStrata(model), maximum.solution.theta
    if max(stratum.inflation for stratum in strata.of_effect) < NEGLIGIBLE:
        return None
    response = time_scale.response(model.response[:, 0], model.baselines)
    likelihood = Restricted(maximum.working.branch(1), Penalty(model, strata, theta, eta, response))
    solution = check_convergence(likelihood, optimise(likelihood, off_the_boundary(model, theta)))
    return Maximum.exact(likelihood, solution) if solution.converged else None

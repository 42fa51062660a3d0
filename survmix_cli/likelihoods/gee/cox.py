"""The marginal Cox and cure models' estimating equations (Niu and Peng 2014).

    Σ X′B^½ Q⁻¹ B^−½ (δ − gΛμ) = 0,    B = diag μ,    μ = exp(x′β) with x centred;
    Σ Z′A^½ Q⁻¹ A^−½ (g − π) = 0,      A = diag π(1 − π).

g is the chance that a row is susceptible, given its data. The baseline solves its own likelihood
equation at each θ, so this has the fixed point of the expectation-solution algorithm, and Newton's
method gets there in a few steps.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, totals
from survmix_cli.families.jet import Jet, exp, softplus, where
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import CoxLikelihood
from survmix_cli.likelihoods.cox.steps import in_tail
from survmix_cli.likelihoods.gee.equations import Equations, Marginal, State
from survmix_cli.likelihoods.gee.working_correlation import Structure

EXPOSURE = 2  # the variable that Λ is, after the predictors


class Part(NamedTuple):
    """One predictor's equation, row by row."""

    root: Jet  # of the variance
    residual: Jet
    pearson: Array  # for the working correlation


class CoxEquations(Equations):
    def __init__(self, baseline: Baseline, theta: Array, structure: Structure) -> None:
        self.baseline, self.model, self.theta = baseline, baseline.model, theta
        self.structure = structure(self.model)
        self.weights = self.model.weights
        self.event = baseline.partial.risk.deaths > 0
        self.parts = self._parts()
        self.correlations = [self.structure.estimate(part.pearson) for part in self.parts]

    @cached_property
    def _tail(self) -> Array:
        return in_tail(self.model.response, self.model.baselines)

    def _parts(self) -> list[Part]:
        eta = [Jet.variable(x, k, 1) for k, x in enumerate(self.model.fixed_part(self.theta))]
        exposure, event = Jet.variable(self.baseline.partial.exposure, EXPOSURE, 1), self.event
        root, mu, g, parts = exp(eta[0] * 0.5), exp(eta[0]), Jet(1.0), []
        if len(eta) > 1:
            g = where(event | self._tail, Jet(1.0 * event), exp(-softplus(exposure * mu - eta[1])))
            log_pi, log_rest = -softplus(-eta[1]), -softplus(eta[1])
            spread, excess = exp((log_pi + log_rest) * 0.5), g - exp(log_pi)
            parts.append(Part(spread, excess, excess.value / spread.value))
        rate = event / np.where(event, exposure.value, 1)
        return [Part(root, 1.0 * event - g * exposure * mu, (rate - mu.value) / root.value), *parts]

    @cached_property
    def _loads(self) -> list[Array]:
        """For each equation, what multiplies each row's residual over its root."""
        pairs = zip(self.model.designs, self.correlations, self.parts, strict=True)
        solved = (self.structure.solve(rho, (x * part.root.value).T) for x, rho, part in pairs)
        return [columns * self.weights[:, None] for columns in solved]

    def score(self) -> Array:
        pairs = zip(self.parts, self._loads, strict=True)
        return np.concatenate([(p.residual.value / p.root.value) @ loads for p, loads in pairs])

    def jacobian(self) -> Array:
        """With Λ following θ along its known slopes."""
        partial, designs, blocks = self.baseline.partial, self.model.designs, []
        slopes = partial.risk.exposure(-partial.jumps[:, None] * partial.means(self.baseline.drift))

        def in_theta(jet: Jet) -> Array:
            direct = np.vstack([x * jet.derivative(k) for k, x in enumerate(designs)])
            return direct.T + (slopes.T * jet.derivative(EXPOSURE)).T

        for x, rho, part, loads in zip(
            designs, self.correlations, self.parts, self._loads, strict=True
        ):
            scaled = part.residual / part.root
            solved = self.structure.solve(rho, scaled.value[:, None])[:, 0]
            blocks.append(
                (x * self.weights * solved) @ in_theta(part.root) + loads.T @ in_theta(scaled)
            )
        return np.vstack(blocks)

    def cluster_scores(self) -> Array:
        direct, by_exposure, partial = [], [], self.baseline.partial
        for (root, residual, _), loads in zip(self.parts, self._loads, strict=True):
            direct.append(loads * (residual.value / root.value)[:, None])
            by_exposure.append(loads * (residual.derivative(EXPOSURE) / root.value)[:, None])
        sensitivities = self.baseline.sensitivities(partial.risk.sums(np.hstack(by_exposure)))
        by_row = np.hstack(direct) + partial.integrals(sensitivities)
        return totals(by_row, self.model.labels["cluster"])


class IndependentScores(Equations):
    """The likelihood's own equations, which are those of the independence working correlation."""

    def __init__(self, baseline: Baseline) -> None:
        self.partial, self.x = baseline.partial, baseline.model.designs[0].T
        self.clusters, self.correlations = baseline.model.labels["cluster"], [np.zeros(0)]

    def score(self) -> Array:
        return self.partial.residuals @ self.x

    def jacobian(self) -> Array:
        return -self.partial.information(self.x)

    def cluster_scores(self) -> Array:
        return totals(self.partial.scores(self.x), self.clusters)


class MarginalCox(Marginal):
    independent: CoxLikelihood

    def state(self, theta: Array) -> State | None:
        value, _, hessian = self.independent(theta)
        if not np.isfinite(value):
            return None
        baseline = self.independent.time_scale(theta)
        if self.model.family.grouped:
            return State(IndependentScores(baseline), -hessian)
        return State(CoxEquations(baseline, theta, self.structure), -hessian)

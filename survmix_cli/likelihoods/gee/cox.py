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
from scipy import special

from survmix_cli.arrays import Array, totals
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import CoxLikelihood
from survmix_cli.likelihoods.cox.steps import in_tail
from survmix_cli.likelihoods.gee.equations import Equations, Marginal, State
from survmix_cli.likelihoods.gee.working_correlation import Structure

STEP = 1e-5


class Part(NamedTuple):
    """One predictor's equation, row by row."""

    root: Array  # of the variance
    residual: Array
    by_exposure: Array  # the residual's derivative in Λ
    pearson: Array  # for the working correlation


class CoxEquations(Equations):
    def __init__(self, baseline: Baseline, theta: Array, structure: Structure) -> None:
        self.baseline, self.model, self.theta = baseline, baseline.model, theta
        self.structure = structure(self.model)
        self.weights = self.model.weights
        self.event = baseline.partial.risk.deaths > 0
        self.parts = self._parts(theta, baseline.partial.exposure)
        self.correlations = [self.structure.estimate(part.pearson) for part in self.parts]

    @cached_property
    def _tail(self) -> Array:
        return in_tail(self.model.response, self.model.baselines)

    def _parts(self, theta: Array, exposure: Array) -> list[Part]:
        eta, event, parts = self.model.fixed_part(theta), self.event, []
        mu, g, g_by_exposure = np.exp(eta[0]), np.ones(len(event)), np.zeros(len(event))
        if len(eta) > 1:
            g = np.select([event, self._tail], [1, 0], special.expit(eta[1] - exposure * mu))
            g_by_exposure = -mu * g * (1 - g)
            pi = special.expit(eta[1])
            root = np.sqrt(pi * special.expit(-eta[1]))
            parts.append(Part(root, g - pi, g_by_exposure, (g - pi) / root))
        root, rate = np.sqrt(mu), event / np.where(event, exposure, 1)
        by_exposure = -mu * (g + exposure * g_by_exposure)
        return [Part(root, event - g * exposure * mu, by_exposure, (rate - mu) / root), *parts]

    def _sum(self, parts: list[Part]) -> Array:
        sums = []
        for x, rho, part in zip(self.model.designs, self.correlations, parts, strict=True):
            solved = self.structure.solve(rho, (part.residual / part.root)[:, None])[:, 0]
            sums.append(x @ (self.weights * part.root * solved))
        return np.concatenate(sums)

    def score(self) -> Array:
        return self._sum(self.parts)

    def jacobian(self) -> Array:
        """By differences, in which Λ follows θ along its known slopes."""
        partial = self.baseline.partial
        slopes = partial.risk.exposure(-partial.jumps[:, None] * partial.means(self.baseline.drift))

        def moved(k: int, step: float) -> Array:
            theta = self.theta + step * (np.arange(len(self.theta)) == k)
            return self._sum(self._parts(theta, partial.exposure + step * slopes[:, k]))

        columns = [(moved(k, STEP) - moved(k, -STEP)) / (2 * STEP) for k in range(len(self.theta))]
        return np.reshape(columns, (len(columns),) * 2).T

    def cluster_scores(self) -> Array:
        direct, by_exposure, partial = [], [], self.baseline.partial
        for x, rho, part in zip(self.model.designs, self.correlations, self.parts, strict=True):
            solved = self.structure.solve(rho, (x * part.root).T)
            loads = solved * (self.weights / part.root)[:, None]
            direct.append(loads * part.residual[:, None])
            by_exposure.append(loads * part.by_exposure[:, None])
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

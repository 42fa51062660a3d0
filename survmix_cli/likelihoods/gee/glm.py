"""Liang and Zeger's (1986) estimating equations, for counts, proportions and measurements.

    Σ D′A^−½ Q⁻¹ A^−½ (y − μ) = 0,    D = ∂μ/∂β,    A = diag Var y.

A `scale` only weights the rows, and solves its own likelihood equation.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array, totals
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.gee.equations import Equations, Marginal, State
from survmix_cli.likelihoods.gee.working_correlation import WorkingCorrelation
from survmix_cli.model.model import Model


class GlmEquations(Equations):
    def __init__(self, model: Model, theta: Array, structure: WorkingCorrelation) -> None:
        family, response, weights = model.family, model.response, model.weights
        assert isinstance(family, Glm)
        eta, self.clusters = model.fixed_part(theta), model.labels["cluster"]
        mean, variance = family.moments(response[1], eta)
        pearson = (response[0] / response[1] - mean) / np.sqrt(variance)
        self.correlations = [structure.estimate(pearson)]
        slopes = model.designs[0] * (family.location_slope(eta[0]) / np.sqrt(variance))
        loads = structure.solve(self.correlations[0], slopes.T).T * weights
        self.parts, blocks = [(loads, pearson)], [loads @ slopes.T]
        for z in model.designs[1:]:
            terms = family.log_likelihood(response, [Jet(eta[0]), Jet.variable(eta[1], 1)])
            self.parts.append((z * weights, terms.derivative(1)))
            blocks.append(-(z * weights * terms.derivative(1, 1)) @ z.T)
        self.information = block_diag(*blocks)

    def score(self) -> Array:
        return np.concatenate([loads @ residuals for loads, residuals in self.parts])

    def jacobian(self) -> Array:
        """Its expectation, as is usual for these equations."""
        return -self.information

    def cluster_scores(self) -> Array:
        by_row = np.vstack([loads * residuals for loads, residuals in self.parts])
        return totals(by_row.T, self.clusters)


class MarginalGlm(Marginal):
    @cached_property
    def correlation(self) -> WorkingCorrelation:
        return self.structure(self.model)

    def state(self, theta: Array) -> State:
        equations = GlmEquations(self.model, theta, self.correlation)
        return State(equations, equations.information)


def information_criterion(model: Model, theta: Array, covariance: Array) -> float:
    """QIC in units of deviance, D + 2 tr(X′WX·V), so that no dispersion need be chosen.

    NaN unless the variance is a known function of the mean, times a constant.
    """
    family, (y, n, _), x = model.family, model.response, model.designs[0]
    assert isinstance(family, Glm)
    eta, weights = model.fixed_part(theta), model.weights
    mu, unscaled = family.parameters(eta)[0], np.zeros(1)
    deviance = family.deviance(y, n, mu, unscaled)
    if deviance is None or family.vanishing_scale or np.ptp(eta[1:] or 0) > 1e-9:
        return np.nan
    information = (
        x * weights * family.location_weights(model.response, [*map(Jet, eta)]).value
    ) @ x.T
    return weights @ deviance + 2 * np.vdot(information, covariance[: len(x), : len(x)])

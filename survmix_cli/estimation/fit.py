"""`estimate`, and the Fit that every analysis works from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, totals
from survmix_cli.estimation.clock import Clock
from survmix_cli.estimation.likelihood import Posterior
from survmix_cli.estimation.methods import Maximum, Method, find_maximum, fixed_effects_maximum
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.prepared import Prepared
from survmix_cli.estimation.sandwich import Robust, robust_errors
from survmix_cli.estimation.start import effect_sizes, off_the_boundary, project, with_effects
from survmix_cli.estimation.verdict import Summit

SMALL = 2000  # rows
UNSTABLE = 0.02  # the finest affordable rule still moved the log-likelihood this much


class NoMaximum(Exception):
    """The search found no estimate. `summit` is where it stopped, for the explanation."""

    def __init__(self, summit: Summit, unstable_quadrature: bool = False) -> None:
        self.summit, self.unstable_quadrature = summit, unstable_quadrature


@dataclass(frozen=True)
class Fit:
    prepared: Prepared
    method: Method
    maximum: Maximum
    without_effects: Summit | None  # the search that started this one, if there was one
    robust: Robust | None = None  # of a marginal model, which has no likelihood

    @property
    def model(self) -> Model:
        return self.prepared.model

    @property
    def theta(self) -> Array:
        return self.maximum.summit.theta

    @property
    def loglik(self) -> float:
        return self.maximum.summit.loglik

    @property
    def parameters(self) -> int:
        """Infinite locations and variances at zero count; what the data say nothing of does not."""
        return self.model.size + len(self.prepared.whole.designs[0]) - len(self.model.designs[0])

    @cached_property
    def covariance(self) -> Array:
        """Of θ. From a likelihood it is the inverse observed information, with the boundary held."""
        return (self.robust or self.maximum.summit).covariance

    @cached_property
    def clock(self) -> Clock:
        return self.maximum.likelihood.clock(self.theta, 0)

    def linear(self, predictor: int, contrasts: Array) -> tuple[Array, Array]:
        """Estimates of combinations of one predictor's own coefficients, and R with covariance RR′.

        An aliased coefficient counts as zero. A combination that is infinite is NaN.
        """
        basis, span = self.prepared.bases[predictor], self.model.spans[predictor]
        rows = contrasts @ basis.to_natural
        if self.prepared.separation is not None:
            rows[~basis.estimable(contrasts)] = np.nan
        return rows @ self.theta[span], rows @ np.linalg.cholesky(self.covariance[span, span])

    def directions(self, predictor: int, columns: Array) -> Array:
        """Columns of a design for every row, as unit vectors of θ; zero for what a baseline absorbs."""
        model, columns = self.model, columns[:, self.prepared.rows]
        weights, x = model.weights[0] / model.weights.sum(), model.designs[predictor]
        if model.baselines is None or predictor:
            found = (x * weights) @ columns.T
        else:
            sizes = np.maximum(np.bincount(model.baselines, weights), 1e-300)[:, None]
            within = x - (totals((x * weights).T, model.baselines) / sizes)[model.baselines].T
            found = np.linalg.solve((within * weights) @ x.T, (within * weights) @ columns.T)
        lengths = np.linalg.norm(found, axis=0)
        return found / np.where(lengths > 1e-10 * np.abs(columns).max(axis=1), lengths, np.inf)

    @cached_property
    def posterior(self) -> Posterior:
        """Group effects, in the prepared model's units."""
        found = self.maximum.likelihood.posterior(self.theta[None], np.zeros(1, int))
        return Posterior(*([part[0] for part in parts] for parts in found))


def estimate(prepared: Prepared, method: Method, near: Fit | None = None) -> Fit:
    """Fit the model, starting from a fit of a similar one to the same rows if there is one."""
    fit = _by_likelihood(prepared, method, near)
    if method.name != "gee":
        return fit
    return replace(fit, robust=robust_errors(fit.model, fit.maximum, method))


def _by_likelihood(prepared: Prepared, method: Method, near: Fit | None) -> Fit:
    model = prepared.model
    if near is not None and near.model.rows == model.rows:
        coefficients = project(model, near.model.fixed_part(near.theta))
        start = off_the_boundary(model, np.r_[coefficients, near.theta[near.model.coefficients :]])
        maximum = find_maximum(model, method, start)
        if maximum.summit.converged and maximum.quadrature_error < UNSTABLE:
            return Fit(prepared, method, maximum, None)
    maximum, coefficients = fixed_effects_maximum(model.without(range(len(model.effects))))
    fixed = maximum.summit
    if model.effects:
        maximum = mixed_maximum(model, method, coefficients, fixed)
    if not maximum.summit.converged:
        raise NoMaximum(maximum.summit)
    if method.points is None and maximum.quadrature_error > UNSTABLE:
        raise NoMaximum(maximum.summit, unstable_quadrature=True)
    return Fit(prepared, method, maximum, fixed)


def mixed_maximum(model: Model, method: Method, coefficients: Array, fixed: Summit) -> Maximum:
    sizes = effect_sizes(model)
    maximum = find_maximum(model, method, with_effects(model, coefficients, sizes))
    summit = maximum.summit
    if not summit.converged or summit.loglik < fixed.loglik - 1e-4:
        # The model contains the one without effects, so it cannot do worse: look near that one.
        second = with_effects(model, fixed.theta, sizes / 30)
    elif summit.held.any() and model.rows < SMALL:
        second = off_the_boundary(model, summit.theta)  # few groups may give a second peak inside
    else:
        return maximum
    return max(maximum, find_maximum(model, method, second), key=lambda found: found.summit.merit)

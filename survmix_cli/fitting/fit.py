"""The Fit that every analysis works from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array, totals
from survmix_cli.fitting.methods import (
    INCOMPARABLE,
    RESTRICTED,
    Maximum,
    Method,
)
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.restricted import restricted_maximum
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.firth import Firth
from survmix_cli.likelihoods.likelihood import GroupEffects
from survmix_cli.likelihoods.linear.likelihood import LinearMixed, Point
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.sampling.draws import Draws
from survmix_cli.stats.kenward_roger import MOST_DF, SmallSample
from survmix_cli.stats.sandwich import Robust


@dataclass(frozen=True)
class Fit:
    prepared: Prepared
    method: Method
    maximum: Maximum
    without_effects: Solution | None  # the search that started this one, if there was one
    robust: Robust | None = None  # of a marginal model, which has no likelihood
    draws: Draws | None = None  # of a posterior; `maximum` then holds its mean and covariance
    outside: int = 0  # parameters that were estimated around this fit, and are held in it

    @property
    def model(self) -> Model:
        return self.prepared.model

    @property
    def theta(self) -> Array:
        return self.maximum.solution.theta

    @property
    def loglik(self) -> float:
        return self.maximum.solution.loglik

    @property
    def parameters(self) -> int:
        """Infinite estimates and variances at zero count; what the data say nothing of does not."""
        whole, own = self.prepared.whole.designs, self.model.designs
        return (
            self.outside
            + self.model.size
            + sum(len(whole[k]) - len(own[k]) for k in self.prepared.limits)
        )

    @cached_property
    def covariance(self) -> Array:
        """Of θ. From a likelihood it is the inverse observed information, with the boundary held."""
        covariance = (self.robust or self._unpenalised).covariance
        # β is then uncorrelated with the rest.
        if isinstance(likelihood := self.maximum.likelihood, LinearMixed):
            own = self.small_sample
            block = (
                own.covariance
                if own
                else Point(likelihood, self.theta[None], np.zeros(1, int)).phi[0][0]
            )
            covariance = block_diag(block, covariance[len(block) :, len(block) :])
        return covariance

    @property
    def _unpenalised(self) -> Solution:
        """With the plain likelihood's curvature at the estimate, if that has a peak's."""
        solution, likelihood = self.maximum.solution, self.maximum.likelihood
        if not isinstance(likelihood, Firth):
            return solution
        hessian = likelihood.plain.branch(1).exactly(self.theta[None], np.zeros(1, int)).hessian[0]
        plain = replace(solution, hessian=hessian)
        return plain if np.linalg.eigvalsh(plain.covariance).min(initial=0) > -1e-12 else solution

    @cached_property
    def small_sample(self) -> SmallSample | None:
        likelihood, df = self.maximum.likelihood, self.method.df
        if not isinstance(likelihood, LinearMixed) or df not in ("kenward-roger", "satterthwaite"):
            return None
        # Where the rows' variance is known, the formulas run to infinity; the rows do not.
        rows = max(self.model.weights.sum() - len(self.model.designs[0]), 1)
        most_df = MOST_DF if self.method.as_published else rows
        return SmallSample(
            likelihood, self.theta, self.maximum.solution.held, df == "kenward-roger", most_df
        )

    @property
    def allows_for_fixed_terms(self) -> bool:
        """Whether the variances' intervals do, by the method itself or by an adjustment."""
        return self.method.adjusts_variances or self.method.name in (*RESTRICTED, "bayes")

    @cached_property
    def restricted(self) -> Fit:
        """With the variances that allow for the fixed terms, where the method's own do not."""
        method, model = self.method, self.model
        if not (model.effects and method.adjusts_variances) or method.name in (
            "reml",
            "rspl",
            "h-likelihood",
            "bayes",
        ):
            return self
        eta = model.linear_predictors(self.theta, self.group_effects.means)
        maximum = restricted_maximum(model, self.maximum, eta, self.time_scale)
        plain = replace(method, as_published=True)
        return Fit(self.prepared, plain, maximum, None) if maximum else self

    @property
    def has_likelihood(self) -> bool:
        """That compares with those of other fixed terms."""
        return self.method.name not in INCOMPARABLE

    @property
    def reported_loglik(self) -> float:
        """The restricted one is that of the design's own columns."""
        if self.method.name != "reml":
            return self.loglik if self.has_likelihood else np.nan
        basis = self.prepared.bases[0]
        return self.loglik + np.linalg.slogdet(basis.to_natural[basis.independent])[1]

    @cached_property
    def time_scale(self) -> TimeScale:
        return self.maximum.likelihood.time_scale(self.theta, 0)

    def linear(self, predictor: int, contrasts: Array) -> tuple[Array, Array]:
        """Estimates of combinations of one predictor's own coefficients, and R with covariance RR′.

        An aliased coefficient counts as zero. A combination that is infinite is NaN.
        """
        basis, span = self.prepared.bases[predictor], self.model.spans[predictor]
        known = (
            basis.estimable(contrasts) if self.prepared.limits else np.ones(len(contrasts), bool)
        )
        values, vectors = np.linalg.eigh(self.covariance[span, span])  # a sandwich may be singular
        rows, unknown = contrasts @ basis.to_natural, np.where(known, 0, np.nan)
        root = np.c_[rows @ (vectors * np.sqrt(np.maximum(values, 0))), unknown]
        return rows @ self.theta[span] + unknown, root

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
    def group_effects(self) -> GroupEffects:
        """Group effects, in the prepared model's units."""
        if self.draws:
            return GroupEffects(
                *([own(b, axis=0) for b in self.draws.effects] for own in (np.mean, np.std))
            )
        found = self.maximum.likelihood.group_effects(self.theta[None], np.zeros(1, int))
        return GroupEffects(*([part[0] for part in parts] for parts in found))

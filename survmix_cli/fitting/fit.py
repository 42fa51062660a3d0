"""What a method estimates, as arrays. Every analysis works from a Fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, totals
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.restricted import restricted_maximum
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.subspaces import product
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.numerics.basis import square_root


@dataclass(frozen=True)
class Fit(ABC):
    prepared: Prepared
    # Parameters that were estimated around this fit, and are held fixed in it.
    outside: int = field(default=0, kw_only=True)

    @property
    @abstractmethod
    def theta(self) -> Array: ...

    @property
    @abstractmethod
    def covariance(self) -> Array:
        """The covariance of θ, with any parameter on its boundary held there."""

    @property
    @abstractmethod
    def group_effects(self) -> GroupEffects:
        """The predicted effects, in the prepared model's units."""

    @property
    @abstractmethod
    def converged(self) -> bool: ...

    @property
    def restricted(self) -> Fit:
        """The fit whose variances allow for the degrees of freedom that the fixed terms took."""
        return self

    @property
    def time_scale(self) -> TimeScale:
        return TimeScale()

    @property
    def linear_predictors(self) -> list[Array]:
        """Each row's fitted predictors, with its groups' predicted effects."""
        return self.model.linear_predictors(self.theta, self.group_effects.means)

    @property
    def model(self) -> Model:
        return self.prepared.model

    @property
    def parameters(self) -> int:
        """The number of parameters. Infinite estimates and variances at zero count; aliased coefficients do not."""
        whole, fitted = self.prepared.whole.designs, self.model.designs
        infinite = sum(len(whole[k]) - len(fitted[k]) for k in self.prepared.limits)
        return self.outside + self.model.size + infinite

    def linear(self, predictor: int, contrasts: Array) -> tuple[Array, Array]:
        """Estimates of combinations of one predictor's own coefficients, and R with covariance RR′.

        An aliased coefficient counts as zero. A combination that is infinite is NaN.
        """
        basis, span = self.prepared.bases[predictor], self.model.spans[predictor]
        known = basis.estimable(contrasts) if self.prepared.limits else [True] * len(contrasts)
        rows, unknown = product(contrasts, basis.to_natural), np.where(known, 0, np.nan)
        root = np.c_[product(contrasts, self._natural_roots[predictor]), unknown]
        return rows @ self.theta[span] + unknown, root

    @cached_property
    def _natural_roots(self) -> list[Array]:
        """By predictor, R with RR′ the covariance of its own coefficients."""
        pairs = zip(self.prepared.bases, self.model.spans, strict=True)
        return [
            basis.to_natural @ square_root(self.covariance[span, span]) for basis, span in pairs
        ]

    def directions(self, predictor: int, columns: Array) -> Array:
        """Columns of a design for every row, as unit vectors of θ; zero for what a baseline absorbs."""
        model, columns = self.model, columns[:, self.prepared.rows]
        weights, x = model.weights / model.weights.sum(), model.designs[predictor]
        if model.baselines is None or predictor:
            vectors = (x * weights) @ columns.T
        else:
            sizes = np.maximum(np.bincount(model.baselines, weights), 1e-300)[:, None]
            within = x - (totals((x * weights).T, model.baselines) / sizes)[model.baselines].T
            vectors = np.linalg.solve((within * weights) @ x.T, (within * weights) @ columns.T)
        lengths = np.linalg.norm(vectors, axis=0)
        return vectors / np.where(lengths > 1e-10 * np.abs(columns).max(axis=1), lengths, np.inf)


@dataclass(frozen=True)
class MaximumFit(Fit):
    """Estimates at the maximum of a likelihood, or of something that stands in for one."""

    maximum: Maximum
    without_effects: Solution | None = None  # the search that started this one, if there was one
    needs_adjusting: bool = False  # the method's own variances do not allow for the fixed terms

    @property
    def theta(self) -> Array:
        return self.maximum.solution.theta

    @property
    def loglik(self) -> float:
        return self.maximum.solution.loglik

    @property
    def converged(self) -> bool:
        return self.maximum.solution.converged

    @cached_property
    def covariance(self) -> Array:
        return self.maximum.likelihood.covariance(self.maximum.solution)

    @cached_property
    def group_effects(self) -> GroupEffects:
        return self.maximum.likelihood.group_effects(self.theta)

    @cached_property
    def restricted(self) -> MaximumFit:
        if not (self.model.effects and self.needs_adjusting):
            return self
        eta = self.linear_predictors
        maximum = restricted_maximum(self.model, self.maximum, eta, self.time_scale)
        return MaximumFit(self.prepared, maximum) if maximum else self

    @cached_property
    def time_scale(self) -> TimeScale:
        return self.maximum.likelihood.time_scale(self.theta)

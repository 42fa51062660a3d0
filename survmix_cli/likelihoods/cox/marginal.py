"""The marginal likelihood when a hazard has a latent multiplier Z that integrates out exactly.

    ℓ = Σ_deaths (η + log h + 1) + Σ_groups log M(s),    s = a group's cumulative hazard at Z = 1.

At the best jumps h this is a partial likelihood with the offsets log z, where z = E[Z | data] is
−∂ log M/∂s. So the search is over the s that are assumed: each gives z, then h, then the s that are
borne, and the two must agree. Newton's method needs the inverse of I − ωB′WBω, where B′WB is what the
baseline absorbs of a change in log z and ω² = Var(Z | data)/z². That matrix of groups by groups is
never formed, and conjugate gradients need about ten products with it however many groups there are.
"""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array, totals
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import CoxLikelihood, Sample
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.steps import exit_times
from survmix_cli.likelihoods.likelihood import WILD
from survmix_cli.model.model import Model
from survmix_cli.numerics.conjugate_gradients import solve
from survmix_cli.numerics.newton import Evaluation

MOST_STEPS = 200
CLOSE = 1e-3  # in log s. The step from there is allowed for, which leaves about its square


class LatentSample(Sample):
    """A sample whose groups each have a Z. Its law has one predictor, with the rest of θ in it."""

    codes: Array
    law_design: Array  # (groups, parameters)

    def __init__(self, model: Model) -> None:
        """In order of time, the many sweeps through the risk sets read their rows in turn."""
        super().__init__(model)
        self.model = self.model.take(np.argsort(exit_times(self.model.response)))

    @abstractmethod
    def log_moments(self, s: Jet, predictor: Jet) -> Jet: ...

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Groups by rows."""
        rows = len(self.codes)
        parts = np.ones(rows), self.codes, np.arange(rows + 1)
        return sparse.csr_array(parts, shape=(rows, len(self.law_design))).T.tocsr()


class Iterate:
    """The fit at θ, if the groups' cumulative hazards are `assumed`."""

    def __init__(self, sample: LatentSample, theta: Array, eta: Array, s: Array) -> None:
        self.sample, self.s = sample, s
        predictor = sample.law_design @ theta[sample.x.shape[1] :]
        self.moments = sample.log_moments(Jet.variable(s, 0), Jet.variable(predictor, 1))
        self.z = np.maximum(-self.moments.derivative(0), 1e-300)
        self.sd = np.sqrt(np.maximum(self.moments.derivative(0, 0), 0))
        log_z = np.log(self.z)[sample.codes]
        self.partial = Partial(sample.risk, eta + log_z)
        self.implied = sample.membership @ self.partial.expected / self.z
        rest = self.moments.value.sum() + self.z @ s - sample.risk.deaths @ log_z
        self.value = self.partial.value + rest

    @cached_property
    def omega(self) -> Array:
        return (self.sd / self.z)[:, None]

    def _absorbed(self, y: Array) -> Array:
        return self.partial.absorbed(self.omega * y, self.sample.codes, self.sample.codes, len(y))

    def solve(self, targets: Array, tolerance: float = 1e-6) -> Array:
        return solve(lambda y: y - self.omega * self._absorbed(y), targets, tolerance)

    def propagate(self, shift: Array, tolerance: float = 1e-6) -> tuple[Array, Array]:
        """Where a push on the borne s leaves them, once z has answered: times their SDs, and in logs."""
        y = self.solve(self.sd[:, None] * shift, tolerance)
        change = shift + self._absorbed(y) / self.z[:, None]
        return y, change / np.maximum(self.s, 1e-300)[:, None]

    @cached_property
    def newton(self) -> tuple[Array, Array]:
        y, change = self.propagate((self.implied - self.s)[:, None], 1e-3)
        return y[:, 0], change[:, 0]

    @cached_property
    def log_z_slope(self) -> Array:
        """∂ log z/∂predictor. With it, the law's parameters act like covariates."""
        return -self.moments.derivative(0, 1) / self.z

    @cached_property
    def x(self) -> Array:
        sample = self.sample
        return np.vstack([sample.x.T, (self.log_z_slope * sample.law_design.T)[:, sample.codes]]).T

    @cached_property
    def direct_slopes(self) -> Array:
        """∂(borne s)/∂θ, with the assumed s held."""
        sample, partial = self.sample, self.partial
        slopes = -partial.absorbed(self.x, into=sample.codes, count=len(self.z))
        slopes[:, : sample.x.shape[1]] += totals(
            partial.expected[:, None] * sample.x, sample.codes, len(self.z)
        )
        return slopes / self.z[:, None]

    @cached_property
    def total_slopes(self) -> tuple[Array, Array]:
        return self.propagate(self.direct_slopes)

    @cached_property
    def rough_slopes(self) -> tuple[Array, Array]:
        """Enough for the Hessian, whose error is the square of theirs."""
        return self.propagate(self.direct_slopes, 1e-4)

    def derivatives(self) -> tuple[float, Array, Array]:
        """Of the profile in θ, as they will be after the Newton step that is left."""
        sample, moments, design = self.sample, self.moments, self.sample.law_design
        gap = self.implied - self.s
        y = self.newton[0]
        scaled = self.sd[:, None] * self.direct_slopes
        by_law = (moments.derivative(1) + moments.derivative(0, 1) * gap) @ design
        gradient = np.r_[self.partial.residuals @ sample.x, by_law] + y @ scaled
        hessian = scaled.T @ self.rough_slopes[0] - self.partial.information(self.x)
        law = slice(sample.x.shape[1], None)
        curvature = moments.derivative(1, 1) + self.log_z_slope**2 * self.z * self.implied
        hessian[law, law] += (design.T * curvature) @ design
        return self.value + (self.sd * gap) @ y / 2, gradient, (hessian + hessian.T) / 2

    def latent(self, by_row: Array) -> Array:
        y = self.solve(self.omega * (self.sample.membership @ by_row))
        return (self.omega * y)[self.sample.codes]


class WarmStart(NamedTuple):
    theta: Array
    value: float
    s: Array
    slopes: Array  # of log s in θ


class MarginalLikelihood(CoxLikelihood):
    solved: WarmStart | None = None

    @cached_property
    @abstractmethod
    def sample(self) -> LatentSample: ...

    def clone(self, model: Model | None = None) -> MarginalLikelihood:
        return copy(self) if model is None else type(self)(model)

    def evaluate(self, theta: Array) -> Evaluation | None:
        if (state := self._solve(theta)) is None:
            return None
        value, _, hessian = found = Evaluation(*state.derivatives())
        if np.isfinite(hessian).all() and (not self.solved or value > self.solved.value - WILD):
            s = state.s * np.exp(state.newton[1])
            self.solved = WarmStart(theta.copy(), value, s, state.rough_slopes[1])
        return found

    def _solve(self, theta: Array) -> Iterate | None:
        sample = self.sample
        eta = sample.model.fixed_part(theta)[0]
        if last := self.solved:
            start = last.s * np.exp(np.clip(last.slopes @ (theta - last.theta), -2, 2))
        else:
            start = sample.membership @ Partial(sample.risk, eta).expected
        here = Iterate(sample, theta, eta, start)
        for _ in range(MOST_STEPS):
            if not np.isfinite(here.value):
                return None
            if (length := np.abs(here.newton[1]).max()) < CLOSE:
                return here
            here = _improved(here, theta, eta, length)
        return None

    def time_scale(self, theta: Array) -> Baseline:
        state = self._solution(theta)
        drift = state.x - (state.omega * state.total_slopes[0])[state.sample.codes]
        return Baseline(state.sample.model, state.partial, drift, state.latent)

    def _solution(self, theta: Array) -> Iterate:
        """With the last Newton step taken. If there is no solution, what follows from it is NaN."""
        sample, state = self.sample, self._solve(theta)
        s = state.s * np.exp(state.newton[1]) if state else sample.law_design[:, 0] * np.nan
        return Iterate(sample, theta, sample.model.fixed_part(theta)[0], s)


def _improved(here: Iterate, theta: Array, eta: Array, length: float) -> Iterate:
    """By Newton's step or part of it, and failing that by an EM step, which never loses."""
    for reach in (2, 0.5) if np.isfinite(length) else ():
        step = here.newton[1] * min(reach / length, reach, 1)
        trial = Iterate(here.sample, theta, eta, here.s * np.exp(step))
        if trial.value > here.value - 1e-9 * (1 + abs(here.value)):
            return trial
    return Iterate(here.sample, theta, eta, here.implied)

"""Ends of profile-likelihood intervals, for any smooth function ψ of the parameters.

Maximising ℓ(θ) − κ(ψ(θ) − ψ₀)²/2 lands exactly on the profile of ψ, a little short of ψ₀, and the
shortfall gives the profile's slope. Newton's method on the signed root of the deviance, which is
nearly straight, then moves ψ₀.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.start import off_the_boundary, within_bounds
from survmix_cli.likelihoods.differences import MANY_ROWS
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.numerics.basis import null_space
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.newton import Evaluation, NewtonResult, maximise
from survmix_cli.numerics.threads import in_threads

Z_95 = 1.959963984540054
NEAR_ENOUGH = 0.02  # in the signed root; the Newton step from there errs by about its square
NARROW = 0.08

Quantity = Callable[[Array], tuple[float, Array, Array]]
"""ψ at θ, with its gradient and Hessian."""


@dataclass
class End:
    """The search for one end of an interval, which lies on the `side` of the estimate."""

    quantity: Quantity
    side: int
    theta: Array
    covariance: Array
    guess: float
    scale: float  # roughly the standard error of ψ
    inside: float  # the furthest ψ known to be in the interval
    limit: float  # reaching this, the interval is open
    outside: float = np.nan
    slope: float = 0.0
    result: float | None = None  # NaN if the search failed, ±inf if the interval is open
    step_limit: float = 1.5
    root: float = Z_95  # the square root of the likelihood ratio at the end
    logarithmic: bool = False  # ψ has no units, so a small `scale` means a well-determined estimate
    multimodal: bool = False  # a long step may reach a lower maximum, so always start from inside

    @property
    def stiffness(self) -> float:
        return 100 / self.scale**2

    @property
    def anchor(self) -> float:
        """ψ₀, set beyond the guess by the expected shortfall."""
        return self.guess - self.slope / self.stiffness

    def start(self) -> Array:
        """A starting θ whose ψ is at the guess, reached along the direction that loses least likelihood."""
        theta = self.theta
        for _ in range(20):
            value, gradient, _ = self.quantity(theta)
            if abs(self.guess - value) < 0.01 * self.scale:
                break
            path = self.covariance @ gradient
            reach = max(0.5, self.scale)
            theta = theta + path * np.clip(self.guess - value, -reach, reach) / (gradient @ path)
        return theta

    def advance(self, theta: Array, hessian: Array, penalised: float, maximum: float) -> None:
        psi = self.quantity(theta)[0]
        self.slope = self.stiffness * (psi - self.anchor)
        root = np.sqrt(2 * max(maximum - penalised - self.slope**2 / (2 * self.stiffness), 1e-12))
        if not self.multimodal:
            self.theta, self.covariance = theta, positive_inverse(-hessian)[0]
        elif root < self.root:
            self.theta = theta
        usable = self.slope * self.side < 0 and root > 0.05
        outward = self.side * np.sign(self.root - root)
        move = (root - self.root) * root / self.slope if usable else outward * np.inf
        near = NEAR_ENOUGH * (max(1, min(NARROW / self.scale * 2, 4)) if self.logarithmic else 1)
        if abs(root - self.root) < near and abs(move) < 0.1 * self.scale:
            self.result = psi + move
            return
        if root > self.root:
            self.outside = psi
        elif (psi - self.limit) * self.side > -0.1 * self.scale:
            self.result = self.side * np.inf
        else:
            self.inside = psi
        longest = self.step_limit * self.scale
        self.guess = psi + np.clip(move, -longest, longest)
        self.step_limit *= 1.5
        if (self.guess - self.inside) * (self.guess - self.outside) >= 0:
            self.guess = (self.inside + self.outside) / 2
        self.guess = self.side * min(self.side * self.guess, self.side * self.limit)

    def retreat(self) -> None:
        """Move the guess halfway back, after it was too far to evaluate."""
        self.guess = (self.guess + self.quantity(self.theta)[0]) / 2


def linear(row: Array) -> Quantity:
    return lambda theta: (float(row @ theta), row, np.zeros((len(row), len(row))))


def linear_end(row: Array, theta: Array, covariance: Array, errors: float) -> End:
    """A search that begins this many standard errors from the estimate of row·θ."""
    estimate, error = float(row @ theta), np.sqrt(row @ covariance @ row)
    side, guess = int(np.sign(errors)), estimate + errors * error
    return End(linear(row), side, theta, covariance, guess, error, estimate, side * np.inf)


def _tolerance(likelihood: Likelihood, end: End) -> float:
    """The search's tolerance. A rough Hessian misjudges the gain that is left, unless the profile is narrow."""
    if end.logarithmic and end.scale < 2 * NARROW and likelihood.cost > MANY_ROWS:
        return 0.015 if end.scale < NARROW else 2e-3
    return 1e-5 if likelihood.approximate_hessian else 2e-3


def _search(likelihood: Likelihood, end: End) -> NewtonResult:
    """Maximise the penalised likelihood at the end's present guess."""

    def penalised(theta: Array) -> Evaluation:
        (value, gradient, hessian), (psi, slope, curvature) = likelihood(theta), end.quantity(theta)
        multiplier = end.stiffness * (psi - end.anchor)
        bend = end.stiffness * np.outer(slope, slope) + multiplier * curvature
        value -= multiplier * (psi - end.anchor) / 2
        return Evaluation(value, gradient - multiplier * slope, hessian - bend)

    # A variance at zero has no gradient, but may have to grow as a coefficient is moved away.
    start = (within_bounds if end.logarithmic else off_the_boundary)(likelihood.model, end.start())
    return maximise(penalised, start, _tolerance(likelihood, end), 40, likelihood.noise)


def ratios_of_hypotheses(maximum: Maximum, hypotheses: list[Array]) -> Array:
    """The likelihood ratio for each set of combinations of θ all being zero; NaN if it was not found."""
    start = off_the_boundary(maximum.working.model, maximum.solution.theta)

    def ratio(hypothesis: Array) -> float:
        onto = (basis := null_space(hypothesis)) @ basis.T
        result = maximum.working.clone().optimise_within(onto, onto @ start, 1e-6)
        drop = maximum.working_loglik - result.value - result.gain
        return max(2 * drop, 0) if result.settled else np.nan

    return np.array(in_threads(ratio, hypotheses, maximum.working.cost), float)


def trace_profiles(maximum: Maximum, ends: list[End]) -> list[tuple[float, float]]:
    """For each end, a ψ near its guess and the likelihood ratio there; NaN if it was not found."""

    def point(end: End) -> tuple[float, float]:
        result = _search(maximum.working.clone(), end)
        psi = end.quantity(result.point + result.step)[0]
        ratio = 2 * (maximum.working_loglik - result.value - result.gain)
        ratio -= end.stiffness * (psi - end.anchor) ** 2
        return psi, max(ratio, 0) if result.settled else np.nan

    return in_threads(point, ends, maximum.working.cost)


def find_ends(maximum: Maximum, ends: list[End]) -> list[float]:
    """ψ at each end of an interval: ±∞ if the interval is open, and NaN if the search failed."""

    def find(end: End) -> float:
        likelihood = maximum.working.clone()
        for _ in range(30):
            if end.result is not None:
                break
            point, value, _, hessian, step, gain, _ = _search(likelihood, end)
            if gain < 0.02 and np.isfinite(value):
                # A long last step is a drift along a flat direction, where it cannot be trusted.
                point = point + step * (np.abs(step).max() < 0.3)
                end.advance(point, hessian, value + gain, maximum.working_loglik)
            else:
                end.retreat()
        return np.nan if end.result is None else end.result

    return in_threads(find, ends, maximum.working.cost)

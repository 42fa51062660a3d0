"""From a prepared model to the highest maximum of a method's likelihood.

The model is fitted without random effects first. That gives the start for the whole model, and a
floor that it must reach. Small data sets are then searched again from further starts.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Protocol

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.fit import Fit, MaximumFit
from survmix_cli.fitting.maximum import Maximum, maximum_from
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.quadrature_points import point_counts
from survmix_cli.fitting.start import (
    effect_sizes,
    least_squares_starts,
    off_the_boundary,
    project,
    restarts,
    with_effects,
)
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult

PILOT_ROWS = 10_000
FAR_ABOVE = 200.0  # in log-likelihood
EDGE_POINTS = 55
UNSTABLE = 0.02  # the finest affordable rule still moved the log-likelihood this much

Maximise = Callable[[Model, Array], Maximum]
LikelihoodOf = Callable[[Model], Likelihood]


class Maximiser(Protocol):
    """What the search asks of an Estimator."""

    ends_without_effects: ClassVar[bool]

    def without_effects(self, model: Model) -> Likelihood: ...

    def maximise(self, model: Model, start: Array) -> Maximum: ...

    def mixed_maximum(self, model: Model, coefficients: Array, fixed: Solution) -> Maximum: ...


class NoMaximum(Exception):
    """The search found no estimate. `solution` is where it stopped, for the explanation."""

    def __init__(self, prepared: Prepared, solution: Solution) -> None:
        self.prepared, self.solution = prepared, solution


def highest_maximum(method: Maximiser, prepared: Prepared, near: Fit | None = None) -> MaximumFit:
    """Fit the model by this method. `near` is a fit of a similar model to the same rows, to start from."""
    try:
        fit = _from_nearby(method, prepared, near) if near else None
        return fit or _from_scratch(method, prepared)
    except NoMaximum as failure:
        # A search that slides towards one of the family's limits is run again from that limit.
        if (further := prepared.at_further_limit(failure.solution.theta)) is None:
            raise
        fit = highest_maximum(method, further)
        if fit.loglik < failure.solution.loglik - 0.01:
            raise
        return fit


def _from_nearby(method: Maximiser, prepared: Prepared, near: Fit) -> MaximumFit | None:
    model = prepared.model
    if model.laws or not near.prepared.same_limits(prepared):
        return None
    coefficients = project(model, near.model.fixed_part(near.theta))
    start = off_the_boundary(model, np.r_[coefficients, near.theta[near.model.coefficients :]])
    maximum = method.maximise(model, start)
    sound = maximum.solution.converged and maximum.quadrature_error < UNSTABLE
    return MaximumFit(prepared, maximum) if sound else None


def _from_scratch(method: Maximiser, prepared: Prepared) -> MaximumFit:
    def maximise_plain(plain: Model, start: Array) -> Maximum:
        return maximum_from(method.without_effects(plain), start)

    model, plain = prepared.model, prepared.model.without_effects()
    maximum, coefficients = fixed_effects_maximum(method.without_effects, plain)
    if maximum.solution.converged:
        maximum = _best_of_restarts(maximise_plain, plain, maximum)
    fixed = maximum.solution
    if model.effects or not method.ends_without_effects:
        maximum = method.mixed_maximum(model, coefficients, fixed)
    unstable = maximum.quadrature_error > UNSTABLE and not maximum.fixed_points
    if unstable or not maximum.solution.converged:
        raise NoMaximum(prepared, maximum.solution)
    return MaximumFit(prepared, maximum, fixed)


def fixed_effects_maximum(likelihood_of: LikelihoodOf, model: Model) -> tuple[Maximum, Array]:
    """The best maximum from the family's starts, and usable coefficients even if that search diverged."""
    likelihood = likelihood_of(model)
    large = likelihood.model.rows > 4 * PILOT_ROWS
    starts = _pilot(likelihood_of, likelihood.model) if large else None
    starts = least_squares_starts(model) if starts is None else starts
    solutions = [maximum_from(likelihood, start).solution for start in starts]
    best = max(solutions, key=lambda solution: solution.merit)
    sound = [solution for solution in solutions if solution.converged]
    coefficients = max(sound, key=lambda solution: solution.loglik).theta if sound else starts[0]
    return Maximum.exact(likelihood, best), coefficients


def _pilot(likelihood_of: LikelihoodOf, model: Model) -> Array | None:
    """A start from the fit to a sample of the rows, where the early steps are cheap."""
    rows = np.random.default_rng(0).choice(model.rows, PILOT_ROWS, replace=False)
    solution = fixed_effects_maximum(likelihood_of, model.take(np.sort(rows)))[0].solution
    return solution.theta[None] if solution.converged else None


def search_with_effects(
    maximise: Maximise, model: Model, coefficients: Array, fixed: Solution, start: Array | None
) -> Maximum:
    """The maximum with random effects, from `start` or else from these coefficients and moderate variances."""
    first = with_effects(model, coefficients, effect_sizes(model)) if start is None else start
    solution = (maximum := maximise(model, first)).solution
    if start is not None and not solution.converged and solution.loglik > fixed.loglik + FAR_ABOVE:
        return maximum  # any other search would only come here the long way
    # The model contains the one without effects, so it cannot do worse.
    too_low = solution.loglik < fixed.loglik - 1e-4
    if solution.converged and not too_low:
        return _best_of_restarts(maximise, model, maximum)
    best = higher(maximum, maximise(model, with_small_effects(model, fixed)))
    if too_low and not fixed.converged and best.solution.loglik < fixed.loglik - 0.01:
        theta = np.pad(fixed.theta, extra := (0, model.size - len(fixed.theta)))
        hessian = np.pad(fixed.hessian, extra)
        held = np.pad(fixed.held, extra, constant_values=True)
        return best._replace(solution=replace(fixed, theta=theta, hessian=hessian, held=held))
    return best if best.solution.converged else _best_of_restarts(maximise, model, best)


def with_small_effects(model: Model, fixed: Solution) -> Array:
    return with_effects(model, fixed.theta, effect_sizes(model) / 30)


def higher(first: Maximum, second: Maximum) -> Maximum:
    return max(first, second, key=lambda maximum: maximum.solution.merit)


def _best_of_restarts(maximise: Maximise, model: Model, maximum: Maximum) -> Maximum:
    """The best maximum after restarts. One is followed to its end only if a short search from it gets higher."""
    if not len(starts := restarts(model, maximum.solution)):
        return maximum
    short = [maximum.working.clone().optimise(start, 1e-3, 30) for start in starts]
    values = np.array([result.value for result in short])
    logliks = np.array([_by_a_fine_rule(maximum, result) for result in short])
    gains = np.fmax(values - maximum.working_loglik, logliks - maximum.solution.loglik)
    if not gains[best := gains.argmax()] > 1e-3:
        return maximum
    other = maximise(model, short[best].point)
    # A search that failed, and fell below its start, keeps the start's log-likelihood.
    if not other.solution.converged and other.solution.loglik < logliks[best]:
        other = other._replace(solution=replace(other.solution, loglik=logliks[best]))
    return higher(maximum, other)


def _by_a_fine_rule(maximum: Maximum, other: NewtonResult) -> float:
    """The log-likelihood of a nearly as good maximum, else NaN. A coarse rule may miss an extreme shape's edge."""
    elsewhere, working = np.abs(other.point - maximum.solution.theta).max() > 1, maximum.working
    if not (
        elsewhere and other.value > maximum.working_loglik - 2 and isinstance(working, Quadrature)
    ):
        return np.nan
    points = max(count for count in point_counts(working.model) if count <= EDGE_POINTS)
    return working.with_points(points)(other.point).value

"""`estimate`: from a prepared model to its highest peak, or to why it has none."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.methods import (
    LINEAR,
    PSEUDO,
    RESTRICTED,
    Maximum,
    Method,
    best_shapes,
    find_maximum,
    fixed_effects_maximum,
    ladder,
    solve_equations,
)
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.restarts import restarts
from survmix_cli.fitting.spread_start import spread_start
from survmix_cli.fitting.start import effect_sizes, off_the_boundary, project, with_effects
from survmix_cli.likelihoods.convergence import Solution, optimise
from survmix_cli.likelihoods.likelihood import FixedLikelihood
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult
from survmix_cli.sampling.draws import Draws
from survmix_cli.sampling.sampler import sample
from survmix_cli.stats.sandwich import refuse_lone_clusters, robust_errors

FAR_ABOVE = 200.0  # in log-likelihood
EDGE_POINTS = 55
UNSTABLE = 0.02  # the finest affordable rule still moved the log-likelihood this much


class NoMaximum(Exception):
    """The search found no estimate. `solution` is where it stopped, for the explanation."""

    def __init__(self, prepared: Prepared, solution: Solution, stage: str = "search") -> None:
        self.prepared, self.solution, self.stage = prepared, solution, stage


class Unmixed(Exception):
    """The chains cannot be trusted."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws


def estimate(prepared: Prepared, method: Method, near: Fit | None = None) -> Fit:
    """Fit the model, starting from a fit of a similar one to the same rows if there is one."""
    if method.sampling:
        return _by_sampling(prepared, method, sample(prepared, method.sampling))
    marginal = method.name == "gee"
    if marginal:
        refuse_lone_clusters(prepared.model)
    fit = _in_the_limit(prepared, method, near)
    if not marginal:
        return fit
    equations, maximum = solve_equations(fit.maximum, method.correlation, method.places)
    if not maximum.solution.converged:
        raise NoMaximum(fit.prepared, maximum.solution, "equations")
    return replace(
        fit, maximum=maximum, robust=robust_errors(fit.model, equations, maximum, method)
    )


def _by_sampling(prepared: Prepared, method: Method, draws: Draws) -> Fit:
    if not draws.converged:
        raise Unmixed(draws)
    hessian = -np.linalg.inv(np.atleast_2d(np.cov(draws.theta.T)))
    likelihood = FixedLikelihood(prepared.model)
    solution = Solution(draws.mean, np.nan, hessian, np.zeros(len(hessian), bool), True, True)
    return Fit(
        prepared, method, Maximum(solution, likelihood, likelihood, np.nan), None, draws=draws
    )


def _in_the_limit(prepared: Prepared, method: Method, near: Fit | None) -> Fit:
    """A search that slides towards one of the family's limits is run again from there."""
    try:
        return _by_likelihood(prepared, method, near)
    except NoMaximum as failure:
        if (further := prepared.at_further_limit(failure.solution.theta)) is None:
            raise
        fit = _in_the_limit(further, method, None)
        if fit.loglik < failure.solution.loglik - 0.01:
            raise
        return fit


def _by_likelihood(prepared: Prepared, method: Method, near: Fit | None) -> Fit:
    model = prepared.model
    if near is not None and near.prepared.same_limits(prepared) and not model.laws:
        coefficients = project(model, near.model.fixed_part(near.theta))
        start = off_the_boundary(model, np.r_[coefficients, near.theta[near.model.coefficients :]])
        maximum = find_maximum(model, method, start)
        if maximum.solution.converged and maximum.quadrature_error < UNSTABLE:
            return Fit(prepared, method, maximum, None)
    maximum, coefficients = fixed_effects_maximum(plain := model.without(range(len(model.effects))))
    if maximum.solution.converged:
        maximum = _best_of_restarts(plain, Method("ml"), maximum)
    fixed = maximum.solution
    if model.effects or method.name in LINEAR:
        maximum = mixed_maximum(model, method, coefficients, fixed)
    if not maximum.solution.converged:
        raise NoMaximum(prepared, maximum.solution)
    if method.points is None and maximum.quadrature_error > UNSTABLE:
        raise NoMaximum(prepared, maximum.solution, "quadrature")
    return Fit(prepared, method, maximum, fixed)


def mixed_maximum(model: Model, method: Method, coefficients: Array, fixed: Solution) -> Maximum:
    if model.laws:
        return _from_the_normal(model, method, coefficients, fixed)
    start = spread_start(model) if method.name == "quadrature" else None
    first = with_effects(model, coefficients, effect_sizes(model)) if start is None else start
    solution = (maximum := find_maximum(model, method, first)).solution
    if start is not None and not solution.converged and solution.loglik > fixed.loglik + FAR_ABOVE:
        return maximum  # any other search would only come here the long way
    too_low = solution.loglik < fixed.loglik - 1e-4 and method.name not in RESTRICTED
    if solution.converged and not too_low:
        return _best_of_restarts(model, method, maximum)
    # The model contains the one without effects, so it cannot do worse: look near that one.
    other = find_maximum(model, method, with_effects(model, fixed.theta, effect_sizes(model) / 30))
    if method.name in PSEUDO:  # each is of other working data, so only the verdicts compare
        return other
    best = max(maximum, other, key=lambda found: found.solution.merit)
    if too_low and not fixed.converged and best.solution.loglik < fixed.loglik - 0.01:
        theta = np.pad(fixed.theta, extra := (0, model.size - len(fixed.theta)))
        hessian, held = (
            np.pad(fixed.hessian, extra),
            np.pad(fixed.held, extra, constant_values=True),
        )
        return best._replace(solution=replace(fixed, theta=theta, hessian=hessian, held=held))
    return best if best.solution.converged else _best_of_restarts(model, method, best)


def _best_of_restarts(model: Model, method: Method, maximum: Maximum) -> Maximum:
    """A rival is followed to its end only if a short search from it gets higher."""
    if method.name in PSEUDO or not len(starts := restarts(model, maximum.solution)):
        return maximum
    found = optimise(maximum.working.branch(len(starts)), starts, 1e-3, 30)
    heights = _by_a_fine_rule(maximum, found)
    leads = np.fmax(found.value - maximum.working_loglik, heights - maximum.solution.loglik)
    if not leads[best := leads.argmax()] > 1e-3:
        return maximum
    other = find_maximum(model, method, found.point[best])
    if not other.solution.converged and other.solution.loglik < heights[best]:  # it lost its way
        other = other._replace(solution=replace(other.solution, loglik=heights[best]))
    return max(maximum, other, key=lambda found: found.solution.merit)


def _by_a_fine_rule(maximum: Maximum, rivals: NewtonResult) -> Array:
    """The heights of close rivals, else NaN. A rule that suits the peak may miss a far shape's edge."""
    heights, working = np.full(len(rivals.value), np.nan), maximum.working
    elsewhere = np.abs(rivals.point - maximum.solution.theta).max(axis=1) > 1
    close = np.flatnonzero(elsewhere & (rivals.value > maximum.working_loglik - 2))
    if len(close) and isinstance(working, Quadrature):
        points = max(own for own in ladder(working.model) if own <= EDGE_POINTS)
        finer = working.with_points(points).branch(len(heights))
        heights[close] = finer(rivals.point[close], close).value
    return heights


def _from_the_normal(model: Model, method: Method, coefficients: Array, fixed: Solution) -> Maximum:
    """Every flexible law contains the normal, whose fit gives all but the shapes their start."""
    plain = model.with_normal_effects()
    solution = mixed_maximum(
        plain, Method("quadrature", estimates_only=True), coefficients, fixed
    ).solution
    start = with_effects(model, coefficients, effect_sizes(model))
    if solution.converged:
        start[: plain.size] = off_the_boundary(plain, solution.theta)
    maximum = find_maximum(model, method, best_shapes(model, start))
    if maximum.solution.loglik > solution.loglik - 1e-3 or not solution.converged:
        return maximum
    other = find_maximum(model, method, np.r_[solution.theta, np.zeros(model.size - plain.size)])
    return max(maximum, other, key=lambda found: found.solution.merit)

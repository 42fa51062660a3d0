"""How many quadrature points to use: more and more, until the maximum stops moving."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.maximum import Maximum, maximum_from
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.likelihoods.convergence import FLAT, check_convergence
from survmix_cli.likelihoods.differences import OwnGradient
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature
from survmix_cli.likelihoods.quadrature.nested import NestedQuadrature
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult

POINT_COUNTS = (3, 5, 9, 15, 23, 35, 55, 85, 135, 201)
MOST_NODES = 20_000  # for each group
MOST_ROW_NODES = 20_000_000  # for the largest group
STABLE = 1e-3  # a change in log-likelihood from one rule to the next
SMALL_GROUP = 8  # rows
WORKING_NODES = 1300
CHEAP_ROW_NODES = 30_000
SHAPE_POINTS = 23, 5  # for one effect, and for more


Rule = Quadrature | NestedQuadrature


def _quadrature(model: Model, points: int, adaptive: bool, textbook: bool = False) -> Rule:
    if len(model.groupings) > 1:
        return NestedQuadrature(model, points)
    return Quadrature(model, points, adaptive, textbook)


def point_counts(model: Model, adaptive: bool = True) -> list[int]:
    """The numbers of points to try in turn. Three are worth trying only if adaptive, for normal effects."""
    q, nested = len(model.effects), len(model.groupings) > 1
    largest = model.rows if nested else np.bincount(model.groupings[0].codes).max()
    affordable = min(MOST_NODES, MOST_ROW_NODES / largest)
    counts = POINT_COUNTS[bool(nested or model.laws or not adaptive) :]
    return [points for points in counts if points <= 9 or points**q <= affordable]


def raise_points_until_stable(
    model: Model, start: Array, adaptive: bool = True, estimates_only: bool = False
) -> Maximum:
    likelihood = _quadrature(model, POINT_COUNTS[0], adaptive)
    logliks: dict[int, float] = {}
    change, counts = np.inf, point_counts(likelihood.model, adaptive)
    for points in counts:
        likelihood = likelihood.with_points(points)
        result = likelihood.optimise(start, *((STABLE / 10, 30) if logliks else (STABLE, 100)))
        loglik = float(result.value + result.gain * result.settled)
        change = abs(loglik - list(logliks.values())[-1]) if logliks else np.inf
        move = result.point + result.step * result.settled - start
        logliks[points], start = loglik, start + move
        distance = -move @ result.hessian @ move
        may_stop = estimates_only and change < 0.1 and distance < _small_move(model, points) ** 2
        if may_stop and (solution := check_convergence(likelihood, result)).converged:
            return Maximum(solution, likelihood, likelihood, solution.loglik, points)
        if model.laws and not result.settled:  # a search also stops at a bound that is a minimum
            start = off_the_boundary(model, start)
        # A coarse rule may keep a search from settling; but so may a model with no maximum.
        q = len(model.effects)
        no_maximum = not result.settled and len(logliks) > 2 and points**q > 50
        if no_maximum and q == 1:  # finer rules are cheap, so go on if it looks like a maximum
            no_maximum = not np.linalg.eigvalsh(-np.nan_to_num(result.hessian))[0] > 10 * FLAT
        if change < STABLE or no_maximum or not np.isfinite(loglik) or points == counts[-1]:
            # Two rules may agree by chance, while each is too rough for the search to finish on.
            rough, result = result, _finished(likelihood, result, start)
            if result.settled or not rough.settled:
                break
    solution = check_convergence(likelihood, result)
    enough = min((n for n in logliks if abs(logliks[n] - solution.loglik) < 0.01), default=points)
    working = _working_points(likelihood.model, counts, enough, points)
    cheaper, working_loglik = likelihood.with_points(working), logliks.get(working, solution.loglik)
    coarse = likelihood.with_points(min(enough, working))
    return Maximum(solution, likelihood, cheaper, working_loglik, points, change, coarse=coarse)


def _finished(likelihood: Likelihood, rough: NewtonResult, start: Array) -> NewtonResult:
    if not rough.settled or rough.gain < likelihood.tolerance:
        return rough
    result = likelihood.optimise(start)
    return result._replace(settled=result.settled or result.gain < 1e-6)  # the rule's own noise


def _small_move(model: Model, points: int) -> float:
    """The largest move from the rule before, in standard errors, at which this rule errs by under a fiftieth.

    A small group's posterior may have two modes, which three points and five miss alike.
    """
    if points > 5:
        return 0.03
    return 0.06 * (model.weights.sum() >= SMALL_GROUP * model.groupings[0].levels)


def _working_points(model: Model, counts: list[int], enough: int, finest: int) -> int:
    """The points for profiles. Differences need fewer than the value does, but get more if cheap."""
    q = len(model.effects)
    spare = [n for n in counts if n**q * model.rows <= CHEAP_ROW_NODES and n <= max(finest, 9)]
    most = max([enough, *spare])
    return max(n for n in counts if n <= most and (n <= 9 or n**q <= WORKING_NODES))


def at_fixed_points(model: Model, points: int, adaptive: bool, start: Array) -> Maximum:
    """The maximum of the rule that was asked for, with its distance from the stable answer."""
    stable = raise_points_until_stable(model, start)
    if stable.solution.converged:
        start = stable.solution.theta
    likelihood: Likelihood = _quadrature(model, points, adaptive, textbook=True)
    if adaptive:
        likelihood = OwnGradient(likelihood, stable.working.clone())
    maximum = maximum_from(likelihood, start)
    error = abs(maximum.solution.loglik - stable.solution.loglik)
    return maximum._replace(points=points, quadrature_error=error, fixed_points=True)


def best_shapes(model: Model, start: Array) -> Array:
    """A start for effects that are not normal: the best of each distribution's starts, one effect at a time."""
    for _, law, span in model.laws:
        starts = np.tile(start, (len(law.starts), 1))
        starts[:, span] = law.starts
        likelihood = Quadrature(model, SHAPE_POINTS[len(model.effects) > 1])
        results = [likelihood.clone().optimise(point, 10 * STABLE, 40) for point in starts]
        start = max(results, key=lambda result: result.value).point
    return start

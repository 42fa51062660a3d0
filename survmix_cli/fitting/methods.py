"""How each method reaches its maximum."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.fitting.start import least_squares_starts, off_the_boundary
from survmix_cli.likelihoods.convergence import FLAT, Solution, check_convergence, optimise
from survmix_cli.likelihoods.cox.cure import CureLikelihood
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood
from survmix_cli.likelihoods.cox.normal_frailty import NormalFrailty
from survmix_cli.likelihoods.cox.shared_frailty import SharedFrailty
from survmix_cli.likelihoods.differences import OwnGradient
from survmix_cli.likelihoods.firth import Firth, FirthLaplace
from survmix_cli.likelihoods.gee.cox import MarginalCox
from survmix_cli.likelihoods.gee.equations import Marginal
from survmix_cli.likelihoods.gee.glm import MarginalGlm
from survmix_cli.likelihoods.gee.working_correlation import STRUCTURES
from survmix_cli.likelihoods.hierarchical import Hierarchical
from survmix_cli.likelihoods.laplace import Laplace
from survmix_cli.likelihoods.likelihood import FixedLikelihood, Likelihood
from survmix_cli.likelihoods.linear.likelihood import LinearMixed
from survmix_cli.likelihoods.linear.pseudo import PseudoLikelihood
from survmix_cli.likelihoods.quadrature.adaptive import Quadrature
from survmix_cli.likelihoods.quadrature.nested import NestedQuadrature
from survmix_cli.model.model import Model
from survmix_cli.sampling.sampler import Sampling

LADDER = (3, 5, 9, 15, 23, 35, 55, 85, 135, 201)
MOST_NODES = 20_000  # for each group
MOST_ROW_NODES = 20_000_000  # for the largest group
STABLE = 1e-3  # a change in log-likelihood from one rule to the next
SMALL_GROUP = 8  # rows
PILOT_ROWS = 10_000
WORKING_NODES = 1300
CHEAP_ROW_NODES = 30_000
SHAPE_POINTS = 23, 5  # for one effect, and for more

PSEUDO = ("rspl", "mspl")
LINEAR = ("reml", *PSEUDO)  # fitted as a linear model, with no likelihood to compare
RESTRICTED = (*LINEAR, "h-likelihood")
INCOMPARABLE = (*RESTRICTED, "firth", "bayes", "gee")


@dataclass(frozen=True)
class Method:
    name: str  # as in a spec
    points: int | None = None
    adaptive: bool = True
    correlation: str = "independence"
    correction: str = "none"
    places: int = 0
    df: str | None = None  # by default, from the design
    sampling: Sampling | None = None
    estimates_only: bool = False  # the log-likelihood itself is not wanted
    as_published: bool = True  # without the small-sample safeguards that other programs lack

    @property
    def adjusts_variances(self) -> bool:
        """For the degrees of freedom that the fixed terms took."""
        return not self.as_published and self.df != "asymptotic"


class Maximum(NamedTuple):
    solution: Solution
    likelihood: Likelihood
    working: Likelihood  # as cheap as profiles and refits allow
    working_loglik: float
    points: int | None = None
    quadrature_error: float = 0.0  # how far a finer rule moved the log-likelihood


def find_maximum(model: Model, method: Method, start: Array) -> Maximum:
    if is_linear(model, method):
        kind = PseudoLikelihood if method.name in PSEUDO else LinearMixed
        return _plain(kind(model, restricted=method.name in ("reml", "rspl")), start)
    if method.name == "h-likelihood":
        return _plain(Hierarchical(model), start)
    if not model.effects:
        return _plain(without_effects(model), start)
    if model.family.semiparametric:
        return _plain(
            _with_penalty(SharedFrailty(model) if model.fixed_law else NormalFrailty(model)), start
        )
    if method.name in ("laplace", "firth") or (method.points == 1 and method.adaptive):
        return _plain(FirthLaplace(model) if model.penalised else Laplace(model), start)
    if method.points is None:
        return _raise_points_until_stable(model, method.adaptive, start, method.estimates_only)
    return _fixed_points(model, method.points, method.adaptive, start)


def is_linear(model: Model, method: Method) -> bool:
    exact = method.name == "ml" and bool(model.effects) and isinstance(model.family, Glm)
    return exact or method.name in LINEAR


def _quadrature(
    model: Model, points: int, adaptive: bool, textbook: bool = False
) -> Quadrature | NestedQuadrature:
    if len(model.groupings) > 1:
        return NestedQuadrature(model, points)
    return Quadrature(model, points, adaptive, textbook)


def without_effects(model: Model) -> Likelihood:
    if not model.family.semiparametric:
        return _with_penalty(FixedLikelihood(model))
    return (
        CureLikelihood(model)
        if isinstance(model.family, Cure)
        else _with_penalty(PartialLikelihood(model))
    )


def _with_penalty(likelihood: Likelihood) -> Likelihood:
    return Firth(likelihood) if likelihood.model.penalised else likelihood


def solve_equations(
    independent: Maximum, correlation: str, places: int
) -> tuple[Marginal, Maximum]:
    """Under independence, a Cox model's root is the likelihood's maximum."""
    likelihood, cox = independent.likelihood, independent.likelihood.model.family.semiparametric
    marginal = (MarginalCox if cox else MarginalGlm)(
        likelihood, likelihood.model, partial(STRUCTURES[correlation], places=places)
    )
    same = cox and correlation == "independence"
    return marginal, independent if same else _plain(marginal, independent.solution.theta)


def _plain(likelihood: Likelihood, start: Array) -> Maximum:
    solution = check_convergence(likelihood, optimise(likelihood, start))
    return Maximum(solution, likelihood, likelihood, solution.loglik)


def fixed_effects_maximum(model: Model) -> tuple[Maximum, Array]:
    """The best of the family's starts, and sound coefficients even if that one ran away."""
    likelihood = without_effects(model)
    starts = _pilot(likelihood.model) if likelihood.model.rows > 4 * PILOT_ROWS else None
    starts = least_squares_starts(model) if starts is None else starts
    result = optimise(likelihood := likelihood.branch(len(starts)), starts)
    solutions = [check_convergence(likelihood, result, member) for member in range(len(starts))]
    best = max(solutions, key=lambda solution: solution.merit)
    sound = [solution for solution in solutions if solution.converged]
    coefficients = max(sound, key=lambda solution: solution.loglik).theta if sound else starts[0]
    return Maximum(best, likelihood, likelihood, best.loglik), coefficients


def _pilot(model: Model) -> Array | None:
    """Take the early steps on a sample of the rows."""
    rows = np.random.default_rng(0).choice(model.rows, PILOT_ROWS, replace=False)
    solution = fixed_effects_maximum(model.take(np.sort(rows)))[0].solution
    return solution.theta[None] if solution.converged else None


def ladder(model: Model, adaptive: bool = True) -> list[int]:
    """Only bent nodes around a normal law are worth trying three of."""
    q, nested = len(model.effects), len(model.groupings) > 1
    largest = model.rows if nested else np.bincount(model.groupings[0].codes).max()
    affordable = min(MOST_NODES, MOST_ROW_NODES / largest)
    rungs = LADDER[bool(nested or model.laws or not adaptive) :]
    return [points for points in rungs if points <= 9 or points**q <= affordable]


def _raise_points_until_stable(
    model: Model, adaptive: bool, start: Array, estimates_only: bool = False
) -> Maximum:
    likelihood = _quadrature(model, LADDER[0], adaptive)
    peaks: dict[int, float] = {}
    change, rungs = np.inf, ladder(likelihood.model, adaptive)
    for points in rungs:
        likelihood = likelihood.with_points(points)
        result = optimise(likelihood, start, *((STABLE / 10, 30) if peaks else (STABLE, 100)))
        peak = float(result.value[0] + result.gain[0] * result.settled[0])
        change = abs(peak - list(peaks.values())[-1]) if peaks else np.inf
        move = (result.point + result.step * result.settled[:, None] - start)[0]
        peaks[points], start = peak, start + move
        still = change < 0.1 and -move @ result.hessian[0] @ move < _small_move(model, points) ** 2
        if (
            estimates_only
            and still
            and (solution := check_convergence(likelihood, result)).converged
        ):
            return Maximum(solution, likelihood, likelihood, solution.loglik, points)
        if model.laws and not result.settled[0]:  # a bound that is a trough holds a search too
            start = off_the_boundary(model, start)
        # A coarse rule may keep a search from settling; but so may a model with no maximum.
        hopeless = not result.settled[0] and len(peaks) > 2 and points ** len(model.effects) > 50
        if hopeless and len(model.effects) == 1:  # finer rules are cheap, if it looks like a peak
            hopeless = not np.linalg.eigvalsh(-np.nan_to_num(result.hessian[0]))[0] > 10 * FLAT
        if change < STABLE or hopeless or not np.isfinite(peak):
            break
    if result.settled[0] and result.gain[0] >= likelihood.tolerance:
        result = optimise(likelihood, start)
        result = result._replace(
            settled=result.settled | (result.gain < 1e-6)
        )  # the rule's own noise
    solution = check_convergence(likelihood, result)
    working = _working_points(likelihood.model, rungs, peaks, solution.loglik)
    cheaper = likelihood.with_points(working)
    working_loglik = peaks.get(working, solution.loglik)
    return Maximum(solution, likelihood, cheaper, working_loglik, points, change)


def _small_move(model: Model, points: int) -> float:
    """In standard errors, from the rule before, if this one is to err by under a fiftieth.

    A small group's posterior may have two peaks, which three points and five miss alike.
    """
    if points > 5:
        return 0.03
    return 0.06 * (model.weights.sum() >= SMALL_GROUP * model.groupings[0].levels)


def _working_points(model: Model, rungs: list[int], peaks: dict[int, float], loglik: float) -> int:
    """Differences of log-likelihoods need less than the value does, but take more where it is cheap."""
    finest, q = max(peaks), len(model.effects)
    enough = min((n for n, peak in peaks.items() if abs(peak - loglik) < 0.01), default=finest)
    spare = [n for n in rungs if n**q * model.rows <= CHEAP_ROW_NODES and n <= max(finest, 9)]
    return max(n for n in rungs if n <= max([enough, *spare]) and (n <= 9 or n**q <= WORKING_NODES))


def _fixed_points(model: Model, points: int, adaptive: bool, start: Array) -> Maximum:
    """The maximum of the rule that was asked for, with its distance from the stable answer."""
    stable = _raise_points_until_stable(model, True, start)
    if stable.solution.converged:
        start = stable.solution.theta
    likelihood: Likelihood = _quadrature(model, points, adaptive, textbook=True)
    if adaptive:
        likelihood = OwnGradient(likelihood, stable.working.branch(1))
    found = _plain(likelihood, start)
    error = abs(found.solution.loglik - stable.solution.loglik)
    return found._replace(points=points, quadrature_error=error)


def best_shapes(model: Model, start: Array) -> Array:
    """A start for a model whose effects are not normal: each law's own, tried one law at a time."""
    for _, law, span in model.laws:
        starts = np.tile(start, (len(law.starts), 1))
        starts[:, span] = law.starts
        likelihood = Quadrature(model, SHAPE_POINTS[len(model.effects) > 1])
        result = optimise(likelihood.branch(len(starts)), starts, 10 * STABLE, 40)
        start = result.point[np.argmax(result.value)]
    return start

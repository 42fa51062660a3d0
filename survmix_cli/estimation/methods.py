"""How each method reaches its maximum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.bayes.sampler import Sampling
from survmix_cli.estimation.cox.cure import CureLikelihood
from survmix_cli.estimation.cox.equations import MarginalCox
from survmix_cli.estimation.cox.likelihood import PartialLikelihood
from survmix_cli.estimation.cox.normal_frailty import NormalFrailty
from survmix_cli.estimation.cox.shared_frailty import SharedFrailty
from survmix_cli.estimation.differences import OwnGradient
from survmix_cli.estimation.estimating_equations import Marginal
from survmix_cli.estimation.firth import Firth, FirthLaplace
from survmix_cli.estimation.hierarchical import Hierarchical
from survmix_cli.estimation.laplace import Laplace
from survmix_cli.estimation.likelihood import FixedLikelihood, Likelihood
from survmix_cli.estimation.linear.likelihood import LinearMixed
from survmix_cli.estimation.linear.pseudo import PseudoLikelihood
from survmix_cli.estimation.marginal_glm import MarginalGlm
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.nested_quadrature import NestedQuadrature
from survmix_cli.estimation.quadrature import Quadrature
from survmix_cli.estimation.start import least_squares_starts
from survmix_cli.estimation.verdict import Summit, climb, judge
from survmix_cli.families.cure import Cure
from survmix_cli.families.glm import Glm

LADDER = (5, 9, 15, 23, 35, 55, 85, 135, 201)
MOST_NODES = 20_000  # for each group
MOST_ROW_NODES = 20_000_000  # for the largest group
STABLE = 1e-3  # a change in log-likelihood from one rule to the next
PILOT_ROWS = 10_000
WORKING_NODES = 1300
CHEAP_ROW_NODES = 30_000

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
    df: str | None = None  # by default, from the design
    sampling: Sampling | None = None


class Maximum(NamedTuple):
    summit: Summit
    likelihood: Likelihood
    working: Likelihood  # as cheap as profiles and refits allow
    working_peak: float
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
            _with_penalty(SharedFrailty(model) if model.frailty else NormalFrailty(model)), start
        )
    if method.name in ("laplace", "firth") or (method.points == 1 and method.adaptive):
        return _plain(FirthLaplace(model) if model.penalised else Laplace(model), start)
    if method.points is None:
        return _raise_points_until_stable(model, method.adaptive, start)
    return _fixed_points(model, method.points, method.adaptive, start)


def is_linear(model: Model, method: Method) -> bool:
    exact = method.name == "ml" and bool(model.effects) and isinstance(model.family, Glm)
    return exact or method.name in LINEAR


def _quadrature(model: Model, points: int, adaptive: bool) -> Quadrature | NestedQuadrature:
    return (
        NestedQuadrature(model, points)
        if len(model.groupings) > 1
        else Quadrature(model, points, adaptive)
    )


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


def solve_equations(independent: Maximum, correlation: str) -> tuple[Marginal, Maximum]:
    """Under independence, a Cox model's root is the likelihood's maximum."""
    likelihood, cox = independent.likelihood, independent.likelihood.model.family.semiparametric
    marginal = (MarginalCox if cox else MarginalGlm)(likelihood, likelihood.model, correlation)
    same = cox and correlation == "independence"
    return marginal, independent if same else _plain(marginal, independent.summit.theta)


def _plain(likelihood: Likelihood, start: Array) -> Maximum:
    summit = judge(likelihood, climb(likelihood, start))
    return Maximum(summit, likelihood, likelihood, summit.loglik)


def fixed_effects_maximum(model: Model) -> tuple[Maximum, Array]:
    """The best of the family's starts, and sound coefficients even if that one ran away."""
    likelihood = without_effects(model)
    starts = _pilot(likelihood.model) if likelihood.model.rows > 4 * PILOT_ROWS else None
    starts = least_squares_starts(model) if starts is None else starts
    ascent = climb(likelihood := likelihood.branch(len(starts)), starts)
    summits = [judge(likelihood, ascent, member) for member in range(len(starts))]
    best = max(summits, key=lambda summit: summit.merit)
    sound = [summit for summit in summits if summit.converged]
    coefficients = max(sound, key=lambda summit: summit.loglik).theta if sound else starts[0]
    return Maximum(best, likelihood, likelihood, best.loglik), coefficients


def _pilot(model: Model) -> Array | None:
    """Take the early steps on a sample of the rows."""
    rows = np.random.default_rng(0).choice(model.rows, PILOT_ROWS, replace=False)
    summit = fixed_effects_maximum(model.take(np.sort(rows)))[0].summit
    return summit.theta[None] if summit.converged else None


def ladder(model: Model) -> list[int]:
    q, nested = len(model.effects), len(model.groupings) > 1
    largest = model.rows if nested else np.bincount(model.groupings[0].codes).max()
    affordable = min(MOST_NODES, MOST_ROW_NODES / largest)
    return [points for rung, points in enumerate(LADDER) if rung < 2 or points**q <= affordable]


def _raise_points_until_stable(model: Model, adaptive: bool, start: Array) -> Maximum:
    likelihood = _quadrature(model, LADDER[0], adaptive)
    peaks: dict[int, float] = {}
    change, rungs = np.inf, ladder(likelihood.model)
    for points in rungs:
        likelihood = likelihood.with_points(points)
        ascent = climb(likelihood, start, *((STABLE / 10, 30) if peaks else (STABLE, 100)))
        peak = float(ascent.value[0] + ascent.gain[0] * ascent.settled[0])
        change = abs(peak - list(peaks.values())[-1]) if peaks else np.inf
        peaks[points], start = peak, ascent.point + ascent.step * ascent.settled[:, None]
        # A coarse rule may keep a search from settling; but so may a model with no maximum.
        hopeless = not ascent.settled[0] and len(peaks) > 2 and points ** len(model.effects) > 200
        if change < STABLE or hopeless or not np.isfinite(peak):
            break
    if ascent.gain[0] < likelihood.tolerance or not ascent.settled[0]:
        summit = judge(likelihood, ascent)
    else:
        summit = judge(likelihood, climb(likelihood, start))
    # Differences of log-likelihoods need less than the value does, but take more where it is cheap.
    enough = min((n for n, p in peaks.items() if abs(p - summit.loglik) < 0.03), default=points)
    cheap, q = CHEAP_ROW_NODES / likelihood.model.rows, len(model.effects)
    spare = [n for n in rungs if n**q <= cheap and n <= max(points, 15)]
    working = max(
        n for n in rungs if n <= max([enough, *spare]) and (n <= 9 or n**q <= WORKING_NODES)
    )
    working_peak = peaks.get(working, summit.loglik)
    return Maximum(
        summit, likelihood, likelihood.with_points(working), working_peak, points, change
    )


def _fixed_points(model: Model, points: int, adaptive: bool, start: Array) -> Maximum:
    """The maximum of the rule that was asked for, with its distance from the stable answer."""
    stable = _raise_points_until_stable(model, True, start)
    if stable.summit.converged:
        start = stable.summit.theta
    likelihood: Likelihood = _quadrature(model, points, adaptive)
    if isinstance(likelihood, Quadrature) and adaptive:
        likelihood.mode_tolerance = 1e-12
    if adaptive:
        likelihood = OwnGradient(likelihood, stable.working.branch(1))
    found = _plain(likelihood, start)
    error = abs(found.summit.loglik - stable.summit.loglik)
    return found._replace(points=points, quadrature_error=error)

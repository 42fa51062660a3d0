"""Maximum likelihood by Gauss–Hermite quadrature, for one grouping or a few nested ones."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from survmix_cli.arrays import Array, count_combinations
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.fitting.maximum import Maximum, maximum_from
from survmix_cli.fitting.quadrature_points import (
    MOST_NODES,
    MOST_ROW_NODES,
    STABLE,
    at_fixed_points,
    best_shapes,
    raise_points_until_stable,
)
from survmix_cli.fitting.search import higher, search_with_effects
from survmix_cli.fitting.spread_start import spread_start
from survmix_cli.fitting.start import effect_sizes, off_the_boundary, with_effects
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.laplace import Laplace
from survmix_cli.model.model import Model
from survmix_cli.results import Results

MOST_QUADRATURE_EFFECTS = 4
MOST_DEPTH = 3  # of nested groups
ENOUGH_EVENTS = 5  # in a group, and as many without the event


class GaussHermite(Estimator):
    has_likelihood = ends_without_effects = True

    @staticmethod
    def suits(job: Job, random: RandomPart) -> str | None:
        if job.spec.flexible:
            return "the random effects are not normal"
        if obstacle(random):
            return None
        if len(random.groups) == 1:
            return "the random effects share one grouping"
        nodes = len(job.dataset.rows) * 9 ** len(random.groups)
        if nodes <= MOST_ROW_NODES / 4 and is_sparse(job, random):
            return "the groups are nested, and each has few events"
        quick = nodes <= job.outcome.quick_row_nodes
        return "the groups are nested, and the data are small enough" if quick else None

    def check(self) -> None:
        points, error = self.settings.points, self.job.loaded.source.error
        nested, effects = len(self.random.groups) > 1, len(self.random.effects)
        if points == 1:
            return
        if reason := obstacle(self.random):
            message = f"{reason}, so the integral has too many dimensions for quadrature."
            raise error(("method",), f"{message} Use `method: laplace`.")
        if nested and not self.settings.adaptive:
            message = "fixed nodes would miss the effects of nested groups. Remove it."
            raise error(("method", "adaptive"), message)
        if nested and len(self.job.dataset.rows) * (points or 9) ** effects > MOST_ROW_NODES:
            message = f"nested quadrature takes at most {MOST_ROW_NODES:,} rows × nodes."
            raise error(("method",), f"{message} Use `method: laplace`.")
        if (points or 0) ** effects > MOST_NODES:
            most = int(MOST_NODES ** (1 / effects))
            message = f"that is over {MOST_NODES:,} nodes for each group."
            raise error(("method", "points"), f"{message} Use at most {most} points.")

    def maximise(self, model: Model, start: Array) -> Maximum:
        points, adaptive = self.settings.points, self.settings.adaptive
        if points is None:
            return raise_points_until_stable(model, start, adaptive, self.job.estimates_only)
        if points == 1:
            return maximum_from(Laplace(model), start)
        return at_fixed_points(model, points, adaptive, start)

    def mixed_maximum(self, model: Model, coefficients: Array, fixed: Solution) -> Maximum:
        if model.laws:
            return self._from_the_normal(model, coefficients, fixed)
        return search_with_effects(self.maximise, model, coefficients, fixed, spread_start(model))

    def _from_the_normal(self, model: Model, coefficients: Array, fixed: Solution) -> Maximum:
        """The maximum with flexible effects. Each contains the normal, whose fit starts all but the shapes."""
        plain = model.with_normal_effects()
        rough, first = partial(raise_points_until_stable, estimates_only=True), spread_start(plain)
        normal = search_with_effects(rough, plain, coefficients, fixed, first).solution
        start = with_effects(model, coefficients, effect_sizes(model))
        if normal.converged:
            start[: plain.size] = off_the_boundary(plain, normal.theta)
        maximum = self.maximise(model, best_shapes(model, start))
        if maximum.solution.loglik > normal.loglik - 1e-3 or not normal.converged:
            return maximum
        at_normal = np.r_[normal.theta, np.zeros(model.size - plain.size)]
        return higher(maximum, self.maximise(model, at_normal))

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        points = fitted.maximised.maximum.points or self.settings.points
        return super().summary(fitted) | {"points": points}

    @property
    def approximation(self) -> str:
        return "laplace" if self.settings.points == 1 else "quadrature"

    def words(self, fitted: Fitted) -> str:
        if (points := fitted.maximised.maximum.points) is None:
            return "maximum likelihood, using the Laplace approximation"
        kind = "adaptive" if self.settings.adaptive else "non-adaptive"
        return f"maximum likelihood, using {kind} Gauss–Hermite quadrature with {points} points"

    def warn(self, fitted: Fitted, results: Results) -> None:
        error, stated = fitted.maximised.maximum.quadrature_error, bool(self.settings.points)
        if error > (10 if stated else 3) * STABLE:
            message = f"This quadrature rule is off by about {error:.2g} in the log-likelihood."
            mend = " Remove `points` and `adaptive` to let survmix choose." * stated
            results.warn("quadrature", message + mend)


def obstacle(random: RandomPart) -> str | None:
    """What keeps these random effects from being integrated by quadrature, if anything."""
    if len(random.groups) == 1:
        many = len(random.effects) > MOST_QUADRATURE_EFFECTS
        return f"each group has more than {MOST_QUADRATURE_EFFECTS} effects" if many else None
    chain = sorted(random.groupings, key=lambda grouping: grouping.levels)
    if any(count_combinations(a.codes, b.codes) != b.levels for a, b in pairwise(chain)):
        return "the groups are crossed"
    if len(random.effects) > len(chain):
        return "nested groups have several effects each"
    return f"groups are nested over {MOST_DEPTH} deep" if len(chain) > MOST_DEPTH else None


def is_sparse(job: Job, random: RandomPart) -> bool:
    """Whether a typical one of the finest groups has too few events for its effect to be near normal.

    Pseudo-likelihood and Laplace's method then shrink both the variance and the treatments' effects.
    """
    finest = max(random.groupings, key=lambda grouping: grouping.levels)
    counts = [np.bincount(finest.codes, job.dataset.weights * n) for n in job.outcome.events()]
    return bool(counts and np.median(np.min(counts, axis=0)) < ENOUGH_EVENTS)

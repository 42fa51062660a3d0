"""Where to look for the other local maxima that a small data set may have."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.start import (
    effect_sizes,
    least_squares_starts,
    off_the_boundary,
    project,
    rough_data,
    with_effects,
)
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.model.model import Model

SMALL = 2000  # rows
WIDE_FRAILTY = 4.0  # an SD of log hazards


def restarts(model: Model, solution: Solution) -> Array:
    if not solution.converged:
        return _fresh_starts(model)
    theta = solution.theta
    starts = [*_with_variance(model, solution), *_family_restarts(model, theta)]
    # If groups hardly overlap in time, their order alone says little of how far apart they are.
    wide = np.abs(theta[model.diagonal]).max(initial=0) > WIDE_FRAILTY
    if wide and model.family.semiparametric and model.rows < SMALL:
        starts.append(3 * theta)
    return np.reshape(starts, (len(starts), model.size))


def _fresh_starts(model: Model) -> Array:
    """Groups that differ widely bend the shape of the fit without them, and it may then run away."""
    if "shape" not in model.family.predictors or model.rows >= SMALL:
        return np.zeros((0, model.size))
    wide = 2 * effect_sizes(model)
    return np.array([with_effects(model, start, wide) for start in least_squares_starts(model)])


def _with_variance(model: Model, solution: Solution) -> list[Array]:
    """With few groups, a variance of zero may hide a higher maximum inside."""
    if not solution.held.any() or model.rows >= SMALL:
        return []
    wide = solution.theta.copy()
    wide[model.diagonal] = np.maximum(np.abs(wide[model.diagonal]), 6 * effect_sizes(model))
    if model.family.vanishing_scale:  # the dispersion took the groups' variation
        eta = model.fixed_part(wide)
        wide[: model.coefficients] = project(model, [eta[0], np.minimum(eta[1], -1), *eta[2:]])
    return [off_the_boundary(model, solution.theta), wide]


def _family_restarts(model: Model, theta: Array) -> Iterator[Array]:
    sizes = model.spans[0].stop, sum(grouping.levels for grouping in model.groupings)
    for eta, added_sd in model.family.restarts(rough_data(model), model.fixed_part(theta), *sizes):
        start = np.r_[project(model, eta), theta[model.coefficients :]]
        if added_sd:
            start[model.diagonal] = np.hypot(start[model.diagonal], added_sd)
        yield start if added_sd else off_the_boundary(model, start)

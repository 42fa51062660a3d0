"""Where a search begins, and where it restarts to find the other local maxima that a small data set may have."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import PINNED, RoughData
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.model.model import Model

SMALL = 2000  # rows
WIDE_FRAILTY = 4.0  # an SD of log hazards


def project(model: Model, eta: list[Array]) -> Array:
    """The coefficients nearest to these linear predictors; the designs are orthonormal."""
    weights = model.weights / model.weights.sum()
    parts = zip(model.designs, model.offsets, eta, strict=True)
    return np.concatenate([x @ (weights * (y if o is None else y - o)) for x, o, y in parts])


def _regression(model: Model, weights: Array | None = None) -> tuple[Array, float]:
    """The least-squares fit to the family's rough locations, and its residual SD."""
    rough, design = model.family.rough_location(model.response), model.designs[0]
    others = [np.zeros(1)] * (len(model.designs) - 1)
    theta = project(model, [rough, *others])
    if weights is not None:
        residuals = rough - model.fixed_part(theta)[0]
        gram = (design * weights) @ design.T
        theta[: len(design)] += np.linalg.lstsq(gram, design @ (weights * residuals))[0]
    fitted = model.fixed_part(theta)[0]
    weights = model.weights if weights is None else weights
    free = np.abs(rough - fitted) < PINNED / 2
    return fitted, max(((weights * free) @ (rough - fitted) ** 2 / weights.sum()) ** 0.5, 1e-4)


def rough_data(model: Model) -> RoughData:
    offset = np.zeros(1) if model.offsets[0] is None else model.offsets[0]
    return RoughData(model.response, model.weights, offset, partial(_regression, model))


def least_squares_starts(model: Model) -> Array:
    """The family's starts, as rows of coefficients."""
    starts = model.family.start_predictors(rough_data(model))
    return np.array([project(model, eta) for eta in starts])


def effect_sizes(model: Model) -> Array:
    """A moderate SD for each random effect: half the spread of the location, 0.3 elsewhere."""
    spread = model.family.start_spread(rough_data(model))
    return np.array([0.3 if effect.predictor else spread / 2 for effect in model.effects])


def with_effects(model: Model, coefficients: Array, deviations: Array) -> Array:
    shapes = [x for _, law, _ in model.laws for x in law.starts[0]]
    return np.concatenate([coefficients, np.diag(deviations)[model.entries], shapes])


def off_the_boundary(model: Model, theta: Array) -> Array:
    """θ with L's diagonal kept from zero, where the gradient vanishes whatever the data."""
    moved, diagonal = within_bounds(model, theta), theta[model.diagonal]
    least = effect_sizes(model) / 5 if model.effects else np.zeros(0)
    moved[model.diagonal] = np.copysign(np.maximum(np.abs(diagonal), least), diagonal)
    return moved


def within_bounds(model: Model, theta: Array) -> Array:
    """θ with each shape kept from its bound, where the gradient vanishes too."""
    moved = theta.copy()
    for _, law, span in model.laws:
        for j, shape in enumerate(law.shapes, span.start):
            middle, reach = shape.middle(theta[j]), 0.37 * shape.width
            moved[j] = np.clip(theta[j], middle - reach, middle + reach)
    return moved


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
    """Starts after a failed search. Groups that differ widely distort the shape in the fit without them."""
    if "shape" not in model.family.predictors or model.rows >= SMALL:
        return np.zeros((0, model.size))
    wide = 2 * effect_sizes(model)
    return np.array([with_effects(model, start, wide) for start in least_squares_starts(model)])


def _with_variance(model: Model, solution: Solution) -> list[Array]:
    """Starts off the boundary: with few groups, a variance of zero may hide a higher maximum inside."""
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

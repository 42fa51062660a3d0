"""Where a search begins."""

from functools import partial

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import PINNED, RoughData
from survmix_cli.model.model import Model


def project(model: Model, eta: list[Array]) -> Array:
    """The coefficients nearest to these linear predictors; the designs are orthonormal."""
    weights = model.weights[0] / model.weights[0].sum()
    parts = []
    for design, offset, target in zip(model.designs, model.offsets, eta, strict=True):
        parts.append(design @ (weights * (target if offset is None else target - offset)))
    return np.concatenate(parts)


def _regression(model: Model, weights: Array | None = None) -> tuple[Array, float]:
    """The least-squares fit to the family's rough locations, and its residual SD."""
    rough, design = model.family.rough_location(model.response[:, 0]), model.designs[0]
    others = [np.zeros(1)] * (len(model.designs) - 1)
    theta = project(model, [rough, *others])
    if weights is not None:
        residuals = rough - model.fixed_part(theta)[0]
        gram = (design * weights) @ design.T
        theta[: len(design)] += np.linalg.lstsq(gram, design @ (weights * residuals))[0]
    fitted = model.fixed_part(theta)[0]
    weights = model.weights[0] if weights is None else weights
    free = np.abs(rough - fitted) < PINNED / 2
    return fitted, max(((weights * free) @ (rough - fitted) ** 2 / weights.sum()) ** 0.5, 1e-4)


def rough_data(model: Model) -> RoughData:
    offset = np.zeros(1) if model.offsets[0] is None else model.offsets[0]
    return RoughData(model.response[:, 0], model.weights[0], offset, partial(_regression, model))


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

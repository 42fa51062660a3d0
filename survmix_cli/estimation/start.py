"""Where a search begins."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.model import Model


def project(model: Model, eta: list[Array]) -> Array:
    """The coefficients nearest to these linear predictors; the designs are orthonormal."""
    weights = model.weights[0] / model.weights[0].sum()
    parts = []
    for design, offset, target in zip(model.designs, model.offsets, eta, strict=True):
        parts.append(design @ (weights * (target if offset is None else target - offset)))
    return np.concatenate(parts)


def _regression(model: Model) -> tuple[Array, float]:
    """The least-squares fit to the family's rough locations, and its residual SD."""
    rough = model.family.rough_location(model.response[:, 0])
    others = [np.zeros(1)] * (len(model.designs) - 1)
    fitted = model.fixed_part(project(model, [rough, *others]))[0]
    return fitted, max(np.average((rough - fitted) ** 2, weights=model.weights[0]) ** 0.5, 1e-4)


def least_squares_starts(model: Model) -> Array:
    if model.family.semiparametric:
        return np.zeros((1, model.coefficients))
    fitted, spread = _regression(model)
    starts = model.family.starts(spread)
    return np.array([project(model, [fitted + shift, *rest]) for shift, *rest in starts])


def effect_sizes(model: Model) -> Array:
    """A moderate SD for each random effect: half the spread of the location, 0.3 elsewhere."""
    spread = 1.0 if model.family.semiparametric else _regression(model)[1]
    return np.array([0.3 if effect.predictor else spread / 2 for effect in model.effects])


def with_effects(model: Model, coefficients: Array, deviations: Array) -> Array:
    return np.r_[coefficients, np.diag(deviations)[model.entries]]


def off_the_boundary(model: Model, theta: Array) -> Array:
    """θ with L's diagonal kept from zero, where the gradient vanishes whatever the data."""
    factor = model.factor(theta)
    least = effect_sizes(model) / 5 if model.effects else np.zeros(0)
    np.fill_diagonal(
        factor, np.copysign(np.maximum(np.abs(np.diag(factor)), least), np.diag(factor))
    )
    return np.r_[theta[: model.coefficients], factor[model.entries]]

"""Other peaks that a small data set may have, and where to start looking for them."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.family import Family
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.start import (
    effect_sizes,
    least_squares_starts,
    off_the_boundary,
    project,
    with_effects,
)
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.model.model import Model

SMALL, FEW_EVENTS = 2000, 100  # rows; and events, with which a shape's limit may be best
FAR_SHAPE, HANDFUL = 4.0, 15
SPREADS = {"scale", "shape"}
NO_DISPERSION = -10.0  # on the log scale
WIDE_FRAILTY = 4.0  # an SD of log hazards


def restarts(model: Model, solution: Solution) -> Array:
    if not solution.converged:
        return _afresh(model)
    starts = [*_with_variance(model, solution), *_with_far_shapes(model, solution.theta)]
    starts += _with_little_spread(model, solution.theta) + _further_apart(model, solution.theta)
    starts += _without_dispersion(model, solution.theta)
    return np.reshape(starts, (len(starts), model.size))


def _afresh(model: Model) -> Array:
    """Groups that differ widely bend the shape of the fit without them, and it may then run away."""
    if "shape" not in model.family.predictors or model.rows >= SMALL:
        return np.zeros((0, model.size))
    wide = 2 * effect_sizes(model)
    return np.array([with_effects(model, own, wide) for own in least_squares_starts(model)])


def _with_variance(model: Model, solution: Solution) -> list[Array]:
    """With few groups, a variance of zero may hide a higher peak inside."""
    if not solution.held.any() or model.rows >= SMALL:
        return []
    wide, family = solution.theta.copy(), model.family
    wide[model.diagonal] = np.maximum(np.abs(wide[model.diagonal]), 6 * effect_sizes(model))
    if isinstance(family, Glm) and family.vanishing_scale:  # which took the groups' variation
        eta = model.fixed_part(wide)
        wide[: model.coefficients] = project(model, [eta[0], np.minimum(eta[1], -1), *eta[2:]])
    return [off_the_boundary(model, solution.theta), wide]


def _further_apart(model: Model, theta: Array) -> list[Array]:
    """If groups hardly overlap in time, their order alone says little of how far apart they are."""
    wide = np.abs(theta[model.diagonal]).max(initial=0) > WIDE_FRAILTY
    return [3 * theta] if wide and model.family.semiparametric and model.rows < SMALL else []


def _without_dispersion(model: Model, theta: Array) -> list[Array]:
    """With few rows, the groups may account for all that the dispersion took."""
    family = model.family
    if not (isinstance(family, Glm) and family.vanishing_scale and model.effects):
        return []
    eta = model.fixed_part(theta)
    if model.rows > FEW_EVENTS or eta[1].min() < NO_DISPERSION:
        return []
    moved = project(model, [eta[0], 0 * eta[1] + NO_DISPERSION, *eta[2:]])
    return [off_the_boundary(model, np.r_[moved, theta[model.coefficients :]])]


def _with_far_shapes(model: Model, theta: Array) -> list[Array]:
    """At either end of its shape, a distribution has a sharp edge that a few times may favour."""
    family = _timing(model)
    if not isinstance(family, Lifetime) or family.predictors[1:3] != ("scale", "shape"):
        return []
    if model.weights[0] @ (model.response[1, 0] < np.inf) > FEW_EVENTS:
        return []
    eta, starts = model.fixed_part(theta), []
    early, late = (family.log_time(np.log(share), eta) for share in (0.97, 0.03))
    far = max(FAR_SHAPE, 3 * np.abs(eta[2]).max())
    for shape in (-far, -FAR_SHAPE / 2, far):  # with the same range of times
        low, high = family.inverse_survival(np.log([0.97, 0.03]), np.array(shape))
        sigma = (late - early) / (high - low)
        moved = project(model, [early - sigma * low, np.log(sigma), shape + 0 * sigma, *eta[3:]])
        starts.append(off_the_boundary(model, np.r_[moved, theta[model.coefficients :]]))
    return starts


def _with_little_spread(model: Model, theta: Array) -> list[Array]:
    """A handful of events may be put down to their groups alone, if few of them are exact."""
    family, (lower, upper) = _timing(model), model.response[:2, 0]
    if not model.effects or not isinstance(family, Lifetime) or not SPREADS & {*family.predictors}:
        return []
    can_be_met = model.spans[0].stop + sum(own.levels for own in model.groupings)
    if (
        np.count_nonzero(lower == upper) > can_be_met
        or model.weights[0] @ (upper < np.inf) > HANDFUL
    ):
        return []
    eta = model.fixed_part(theta)
    spread = _spread(family, eta).mean()
    # The second predictor is a scale, or a shape that narrows the distribution as it grows.
    shifts = [-2.5] if family.predictors[1] == "scale" else np.geomspace(1, 200, 12)
    narrower = min(
        ([eta[0], eta[1] + shift, *eta[2:]] for shift in shifts),
        key=lambda own: abs(np.log(_spread(family, own).mean() / spread) + 2.5),
    )
    narrower[0] = (
        eta[0] + family.log_time(np.log(0.5), eta) - family.log_time(np.log(0.5), narrower)
    )
    start = np.r_[project(model, narrower), theta[model.coefficients :]]
    start[model.diagonal] = np.hypot(start[model.diagonal], spread)
    return [start]


def _timing(model: Model) -> Family:
    return model.family.susceptible if isinstance(model.family, Cure) else model.family


def _spread(family: Lifetime, eta: list[Array]) -> Array:
    """Half the range of the middle 68% of log times."""
    return (family.log_time(np.log(0.16), eta) - family.log_time(np.log(0.84), eta)) / 2

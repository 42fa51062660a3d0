"""The fitted model, refitted to new responses."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.true_laws import LAWS, Law
from survmix_cli.likelihoods.likelihood import Refits, Replicates
from survmix_cli.model.model import Model

TOLERANCE = 1e-3  # the last step is taken too, which leaves about a hundredth of a standard error


def draw_effects(
    model: Model, theta: Array, count: int, rng: np.random.Generator, law: Law = LAWS["normal"]
) -> list[Array]:
    """New values of every random effect: (count, levels) each."""
    if model.fixed_law:
        return [model.fixed_law.draw_effects(theta[-1], (count, model.groupings[0].levels), rng)]
    u = [law(rng, (count, model.groupings[e.grouping].levels)) for e in model.effects]
    for d, flexible, span in model.laws:
        u[d] = flexible.draw(theta[span], u[d].shape, rng)
    return model.effects_of(theta, u)


def rescaled_responses(replicates: Replicates, refits: Refits) -> Array:
    """The responses, each on the time scale of its refit."""
    rescaled, strata = replicates.responses.copy(), replicates.model.baselines
    for number, time_scale in refits.time_scales.items():
        rescaled[:, number] = time_scale.response(rescaled[:, number], strata)
    return rescaled

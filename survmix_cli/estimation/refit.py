"""The fitted model, refitted to a batch of new responses."""

from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.likelihood import Likelihood
from survmix_cli.estimation.model import Model
from survmix_cli.families.conjugate import LEAST_SIGMA
from survmix_cli.families.effect_laws import LAWS, Law

ITERATIONS = 60
TOLERANCE = 1e-5  # the last step is taken too, so residuals are good to about five digits


def draw_effects(
    model: Model, theta: Array, count: int, rng: np.random.Generator, law: Law = LAWS["normal"]
) -> list[Array]:
    """New values of every random effect: (count, levels) each."""
    if model.frailty and model.effects:
        return [np.log(model.frailty.draw(theta[-1] ** 2, (count, model.groupings[0].levels), rng))]
    if model.conjugate:
        return [
            model.conjugate.draw(
                max(abs(theta[-1]), LEAST_SIGMA), (count, model.groupings[0].levels), rng
            )
        ]
    u = [law(rng, (count, model.groupings[e.grouping].levels)) for e in model.effects]
    factor = model.factor(theta)
    return [
        sum(row[e] * u[e] for e in np.flatnonzero(row)) + 0 * u[d] for d, row in enumerate(factor)
    ]


def refit(
    like: Likelihood, model: Model, start: Array, responses: Array
) -> tuple[Array, list[Array], Array]:
    """Each refit's response on its own clock, its linear predictors with the predicted group
    effects, and whether it succeeded.

    A refit succeeds if its likelihood stops rising. An estimate may be infinite then, as for a
    simulated control without deaths, but the residuals have reached their limits.
    """
    count = responses.shape[1]
    likelihood = like.branch(count, replace(model, response=responses))
    ascent = likelihood.climb(np.tile(start, (count, 1)), TOLERANCE, ITERATIONS)
    short = ascent.settled & (np.abs(ascent.step).max(axis=1, initial=0) < 0.1)
    theta = np.where(ascent.settled[:, None], ascent.point + ascent.step * short[:, None], start)
    done, clocked = np.flatnonzero(ascent.settled), np.full(responses.shape, np.nan)
    effects = [np.zeros((count, model.groupings[e.grouping].levels)) for e in model.effects]
    if len(done):
        for own, found in zip(effects, likelihood.posterior(theta[done], done).means, strict=True):
            own[done] = found
    for member in done.tolist():
        clock = likelihood.clock(theta[member], member)
        clocked[:, member] = clock.response(responses[:, member], model.baselines)
    return clocked, model.linear_predictors(theta, effects), ascent.settled

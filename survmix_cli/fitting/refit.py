"""The fitted model, refitted to a batch of new responses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.true_laws import LAWS, Law
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model

ITERATIONS = 60
TOLERANCE = 1e-5  # the last step is taken too, so residuals are good to about five digits


def draw_effects(
    model: Model, theta: Array, count: int, rng: np.random.Generator, law: Law = LAWS["normal"]
) -> list[Array]:
    """New values of every random effect: (count, levels) each."""
    if model.fixed_law:
        return [model.fixed_law.draw_effects(theta[-1], (count, model.groupings[0].levels), rng)]
    u = [law(rng, (count, model.groupings[e.grouping].levels)) for e in model.effects]
    for d, flexible, span in model.laws:
        u[d] = flexible.draw(theta[span], u[d].shape, rng)
    effects = [sum(row[e] * u[e] for e in np.flatnonzero(row)) for row in model.factor(theta)]
    return [b + 0 * standard for b, standard in zip(effects, u, strict=True)]


class Refits(NamedTuple):
    """A batch of refits. One has `settled` if its likelihood stops rising.

    An estimate may be infinite then, as for a simulated control without deaths, but the residuals
    have reached their limits.
    """

    model: Model
    likelihood: Likelihood
    theta: Array
    settled: Array

    def linear_predictors(self) -> list[Array]:
        """Each refit's linear predictors, with its predicted group effects."""
        model, done = self.model, np.flatnonzero(self.settled)
        levels = [model.groupings[effect.grouping].levels for effect in model.effects]
        effects = [np.zeros((len(self.theta), count)) for count in levels]
        if len(done):
            means = self.likelihood.group_effects(self.theta[done], done).means
            for whole, predicted in zip(effects, means, strict=True):
                whole[done] = predicted
        return model.linear_predictors(self.theta, effects)

    def responses(self) -> Array:
        """The responses, each on the time scale of its refit."""
        model, rescaled = self.model, np.full(self.model.response.shape, np.nan)
        for member in np.flatnonzero(self.settled).tolist():
            time_scale = self.likelihood.time_scale(self.theta[member], member)
            rescaled[:, member] = time_scale.response(model.response[:, member], model.baselines)
        return rescaled


def refit(template: Likelihood, model: Model, start: Array, responses: Array) -> Refits:
    count, model = responses.shape[1], replace(model, response=responses)
    likelihood = template.branch(count, model)
    result = likelihood.optimise(np.tile(start, (count, 1)), TOLERANCE, ITERATIONS)
    short = result.settled & (np.abs(result.step).max(axis=1, initial=0) < 0.1)
    theta = np.where(result.settled[:, None], result.point + result.step * short[:, None], start)
    return Refits(model, likelihood, theta, result.settled)

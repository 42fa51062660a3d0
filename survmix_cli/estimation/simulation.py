"""Simulate a study from its fit, refit it, and return the residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.clock import Clock
from survmix_cli.estimation.follow_up import FollowUp
from survmix_cli.estimation.glm_residuals import dispersion_and_zeros
from survmix_cli.estimation.likelihood import Likelihood
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.refit import draw_effects, refit
from survmix_cli.estimation.residuals import residuals
from survmix_cli.families.glm import Glm
from survmix_cli.families.lifetime import Lifetime

MOST_FAILURES = 3  # for each simulation wanted


class Simulated(NamedTuple):
    residuals: Array  # (simulations, rows), each sorted
    failed: int
    gave_up: bool


@dataclass(frozen=True)
class Simulator:
    model: Model  # one row for each individual
    theta: Array
    start: Array
    like: Likelihood
    clock: Clock
    follow_up: FollowUp | None  # of lifetimes
    residual: str | None  # without one, the dispersion and zeros are returned

    def responses(self, count: int, rng: np.random.Generator) -> Array:
        model, family = self.model, self.model.family
        eta = model.linear_predictors(self.theta, draw_effects(model, self.theta, count, rng))
        if isinstance(family, Glm):
            return family.simulate(
                model.response[1], [eta[0] + np.zeros((count, 1)), *eta[1:]], rng
            )
        assert isinstance(family, Lifetime) and self.follow_up
        entry = model.response[2:, 0]
        log_survival = -rng.standard_exponential((count, model.rows))
        if len(entry):
            log_survival += family.log_survival(self.clock.read(entry[0], model.baselines), eta)
        times = self.clock.times(family.log_time(log_survival, eta), model.baselines)
        bounds = np.log(self.follow_up.observe(np.clip(np.exp(times), 1e-300, 1e300), rng))
        return np.concatenate([bounds, np.broadcast_to(entry[:, None], (len(entry), *times.shape))])

    def __call__(self, count: int, rng: np.random.Generator) -> Simulated:
        """A failed refit is counted, and replaced by a new simulation."""
        parts, done, failed = [], 0, 0
        while (wanted := count - done) and failed <= MOST_FAILURES * count + 20:
            responses = self.responses(wanted, rng)
            responses, eta, succeeded = refit(self.like, self.model, self.start, responses)
            new = self._summarise(
                responses.reshape(len(responses), -1), [part.ravel() for part in eta], rng
            )
            succeeded &= np.isfinite(new).all(axis=1) & (responses[1] < np.inf).any(axis=1)
            parts.append(new[succeeded])
            done, failed = done + len(parts[-1]), failed + int(np.count_nonzero(~succeeded))
        return Simulated(np.concatenate(parts), failed, gave_up=done < count)

    def _summarise(self, response: Array, eta: list[Array], rng: np.random.Generator) -> Array:
        family, rows = self.model.family, self.model.rows
        if self.residual:
            return np.sort(residuals(self.residual, family, response, eta, rng).reshape(-1, rows))
        assert isinstance(family, Glm)
        return dispersion_and_zeros(family, response, eta, rows)

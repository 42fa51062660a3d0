"""Simulate a study from its fit, refit it, and return the residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.refit import draw_effects, refit
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.sampling.draws import Draws
from survmix_cli.simulation.follow_up import FollowUpScheme
from survmix_cli.simulation.time_residuals import residuals
from survmix_cli.simulation.value_residuals import dispersion_and_zeros

MOST_FAILURES = 3  # for each simulation wanted


def draw_log_times(
    family: Lifetime,
    eta: list[Array],
    entry: Array | None,
    time_scale: TimeScale,
    strata: Array | None,
    rng: np.random.Generator,
) -> Array:
    """Of rows that are alive at their log time of entry, if they have one."""
    log_survival = -rng.standard_exponential(eta[0].shape)
    if entry is None:
        return time_scale.times(family.log_time(log_survival, eta), strata)
    log_survival += family.log_survival(time_scale.read(entry, strata), eta)
    # A Cox baseline's step is spread back to the one before, which may precede the entry.
    return np.maximum(time_scale.times(family.log_time(log_survival, eta), strata), entry + 1e-6)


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
    time_scale: TimeScale
    follow_up: FollowUpScheme | None  # of lifetimes
    residual: str | None  # without one, the dispersion and zeros are returned

    def observed(self, effects: list[Array], rng: np.random.Generator) -> Array:
        """The data's own residuals, row by row; or their dispersion and zeros."""
        response = self.time_scale.response(self.model.response[:, 0], self.model.baselines)
        return self._measure(response, self.model.linear_predictors(self.theta, effects), rng)[0]

    def responses(self, count: int, rng: np.random.Generator) -> Array:
        effects = draw_effects(self.model, self.theta, count, rng)
        return self._draw(self.model.linear_predictors(self.theta, effects), count, rng)

    def _with_fits(self, count: int, rng: np.random.Generator) -> tuple[Array, list[Array], Array]:
        refits = refit(self.like, self.model, self.start, self.responses(count, rng))
        eta = refits.linear_predictors()
        return refits.responses(), eta, refits.settled

    def _draw(self, eta: list[Array], count: int, rng: np.random.Generator) -> Array:
        model, family = self.model, self.model.family
        if isinstance(family, Glm):
            return family.simulate(
                model.response[1], [eta[0] + np.zeros((count, 1)), *eta[1:]], rng
            )
        assert isinstance(family, Lifetime) and self.follow_up
        entry, eta = model.response[2:, 0], [eta[0] + np.zeros((count, 1)), *eta[1:]]
        times = draw_log_times(
            family, eta, entry[0] if len(entry) else None, self.time_scale, model.baselines, rng
        )
        bounds = np.log(self.follow_up.observe(np.clip(np.exp(times), 1e-300, 1e300), rng))
        return np.concatenate([bounds, np.broadcast_to(entry[:, None], (len(entry), *times.shape))])

    def __call__(self, count: int, rng: np.random.Generator) -> Simulated:
        """A failed refit is counted, and replaced by a new simulation."""
        parts, done, failed = [], 0, 0
        while (wanted := count - done) and failed <= MOST_FAILURES * count + 20:
            responses, eta, succeeded = self._with_fits(wanted, rng)
            new = self._measure(
                responses.reshape(len(responses), -1), [part.ravel() for part in eta], rng
            )
            succeeded &= np.isfinite(new).all(axis=1) & (responses[1] < np.inf).any(axis=1)
            parts.append(np.sort(new[succeeded]) if self.residual else new[succeeded])
            done = done + len(parts[-1])
            failed = failed + int(np.count_nonzero(~succeeded))
        return Simulated(np.concatenate(parts), failed, gave_up=done < count)

    def _measure(self, response: Array, eta: list[Array], rng: np.random.Generator) -> Array:
        family, rows = self.model.family, self.model.rows
        if self.residual:
            return residuals(self.residual, family, response, eta, rng).reshape(-1, rows)
        assert isinstance(family, Glm)
        return dispersion_and_zeros(family, response, eta, rows)


@dataclass(frozen=True)
class PosteriorSimulator(Simulator):
    """Nothing is refitted: real and simulated data are each set against draws from the posterior."""

    draws: Draws

    def _at_draws(self, count: int, rng: np.random.Generator) -> list[Array]:
        chosen = rng.integers(len(self.draws.kept), size=count)
        theta = self.draws.theta[self.draws.kept[chosen]]
        return self.model.linear_predictors(theta, [b[chosen] for b in self.draws.effects])

    def _with_fits(self, count: int, rng: np.random.Generator) -> tuple[Array, list[Array], Array]:
        eta = self._at_draws(count, rng)
        return self._draw(eta, count, rng), eta, np.ones(count, bool)

    def observed(self, effects: list[Array], rng: np.random.Generator) -> Array:
        """Sorted residuals are averaged over draws, since those at the posterior mean are too small."""
        count = int(np.clip(2_000_000 // self.model.rows, 5, 200))
        eta = [part.ravel() for part in self._at_draws(count, rng)]
        found = self._measure(np.tile(self.model.response[:, 0], count), eta, rng)
        if not self.residual:
            return found.mean(axis=0)
        return np.sort(found).mean(axis=0)[np.argsort(np.argsort(found.mean(axis=0)))]

"""Simulate an experiment from its fit, refit it, and return the residuals."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from survmix_cli.arrays import Array
from survmix_cli.fitting.refit import TOLERANCE, draw_effects, rescaled_responses
from survmix_cli.likelihoods.likelihood import Likelihood, Replicates
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.sampling.draws import Draws

MOST_FAILURES = 3  # for each simulation wanted
BATCH_ROWS = 33_000


class Observer(Protocol):
    """How one kind of response is drawn, and then measured against its fit."""

    @property
    def residual(self) -> str | None:
        """The kind of residual. Without one, `measure` gives the dispersion and the excess zeros."""

    def draw(self, model: Model, eta: list[Array], rng: Generator) -> Array: ...

    def measure(self, model: Model, response: Array, eta: list[Array], rng: Generator) -> Array:
        """A row for each data set, where `response` and `eta` hold several end to end."""


class Simulated(NamedTuple):
    residuals: Array  # (simulations, rows), each sorted
    failed: int
    gave_up: bool


@dataclass(frozen=True)
class Simulation(ABC):
    model: Model  # one row for each individual
    theta: Array
    time_scale: TimeScale
    observer: Observer

    @property
    def batch_size(self) -> int:
        return min(BATCH_ROWS // self.model.rows, 125)

    @property
    def compiled(self) -> bool:
        """Whether its time goes to code that releases the interpreter's lock."""
        return True

    def measure(self, response: Array, eta: list[Array], rng: Generator) -> Array:
        return self.observer.measure(self.model, response, eta, rng)

    def observed(self, effects: list[Array], rng: Generator) -> Array:
        """The measures of the real data."""
        response = self.time_scale.response(self.model.response, self.model.baselines)
        return self.measure(response, self.model.linear_predictors(self.theta, effects), rng)[0]

    def responses(self, count: int, rng: Generator) -> Array:
        effects = draw_effects(self.model, self.theta, count, rng)
        return self._draw(self.model.linear_predictors(self.theta, effects), count, rng)

    def _draw(self, eta: list[Array], count: int, rng: Generator) -> Array:
        return self.observer.draw(self.model, [eta[0] + np.zeros((count, 1)), *eta[1:]], rng)

    @abstractmethod
    def _with_fits(self, count: int, rng: Generator) -> tuple[Array, list[Array], Array]:
        """Simulated responses, their fitted predictors, and which of them could be fitted."""

    def __call__(self, count: int, rng: Generator) -> Simulated:
        """Simulate so many data sets. A failed refit is counted, and replaced by a new simulation."""
        parts, done, failed = [], 0, 0
        while (wanted := count - done) and failed <= MOST_FAILURES * count + 20:
            responses, eta, succeeded = self._with_fits(wanted, rng)
            new = self.measure(responses.reshape(len(responses), -1), [x.ravel() for x in eta], rng)
            succeeded &= np.isfinite(new).all(axis=1) & (responses[1] < np.inf).any(axis=1)
            parts.append(np.sort(new[succeeded]) if self.observer.residual else new[succeeded])
            done += len(parts[-1])
            failed += int(np.count_nonzero(~succeeded))
        return Simulated(np.concatenate(parts), failed, gave_up=done < count)


@dataclass(frozen=True)
class Simulator(Simulation):
    """The parametric bootstrap: each simulated data set is refitted."""

    start: Array
    likelihood: Likelihood

    @property
    def compiled(self) -> bool:
        return self.likelihood.compiled

    def _with_fits(self, count: int, rng: Generator) -> tuple[Array, list[Array], Array]:
        replicates = Replicates.of(self.model, self.responses(count, rng))
        refits = self.likelihood.refits(replicates, self.start, TOLERANCE, predict=True)
        eta = self.model.linear_predictors(refits.theta, refits.effects)
        return rescaled_responses(replicates, refits), eta, refits.settled


@dataclass(frozen=True)
class PosteriorSimulator(Simulation):
    """The posterior predictive check: real and simulated data are each set against draws, and nothing is refitted."""

    draws: Draws

    def _at_draws(self, count: int, rng: Generator) -> list[Array]:
        chosen = rng.integers(len(self.draws.kept), size=count)
        theta = self.draws.theta[self.draws.kept[chosen]]
        return self.model.linear_predictors(theta, [b[chosen] for b in self.draws.effects])

    def _with_fits(self, count: int, rng: Generator) -> tuple[Array, list[Array], Array]:
        eta = self._at_draws(count, rng)
        return self._draw(eta, count, rng), eta, np.ones(count, bool)

    def observed(self, effects: list[Array], rng: Generator) -> Array:
        """The real data's measures, averaged over draws, since residuals at the posterior mean are too small."""
        count = int(np.clip(2_000_000 // self.model.rows, 5, 200))
        eta = [part.ravel() for part in self._at_draws(count, rng)]
        measures = self.measure(np.tile(self.model.response, count), eta, rng)
        if not self.observer.residual:
            return measures.mean(axis=0)
        return np.sort(measures).mean(axis=0)[np.argsort(np.argsort(measures.mean(axis=0)))]

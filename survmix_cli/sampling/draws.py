"""A sample from a posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.fit import Fit
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model

MOST_R_HAT, LEAST_ESS, MOST_DIVERGENT = 1.01, 400, 0.001
TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Draws:
    model: Model
    chains: Array  # (chains, draws, θ)
    kept: Array  # the draws whose group effects are kept
    effects: list[Array]  # (kept, levels) each
    r_hat: Array  # for each coefficient as it is reported, then each entry of L
    ess: Array  # the lesser of the bulk's and the tails'
    divergences: int

    @property
    def theta(self) -> Array:
        return self.chains.reshape(-1, self.model.size)

    def thinned(self, most: int) -> Array:
        return self.theta[:: -(-len(self.theta) // max(most, 1))]

    @cached_property
    def mean(self) -> Array:
        """θ at the posterior means of the coefficients and of the effects' covariance."""
        model, factor = self.model, self.model.factor(self.theta)
        root = np.linalg.cholesky((factor @ factor.mT).mean(axis=0))
        return np.r_[self.theta[:, : model.coefficients].mean(axis=0), root[model.entries]]

    @property
    def diverged(self) -> bool:
        return too_divergent(self.divergences, len(self.theta))

    @property
    def converged(self) -> bool:
        mixed = (self.r_hat <= MOST_R_HAT).all() and (self.ess >= LEAST_ESS).all()
        return bool(mixed) and not self.diverged


def too_divergent(divergences: int, draws: int) -> bool:
    return divergences > MOST_DIVERGENT * draws


def summarise(draws: Array) -> Array:
    """The median, SD and 95% limits along the last axis."""
    median, low, high = np.quantile(draws, [0.5, *TAILS], axis=-1, method="closest_observation")
    return np.array([median, draws.std(axis=-1), low, high])


def simultaneous_limits(draws: Array) -> Array:
    """Limits for each row that hold together in 95% of the draws. Each keeps its central interval's skew."""
    median, _, low, high = summarise(draws)
    below, above = np.maximum([median - low, high - median], 1e-300)[..., None]
    gaps = draws - median[:, None]
    stretch = np.quantile(np.maximum(-gaps / below, gaps / above).max(axis=0), 0.95)
    return np.array([median - stretch * below[:, 0], median + stretch * above[:, 0]])


@dataclass(frozen=True)
class PosteriorFit(Fit):
    """Estimates are posterior means, and errors are posterior SDs."""

    draws: Draws

    @property
    def theta(self) -> Array:
        return self.draws.mean

    @property
    def converged(self) -> bool:
        return self.draws.converged

    @cached_property
    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.draws.theta.T))

    @cached_property
    def group_effects(self) -> GroupEffects:
        effects = self.draws.effects
        return GroupEffects([b.mean(axis=0) for b in effects], [b.std(axis=0) for b in effects])

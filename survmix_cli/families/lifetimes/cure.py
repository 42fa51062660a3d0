"""Mixture cure models: only a share π is susceptible, so S = 1 − π + π·Sᵤ.

The last predictor is logit π. The susceptible's own family reads the others.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.family import FAR, PINNED, Predictors, RoughData
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.families.mixture import log_mixture


class Cure(Lifetime):
    def __init__(self, susceptible: Lifetime) -> None:
        super().__init__(susceptible.predictors)
        self._susceptible, self.incidence = susceptible, len(self.predictors) - 1
        self.semiparametric, self.lengthens = susceptible.semiparametric, susceptible.lengthens
        self.efron, self.grouped = susceptible.efron, susceptible.grouped
        self.location_is = susceptible.location_is

    @property
    def susceptible(self) -> Lifetime:
        return self._susceptible

    def log_density_or_survival(self, z: Jet, shape: Jet, exact: Array) -> Jet:
        return self.susceptible.log_density_or_survival(z, shape, exact)

    def log_cdf(self, z: Jet, shape: Jet) -> Jet:
        return self.susceptible.log_cdf(z, shape)

    def inverse_survival(self, log_survival: Array, shape: Array) -> Array:
        return self.susceptible.inverse_survival(log_survival, shape)

    def parameters(self, eta: Sequence[Jet]) -> tuple[Jet, Jet, Jet]:
        return self.susceptible.parameters(eta)

    def log_likelihood(self, response: Array, eta: Sequence[Jet]) -> Jet:
        latency = self.susceptible.log_likelihood(response[:2], eta)
        total = log_mixture(eta[-1], latency, response[1] == np.inf)
        if len(response) == 2:
            return total
        by_entry = self.susceptible.log_survival_to_entry(response[2], self.parameters(eta))
        return total - log_mixture(eta[-1], by_entry, np.asarray(True))

    def log_survival(self, log_time: Array, eta: Sequence[Array]) -> Array:
        log_su = self.susceptible.log_survival(log_time, eta)
        dead = special.expit(eta[-1]) * -np.expm1(log_su)
        late = np.logaddexp(0, eta[-1] + log_su) - np.logaddexp(0, eta[-1])
        return np.select([eta[-1] > PINNED - 1, dead < 0.5], [log_su, np.log1p(-dead)], late)

    def log_time(self, log_survival: Array, eta: Sequence[Array]) -> Array:
        dead = -np.expm1(log_survival) / special.expit(eta[-1])
        reached = self.susceptible.log_time(np.log1p(-np.where(dead < 1, dead, 0.5)), eta)
        return np.where(dead < 1, reached, np.inf)

    def starts(self, spread: float | Array) -> Array:
        return self.susceptible.starts(spread)

    def start_predictors(self, data: RoughData, weights: Array | None = None) -> list[Predictors]:
        """Two kinds of start: as if all the censored were cured, and as if few were."""
        events = data.weights * (data.response[1] < np.inf)
        odds = (events.sum() + 1) / (data.weights.sum() - events.sum() + 1)
        timings = self.susceptible.start_predictors
        all_cured = [[*eta, np.log(odds)] for eta in timings(data, events + 1e-6)]
        return all_cured + [[*eta, np.log(2 * odds + 3)] for eta in timings(data)]

    def start_spread(self, data: RoughData) -> float:
        return self.susceptible.start_spread(data)

    def open_sides(self, response: Array) -> dict[int, Array]:
        incidence = np.where(response[1] < np.inf, 1, -1)
        return {self.incidence: incidence} | self.susceptible.open_sides(response)

    def far_sides(self, response: Array, eta: list[Array]) -> dict[int, Array]:
        """None may be cured; or all the susceptible may be dead by the first look."""
        sides = {self.incidence: 1 * (eta[-1] > FAR)}
        if not self.semiparametric:
            bound = np.where(response[0] == -np.inf, response[1], response[0])
            untimed = np.isinf(response[:2]).any(axis=0)
            sides[0] = -1 * (untimed & (self.susceptible.log_survival(bound, eta) < -FAR))
        return sides

    def can_be_certain(self, response: Array) -> Array:
        return response[1] == np.inf

"""What a fit says about new rows: survival and all that follows from it, with gradients in θ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.fit import Fit
from survmix_cli.prediction.new_rows import Estimate, Interval95, NewRows, Nodes, Rows

MOST_LOCATION_NODES = 801
PLATEAU = 0.005  # a curve that levels off this close to a share cannot be said to pass it
WIDEST = 256.0  # in log time, from the location


@dataclass(frozen=True)
class Population(Nodes):
    family: Lifetime

    def log_survival(self, log_times: Array) -> Array:
        if len(self._grid[1]) == 1:
            return self._mix(self.family.log_survival, log_times)
        # S and 1 − S each have digits that the other lacks.
        dead = self._mix(lambda t, eta: -np.expm1(self.family.log_survival(t, eta)), log_times)
        if (dead < 0.999).all():
            return np.log1p(-dead)
        alive = self._mix(lambda t, eta: np.exp(self.family.log_survival(t, eta)), log_times)
        return np.where(dead < 0.999, np.log1p(-dead), np.log(alive))

    def log_cumulative_hazard(self, log_times: Array) -> Array:
        return np.log(-self.log_survival(log_times))

    def log_hazard(self, log_times: Array) -> Array:
        def log_density(times: Array, eta: list[Array]) -> Array:
            return self.family.log_likelihood(np.array([times, times]), [Jet(e) for e in eta]).value

        if len(self._grid[1]) == 1:
            return self._mix(log_density, log_times) - self.log_survival(log_times)
        density = self._mix(lambda t, eta: np.exp(log_density(t, eta)), log_times)
        return np.log(density) - self.log_survival(log_times)

    def log_restricted_mean(self, log_times: Array) -> Array:
        """log ∫ S(t) dt up to each time, by Gauss–Legendre panels that crowd towards zero."""
        z, weights = leggauss(6)
        x = ((np.arange(32)[:, None] + (z + 1) / 2) / 32).ravel()
        points = (log_times[..., None] + 2 * np.log(x)).reshape(len(log_times), -1)
        survival = np.exp(self.log_survival(points)).reshape(*log_times.shape, -1)
        return log_times + np.log(survival @ (x * np.tile(weights, 32) / 32))

    def log_quantiles(self, probabilities: Array) -> Array:
        """The log time by which each share has had the event, found by bisection."""
        target = np.log1p(-probabilities)
        low = self.eta[0][:, None] - WIDEST + 0 * target
        high = low + 2 * WIDEST
        reached = self.log_survival(high) < target * (1 + PLATEAU)
        for _ in range(44):
            middle = (low + high) / 2
            early = self.log_survival(middle) > target
            low, high = np.where(early, middle, low), np.where(early, high, middle)
        return np.where(reached, high, np.inf)

    def susceptible_logit(self, at: Array) -> Array:
        """The logit of the share that is susceptible, in a cure model."""
        cured = self._mix(lambda _, eta: special.expit(-eta[-1]), at)
        return np.log(self._mix(lambda _, eta: special.expit(eta[-1]), at) / cured)


class Susceptible(Population):
    """Those who would have the event in the end. A group counts by its share of them."""

    def _mix(self, function: Callable[[Array, list[Array]], Array], log_times: Array) -> Array:
        if len(self._grid[1]) == 1:
            return super()._mix(function, log_times)
        weighted = super()._mix(lambda t, eta: function(t, eta) * special.expit(eta[-1]), log_times)
        return weighted / super()._mix(lambda _, eta: special.expit(eta[-1]), log_times[:, :1])


Quantity = Callable[[Population, Array], Array]


class SurvivalPredictor(NewRows[Population]):
    def __init__(self, fit: Fit, rows: Rows, marginal: bool, susceptible: bool = False) -> None:
        super().__init__(fit, rows, marginal)
        family, loadings = fit.model.family, self._loadings(self.theta)
        assert isinstance(family, Lifetime)
        self.susceptible, self.family = susceptible, family.susceptible
        kind, lifetime = (Susceptible, self.family) if susceptible else (Population, family)
        nodes = self._location_nodes(self.eta, loadings)
        self.population = kind(lifetime, self.eta, loadings, nodes, laws=self._laws(self.theta))

    def _location_nodes(self, eta: list[Array], loadings: Array) -> int:
        spreads = np.linalg.norm(loadings, axis=2)
        if not spreads[:, 0].any():
            return 1
        quartiles = self.family.log_time(np.log([[0.75], [0.25]]), eta)
        reshaping = np.isin(self.family.predictors, ("scale", "shape"))
        narrowest = (quartiles[1] - quartiles[0]) * np.exp(-1.5 * spreads @ reshaping)
        return int(np.clip(30 * np.nanmax(spreads[:, 0] / narrowest), 21, MOST_LOCATION_NODES))

    def log_cumulative_hazard(self, times: Array) -> Estimate:
        return self.estimate(Population.log_cumulative_hazard, np.log(times))

    def susceptible_logit(self) -> Estimate:
        return NewRows.estimate(self, Population.susceptible_logit, np.zeros(1))

    def log_hazard(self, times: Array) -> Estimate:
        return self.estimate(lambda population, at: population.log_hazard(at), np.log(times))

    def log_restricted_mean(self, horizon: Array) -> Estimate:
        return self.estimate(Population.log_restricted_mean, np.log(horizon))

    def log_quantiles(self, probabilities: Array, reach: Array) -> Interval95:
        """The log quantiles with their limits. One that is never reached is +∞."""
        if self.draws:
            drawn = self.over_draws(Population.log_quantiles, probabilities)
            return drawn.interval(self.fit.covariance, reach)
        here = self.population
        quantiles = here.log_quantiles(probabilities[None])
        high = np.minimum(quantiles, here.eta[0][:, None] + WIDEST)
        fall = np.exp(here.log_hazard(high) + high)  # −∂ log S/∂ log t
        gradient = self.estimate(Population.log_survival, high).gradient / fall[..., None]
        interval = Estimate(quantiles, gradient).interval(self.fit.covariance, reach)
        if isinstance(here.family, Cure):
            return self._beside_a_plateau(interval, probabilities, reach)
        return interval

    def _beside_a_plateau(
        self, interval: Interval95, probabilities: Array, reach: Array
    ) -> Interval95:
        """If the curve may level off short of a share, its quantile has no upper limit and no error.

        The lower limit is then where the curve's band first gets there.
        """
        target, middle = np.log(-np.log1p(-probabilities)), self.eta[0][:, None] + 0 * probabilities

        def band(log_times: Array) -> Interval95:
            estimate = self.estimate(Population.log_cumulative_hazard, log_times)
            return estimate.interval(self.fit.covariance, reach)

        plateau = band(middle + WIDEST)
        if not (doubtful := (plateau.low < target) & (plateau.high > target)).any():
            return interval
        low, high = middle - 20, np.minimum(interval.value, middle + 20)
        for _ in range(22):
            early = ~(band(middle := (low + high) / 2).high > target)
            low, high = np.where(early, middle, low), np.where(early, high, middle)
        pairs = zip((interval.value, np.nan, high, np.inf), interval, strict=True)
        return Interval95(*(np.where(doubtful, *pair) for pair in pairs))

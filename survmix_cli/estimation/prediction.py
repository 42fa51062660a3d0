"""What a fit says about new rows: survival and all that follows from it, with gradients in θ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from survmix_cli.arrays import Array, slices
from survmix_cli.estimation.basis import Basis
from survmix_cli.estimation.fit import Fit
from survmix_cli.estimation.quadrature import hermite_rule
from survmix_cli.families.cure import Cure
from survmix_cli.families.jet import Jet
from survmix_cli.families.lifetime import Lifetime

STEP = 1e-5
TILE = 60_000
MOST_LOCATION_NODES = 801
OTHER_NODES, NODES = 9, {"incidence": 41}


class Interval95(NamedTuple):
    """On the scale where the estimate is nearest to normal."""

    value: Array
    error: Array
    low: Array
    high: Array


class Estimate(NamedTuple):
    value: Array
    gradient: Array  # one more axis, for θ
    noise: Array | float = 0.0  # what one SD of a Cox baseline's own error adds, at fixed θ

    def interval(self, covariance: Array, reach: Array) -> Interval95:
        error = np.sqrt(np.vecdot(self.gradient @ covariance, self.gradient) + self.noise**2)
        return Interval95(self.value, error, self.value - reach * error, self.value + reach * error)


class Rows(NamedTuple):
    """New rows, in each predictor's own columns."""

    designs: list[Array]  # (rows, columns)
    offsets: list[Array]
    covariates: Array  # (rows, effects)
    baselines: Array  # each row's stratum

    def take(self, rows: Array) -> Rows:
        designs, offsets = ([part[rows] for part in own] for own in self[:2])
        return Rows(designs, offsets, self.covariates[rows], self.baselines[rows])

    def estimable(self, bases: Sequence[Basis]) -> Array:
        """Whether each row is determined, in the predictors that `bases` covers."""
        known = [basis.estimable(x) for basis, x in zip(bases, self.designs, strict=False)]
        return np.all(known, axis=0)


@dataclass(frozen=True)
class Population:
    """The lifetimes of some rows, as a mixture over nodes of their random effects."""

    family: Lifetime
    eta: list[Array]  # (rows,)
    loadings: Array  # (rows, predictors, u): what the random effects add to η
    location_nodes: int

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Standard normal nodes (predictors, nodes) and their weights.

        Survival can fall in a small part of the location's range, so that axis is finely spaced.
        """
        z = np.linspace(-6, 6, self.location_nodes) if self.location_nodes > 1 else np.zeros(1)
        rules = [(z, np.exp(-z * z / 2))]
        for k, name in enumerate(self.family.predictors[1:], start=1):
            z, log_weights = hermite_rule(
                NODES.get(name, OTHER_NODES) if self.loadings[:, k].any() else 1
            )
            rules.append((z, np.exp(log_weights - z * z / 2)))
        nodes, weights = (
            np.reshape(np.meshgrid(*part), (len(rules), -1)) for part in zip(*rules, strict=True)
        )
        return nodes, weights.prod(axis=0) / weights.prod(axis=0).sum()

    def _mix(self, function: Callable[[Array, list[Array]], Array], log_times: Array) -> Array:
        """The mean over the nodes, at (rows, times)."""
        nodes, weights = self._grid
        covariance = self.loadings @ self.loadings.mT + 1e-24 * np.eye(len(self.eta))
        covariance *= 1 + 1e-10 * np.eye(len(self.eta))
        # With the location last in the factorisation, its fine axis moves nothing else.
        root = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
        row, flat = np.indices(log_times.shape)[0].ravel(), log_times.ravel()
        mixed = np.empty(len(flat))
        for some in slices(len(flat), TILE // len(weights)):
            eta = [
                (e[row[some], None] + root[row[some], k] @ nodes).ravel()
                for k, e in enumerate(self.eta)
            ]
            values = function(flat[some].repeat(len(weights)), eta)
            mixed[some] = values.reshape(-1, len(weights)) @ weights
        return mixed.reshape(log_times.shape)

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

    def susceptible_logit(self, at: Array) -> Array:
        """Of a cure model."""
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


class Predictor:
    """`marginal` averages over the random effects; otherwise they are zero."""

    def __init__(self, fit: Fit, rows: Rows, marginal: bool, susceptible: bool = False) -> None:
        family = fit.model.family
        assert isinstance(family, Lifetime)
        self.fit, self.marginal, self.susceptible = fit, marginal, susceptible
        self.family = family.susceptible if isinstance(family, Cure) else family
        self.designs = [
            x @ b.to_natural for x, b in zip(rows.designs, fit.prepared.bases, strict=True)
        ]
        self.covariates = rows.covariates / fit.prepared.effect_units
        spans = zip(self.designs, fit.model.spans, rows.offsets, strict=True)
        eta = [x @ fit.theta[span] + offset for x, span, offset in spans]
        loadings = self._loadings(fit.theta)
        kind, law = (Susceptible, self.family) if susceptible else (Population, family)
        self.population = kind(law, eta, loadings, self._location_nodes(eta, loadings))

    def _loadings(self, theta: Array) -> Array:
        model = self.fit.model
        on = np.equal.outer(
            range(len(self.designs)), [effect.predictor for effect in model.effects]
        )
        return (self.covariates[:, None, :] * on * self.marginal) @ model.factor(theta)

    def _location_nodes(self, eta: list[Array], loadings: Array) -> int:
        spreads = np.linalg.norm(loadings, axis=2)
        if not spreads[:, 0].any():
            return 1
        quartiles = self.family.log_time(np.log([[0.75], [0.25]]), eta)
        reshaping = np.isin(self.family.predictors, ("scale", "shape"))
        narrowest = (quartiles[1] - quartiles[0]) * np.exp(-1.5 * spreads @ reshaping)
        return int(np.clip(30 * np.nanmax(spreads[:, 0] / narrowest), 21, MOST_LOCATION_NODES))

    def estimate(self, quantity: Quantity, log_times: Array) -> Estimate:
        """A row's quantity depends on θ only through its own η and L, so few differences are needed."""
        here, model, theta = self.population, self.fit.model, self.fit.theta
        log_times = np.broadcast_to(log_times, (len(self.covariates), log_times.shape[-1]))
        value = quantity(here, log_times)
        gradient = np.zeros((*value.shape, model.size))

        def slope(moved: Callable[[float], Population]) -> Array:
            return (quantity(moved(STEP), log_times) - quantity(moved(-STEP), log_times)) / (
                2 * STEP
            )

        def along_predictor(k: int) -> Callable[[float], Population]:
            return lambda h: replace(here, eta=[e + h * (j == k) for j, e in enumerate(here.eta)])

        def along_entry(j: int) -> Callable[[float], Population]:
            return lambda h: replace(
                here, loadings=self._loadings(theta + h * np.eye(model.size)[j])
            )

        for k, (design, span) in enumerate(zip(self.designs, model.spans, strict=True)):
            gradient[..., span] = slope(along_predictor(k))[..., None] * design[:, None]
        for j in range(model.coefficients, model.size if self.marginal else 0):
            if self.fit.covariance[j, j]:
                gradient[..., j] = slope(along_entry(j))
        return Estimate(value, gradient)

    def log_cumulative_hazard(self, times: Array) -> Estimate:
        return self.estimate(lambda own, at: own.log_cumulative_hazard(at), np.log(times))

    def susceptible_logit(self) -> Estimate:
        return Predictor.estimate(self, Population.susceptible_logit, np.zeros(1))

    def log_hazard(self, times: Array) -> Estimate:
        return self.estimate(lambda own, at: own.log_hazard(at), np.log(times))

    def log_restricted_mean(self, horizon: Array) -> Estimate:
        return self.estimate(Population.log_restricted_mean, np.log(horizon))

    def log_quantiles(self, probabilities: Array, reach: Array) -> Interval95:
        """Found by bisection. One that is never reached is +∞."""
        here, target = self.population, np.log1p(-probabilities)
        low = np.tile(here.eta[0][:, None] - 256.0, len(probabilities))
        high = low + 512
        reached = here.log_survival(high) < target
        for _ in range(44):
            middle = (low + high) / 2
            early = here.log_survival(middle) > target
            low, high = np.where(early, middle, low), np.where(early, high, middle)
        fall = np.exp(here.log_hazard(high) + high)  # −∂ log S/∂ log t
        gradient = self.estimate(Population.log_survival, high).gradient / fall[..., None]
        return Estimate(np.where(reached, high, np.inf), gradient).interval(
            self.fit.covariance, reach
        )

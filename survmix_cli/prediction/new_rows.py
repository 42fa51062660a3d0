"""Averages over the random effects of new rows, with their gradients in θ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.families.effects.flexible import Flexible
from survmix_cli.families.family import Family
from survmix_cli.fitting.fit import Fit
from survmix_cli.likelihoods.quadrature.rules import hermite_rule
from survmix_cli.numerics.basis import Basis
from survmix_cli.sampling.draws import PosteriorFit, summarise

STEP = 1e-5
REACH = 30  # SDs, for a distribution with a long tail
TILE = 60_000
FEW_DRAWS, MANY_DRAWS = 500, 4000
SPREAD_NODES, OTHER_NODES, LAW_NODES = 9, 41, 15


class Interval95(NamedTuple):
    """An estimate with its error and 95% limits, on the scale where it is nearest to normal."""

    value: Array
    error: Array
    low: Array
    high: Array


class Estimate(NamedTuple):
    value: Array
    gradient: Array  # one more axis, for θ
    noise: Array | float = 0.0  # what one SD of a Cox baseline's own error adds, at fixed θ
    draws: Array | None = None  # from a posterior, in place of the gradient

    @staticmethod
    def from_draws(draws: Array) -> Estimate:
        return Estimate(np.median(draws, axis=-1), draws[..., :0], draws=draws)

    def interval(self, covariance: Array, reach: Array) -> Interval95:
        if self.draws is not None:
            return Interval95(*summarise(self.draws))
        error = np.sqrt(np.vecdot(self.gradient @ covariance, self.gradient) + self.noise**2)
        return Interval95(self.value, error, self.value - reach * error, self.value + reach * error)


class Rows(NamedTuple):
    """New rows, as columns of each predictor's design."""

    designs: list[Array]  # (rows, columns)
    offsets: list[Array]
    covariates: Array  # (rows, effects)
    baselines: Array  # each row's stratum

    def take(self, rows: Array) -> Rows:
        designs, offsets = ([part[rows] for part in parts] for parts in self[:2])
        return Rows(designs, offsets, self.covariates[rows], self.baselines[rows])

    def estimable(self, bases: Sequence[Basis]) -> Array:
        """Whether each row is determined, in the predictors that `bases` covers."""
        known = [basis.estimable(x) for basis, x in zip(bases, self.designs, strict=False)]
        return np.all(known, axis=0)


class FittedDistribution(NamedTuple):
    """The distribution of an effect that is not normal. Such an effect is its predictor's only one."""

    kind: Flexible
    shape: Array
    sign: float

    def fine_rule(self, points: int) -> tuple[Array, Array]:
        """Evenly spaced nodes and their weights, at least as fine as so many points over twelve SDs."""
        z = np.linspace(-REACH, REACH, max(points, 301) * 5)
        weights = self.kind.density(z, self.shape)
        return self.sign * z[weights > 1e-12], weights[weights > 1e-12]

    def gauss_rule(self) -> tuple[Array, Array]:
        z, weights = self.kind.rule(self.shape, LAW_NODES)
        return self.sign * z, weights


@dataclass(frozen=True)
class Nodes:
    """Some rows, as a mixture over nodes of their random effects."""

    family: Family
    eta: list[Array]  # (rows,)
    loadings: Array  # (rows, predictors, u): what the random effects add to η
    location_nodes: int
    laws: dict[int, FittedDistribution] = field(default_factory=dict, kw_only=True)  # by predictor

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Standardised nodes (predictors, nodes) and their weights.

        Survival can fall in a small part of the location's range, so that axis is finely spaced.
        """
        z = np.linspace(-6, 6, self.location_nodes) if self.location_nodes > 1 else np.zeros(1)
        rules = [(z, np.exp(-z * z / 2))]
        for k, name in enumerate(self.family.predictors[1:], start=1):
            points = SPREAD_NODES if name in ("scale", "shape") else OTHER_NODES
            z, log_weights = hermite_rule(points if self.loadings[:, k].any() else 1)
            rules.append((z, np.exp(log_weights - z * z / 2)))
        for k, law in self.laws.items():
            rules[k] = law.gauss_rule() if k else law.fine_rule(self.location_nodes)
        axes = zip(*rules, strict=True)
        nodes, weights = (np.reshape(np.meshgrid(*part), (len(rules), -1)) for part in axes)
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
            rows = row[some]
            eta = [(e[rows, None] + root[rows, k] @ nodes).ravel() for k, e in enumerate(self.eta)]
            values = function(flat[some].repeat(len(weights)), eta)
            mixed[some] = values.reshape(-1, len(weights)) @ weights
        return mixed.reshape(log_times.shape)


class NewRows[Mixture: Nodes]:
    """Predictions for new rows. `marginal` averages over the random effects; otherwise they are zero."""

    population: Mixture

    def __init__(self, fit: Fit, rows: Rows, marginal: bool) -> None:
        self.fit, self.marginal = fit, marginal
        self.draws = fit.draws if isinstance(fit, PosteriorFit) else None
        bases = fit.prepared.bases
        self.designs = [x @ basis.to_natural for x, basis in zip(rows.designs, bases, strict=True)]
        self.covariates = rows.covariates / fit.prepared.effect_units
        self.offsets = rows.offsets
        self.theta = fit.theta.copy()  # with the variances that allow for the fixed terms
        if marginal:
            self.theta[fit.model.coefficients :] = fit.restricted.theta[fit.model.coefficients :]
        spans = zip(self.designs, fit.model.spans, rows.offsets, strict=True)
        self.eta = [x @ fit.theta[span] + offset for x, span, offset in spans]

    def _loadings(self, theta: Array) -> Array:
        model = self.fit.model
        on = np.equal.outer(range(len(self.designs)), [e.predictor for e in model.effects])
        covariates = self.covariates[:, None, :] * on * self.marginal
        return covariates @ model.factor(theta)[..., None, :, :]

    def _laws(self, theta: Array) -> dict[int, FittedDistribution]:
        model = self.fit.model
        return {
            model.effects[d].predictor: FittedDistribution(law, theta[span], np.sign(sigma))
            for d, law, span in model.laws
            if self.marginal and (sigma := theta[model.diagonal[d]])
        }

    def over_draws(self, quantity: Callable[[Mixture, Array], Array], points: Array) -> Estimate:
        """A quantity's posterior draws. Each row under each draw is a row of one larger population."""
        assert self.draws
        rows = len(self.covariates)
        theta = self.draws.thinned(FEW_DRAWS if self.marginal or rows > 50 else MANY_DRAWS)
        parts = zip(self.designs, self.fit.model.spans, self.offsets, strict=True)
        eta = [(theta[:, span] @ x.T + offset).ravel() for x, span, offset in parts]
        loadings = np.concatenate(self._loadings(theta))
        points = np.tile(np.broadcast_to(points, (rows, points.shape[-1])), (len(theta), 1))
        values = quantity(replace(self.population, eta=eta, loadings=loadings), points)
        return Estimate.from_draws(np.moveaxis(values.reshape(len(theta), rows, -1), 0, -1))

    def estimate(self, quantity: Callable[[Mixture, Array], Array], log_times: Array) -> Estimate:
        """A quantity and its gradient. It depends on θ only through each row's η and L, so few differences do."""
        if self.draws:
            return self.over_draws(quantity, log_times)
        here, model, theta = self.population, self.fit.model, self.theta
        log_times = np.broadcast_to(log_times, (len(self.covariates), log_times.shape[-1]))
        value = quantity(here, log_times)
        gradient = np.zeros((*value.shape, model.size))

        def slope(up: Mixture, down: Mixture) -> Array:
            return (quantity(up, log_times) - quantity(down, log_times)) / (2 * STEP)

        def along_predictor(k: int, h: float) -> Mixture:
            return replace(here, eta=[e + h * (j == k) for j, e in enumerate(here.eta)])

        def along_entry(j: int, h: float) -> Mixture:
            there = theta + h * np.eye(model.size)[j]
            return replace(here, loadings=self._loadings(there), laws=self._laws(there))

        for k, (design, span) in enumerate(zip(self.designs, model.spans, strict=True)):
            by_eta = slope(along_predictor(k, STEP), along_predictor(k, -STEP))
            gradient[..., span] = by_eta[..., None] * design[:, None]
        for j in range(model.coefficients, model.size if self.marginal else 0):
            if self.fit.covariance[j, j]:
                gradient[..., j] = slope(along_entry(j, STEP), along_entry(j, -STEP))
        return Estimate(value, gradient)

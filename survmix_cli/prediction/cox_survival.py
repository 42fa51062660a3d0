"""Predictions from a Cox fit: those of exponential lifetimes, read on the baseline's clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, members, slices, totals
from survmix_cli.families.effects.frailty import LEAST, Frailty
from survmix_cli.families.jet import Jet
from survmix_cli.fitting.fit import Fit
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.prediction.new_rows import STEP, Estimate, Interval95, Rows
from survmix_cli.prediction.survival import Population, Quantity, SurvivalPredictor
from survmix_cli.stats.sandwich import MarginalFit

TILE = 2_000_000
EXACT_STEPS = 300
BEFORE_ANY = -200.0  # the clock's reading, for a hazard ratio before the first death


@dataclass(frozen=True)
class FrailtyPopulation(Population):
    """A population averaged over a frailty whose Laplace transform is known."""

    frailty: Frailty

    def _arguments(self, readings: Array) -> tuple[Jet, Jet]:
        return Jet(np.exp(readings + self.eta[0][:, None])), Jet(self.loadings[:, 0] ** 2 + LEAST)

    def log_survival(self, log_times: Array) -> Array:
        return -self.frailty.psi(*self._arguments(log_times)).value

    def log_hazard(self, log_times: Array) -> Array:
        return self.eta[0][:, None] + self.frailty.log_kappa(*self._arguments(log_times)).value


class BaselineErrors:
    """The errors of sums of the baseline's steps: their slopes in θ, and their SDs apart from θ."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.baseline = fit, baseline_of(fit)
        self.risk, self.known = self.baseline.partial.risk, dict[int, Array]()

    def of_sums(self, weights: Array) -> Array:
        """For each column of weights, a row of the slopes and then the SD."""
        return np.c_[weights.T @ self.baseline.slopes, np.sqrt(self.baseline.variances(weights))]

    @cached_property
    def _independent(self) -> Array:
        """Without frailties or clusters, running sums give every step's at once."""
        partial = self.baseline.partial
        by_step = np.c_[self.baseline.slopes, self.risk.by_step(partial.jumps / partial.totals)]
        return np.cumsum(np.pad(by_step, ((1, 0), (0, 0))), axis=0)

    def of_cumulative(self, first: Array, last: Array) -> Array:
        """The slopes and SD of the sum of the steps from `first`, which opens a stratum, up to `last`."""
        if self.baseline.frailties:
            return self._of_correlated(first, last)
        sums = self._independent[last] - self._independent[first]
        return np.concatenate([sums[..., :-1], np.sqrt(sums[..., -1:])], axis=-1)

    def _of_correlated(self, first: Array, last: Array) -> Array:
        wanted, places = np.unique(np.where(last > first, last, 0), return_inverse=True)
        new = np.array([index for index in wanted.tolist() if index not in self.known], int)
        steps, step = self.risk.steps, np.arange(self.risk.size)[:, None]
        for some in slices(len(new), TILE // self.baseline.model.rows):
            included = (step < new[some]) & (step >= steps.opening(steps.strata[new[some] - 1]))
            self.known |= zip(new[some].tolist(), self.of_sums(included * 1.0), strict=True)
        rows = np.array([self.known[index] for index in wanted.tolist()])
        return rows[places.reshape(last.shape)]


class RobustBaselineErrors(BaselineErrors):
    """The baseline's errors in a marginal model, from each cluster's influence."""

    fit: MarginalFit

    def of_sums(self, weights: Array) -> Array:
        baseline, influence = self.baseline, self.fit.influence
        by_row = baseline.partial.integrals(baseline.sensitivities(weights[self.risk.step]))
        by_cluster = totals(by_row, baseline.model.labels["cluster"])
        if len(self.fit.spread) == len(influence):  # a jackknife's rows are the clusters too
            influence = self.fit.spread
        shared = np.linalg.lstsq(influence, by_cluster, rcond=1e-6)[0]  # what goes with θ
        rest = np.linalg.norm(by_cluster - influence @ shared, axis=0)
        return np.c_[weights.T @ baseline.slopes + shared.T, rest]

    def of_cumulative(self, first: Array, last: Array) -> Array:
        return self._of_correlated(first, last)


def baseline_of(fit: Fit) -> Baseline:
    assert isinstance(fit.time_scale, Baseline)
    return fit.time_scale


class StepPredictor(SurvivalPredictor):
    """Predictions from a step baseline. Beyond the end of follow-up it is unknown, and so are they."""

    def __init__(
        self, errors: BaselineErrors, rows: Rows, marginal: bool, susceptible: bool
    ) -> None:
        super().__init__(fit := errors.fit, rows, marginal, susceptible)
        self.rows, self.errors = rows, errors
        self.baseline, self.steps = self.errors.baseline, self.errors.risk.steps
        self.strata = rows.baselines[:, None]
        self.first = self.steps.opening(self.strata)
        self.end = self.baseline.end(self.strata)
        if marginal and isinstance(frailty := fit.model.fixed_law, Frailty):
            plain = self.population
            self.population = FrailtyPopulation(plain.family, plain.eta, plain.loadings, 1, frailty)

    def estimate(self, quantity: Quantity, log_times: Array) -> Estimate:
        estimate = self._after(quantity, self.steps.passed(log_times, self.strata))
        return self._within_follow_up(estimate, log_times)

    def _within_follow_up(self, estimate: Estimate, log_times: Array) -> Estimate:
        unknown = log_times > self.end + 1e-9
        return estimate._replace(value=np.where(unknown, np.nan, estimate.value))

    def _after(self, quantity: Quantity, last: Array, near: Array | None = None) -> Estimate:
        """A quantity after the step `last`. The baseline's relative error is taken from the step `near`, if given."""
        readings = self.baseline.reading(self.strata, last)
        near = last if near is None else near
        value, gradient, *_ = super().estimate(quantity, readings)
        above, below = (quantity(self.population, readings + h) for h in (STEP, -STEP))
        size = np.exp(self.baseline.between(self.first, near))
        slope = np.where((size > 0) & (readings < np.inf), (above - below) / (2 * STEP * size), 0)
        moves = slope[..., None] * self.errors.of_cumulative(self.first, near)
        return Estimate(value, gradient + moves[..., :-1], moves[..., -1])

    def log_hazard(self, times: Array) -> Estimate:
        """The log of the hazard as a multiple of the baseline's, which has no rate of its own."""
        return self.estimate(lambda p, at: p.log_hazard(np.maximum(at, BEFORE_ANY)), np.log(times))

    def log_quantiles(self, probabilities: Array, reach: Array) -> Interval95:
        """The first death time at which the curve, or an edge of its band, gets there."""
        target = np.tile(np.log(-np.log1p(-probabilities)), 3)
        reach = reach * np.repeat([0, 1, -1], len(probabilities))
        stop = self.steps.passed(np.array(np.inf), self.strata)
        low = self.first + 0 * target.astype(int)
        high = stop + np.ones(len(target), int)
        while (searching := high - low > 1).any():
            middle = np.where(searching, (low + high) // 2, low)
            near = self._near(middle, stop)
            estimate = self._after(Population.log_cumulative_hazard, middle, near)
            edge = estimate.interval(self.fit.covariance, reach).high
            reached = np.where(reach == 0, estimate.value, edge) >= target
            low = np.where(searching & ~reached, middle, low)
            high = np.where(searching & reached, middle, high)
        log_times = np.r_[self.steps.times, np.inf][np.where(high > stop, -1, high - 1)]
        value, earliest, latest = np.split(log_times, 3, axis=1)
        return Interval95(value, np.nan * value, earliest, latest)

    def _near(self, last: Array, stop: Array) -> Array:
        """A nearby step to take the error from. Far along a long curve it changes slowly, so steps 2% apart will do."""
        count = np.maximum(last - self.first, 1)
        rounded = np.exp(np.round(np.log(count) / 0.02) * 0.02).astype(int)
        return np.where(count > EXACT_STEPS, np.minimum(self.first + rounded, stop), last)

    def log_restricted_mean(self, horizon: Array) -> Estimate:
        size = len(self.strata), 1
        whole = Estimate(np.empty(size), np.empty((*size, self.fit.model.size)), np.empty(size))
        for rows in members(self.rows.baselines):
            for some in slices(len(rows), TILE // self.baseline.model.rows):
                chosen = self.rows.take(rows[some])
                part = StepPredictor(self.errors, chosen, self.marginal, self.susceptible)
                for known, new in zip(whole[:3], part._log_area(horizon[0]), strict=False):
                    np.asarray(known)[rows[some]] = new
        return self._within_follow_up(whole, np.log(horizon))

    def _log_area(self, horizon: float) -> Estimate:
        """The log of the area under the survival curves of rows that share a stratum."""
        first = self.first[0, 0]
        last = self.steps.passed(np.log([horizon]), self.strata[0])[0]
        times = np.minimum(np.exp(self.steps.times[first:last]), horizon)
        widths = np.diff(np.r_[0, times, horizon])
        readings = self.baseline.reading(self.strata, np.arange(first, last + 1))

        def log_area(population: Population, _: Array) -> Array:
            return np.log(np.exp(population.log_survival(readings)) @ widths)[:, None]

        value, gradient, *_ = super().estimate(log_area, np.zeros(1))
        population, later = self.population, readings[:, 1:]
        log_density = population.log_hazard(later) + population.log_survival(later)
        falls = np.exp(log_density - value) * widths[1:]
        falls[later == np.inf] = 0
        weights = np.zeros((len(self.steps.times), len(value)))
        weights[first:last] = -np.cumsum(falls.T[::-1], axis=0)[::-1]  # a step lowers all after it
        moves = self.errors.of_sums(weights)[:, None] * (1 if last > first else np.nan)
        return Estimate(value, gradient + moves[..., :-1], moves[..., -1])

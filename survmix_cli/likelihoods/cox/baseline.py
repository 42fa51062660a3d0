"""The estimated baseline hazard: the clock that it keeps, and how uncertain it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.steps import exit_times
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale


@dataclass(frozen=True)
class Baseline(TimeScale):
    model: Model  # the rows of `partial`
    partial: Partial  # with the predicted frailties in η
    drift: Array  # ∂η/∂θ for each row, its predicted frailty's response included
    frailties: Callable[[Array], Array] | None  # multiplies by their covariance in η, at fixed θ

    def latent(self, by_row: Array) -> Array:
        return self.frailties(by_row) if self.frailties else np.zeros_like(by_row)

    @cached_property
    def cumulative(self) -> Array:
        """Before each step, counted on through all the strata."""
        return np.r_[0, np.cumsum(self.partial.risk.by_step(self.partial.jumps))]

    @cached_property
    def ends(self) -> Array:
        """The last log time at which anyone was watched, by stratum."""
        strata = np.zeros(1, int) if self.model.baselines is None else self.model.baselines
        ends = np.full(strata.max() + 1, -np.inf)
        exits = exit_times(self.model.response)
        np.maximum.at(ends, np.broadcast_to(strata, self.model.rows), exits)
        return ends

    def end(self, strata: Array | None) -> Array:
        """A stratum whose rows were all set aside has no baseline."""
        known = np.r_[self.ends, -np.inf]
        known[:-1] += np.inf if self.curable else 0  # its curves are level for ever
        return known[:1] if strata is None else known[np.minimum(strata, len(self.ends))]

    def read(self, times: Array, strata: Array | None) -> Array:
        steps = self.partial.risk.steps
        return self.reading(strata, steps.passed(times, strata))

    def reading(self, strata: Array | None, last: Array) -> Array:
        """In a cure model the clock runs out at the last event."""
        steps = self.partial.risk.steps
        ended = (last == steps.passed(np.array(np.inf), strata)) & self.curable
        return np.where(ended, np.inf, self.between(steps.opening(strata), last))

    @property
    def curable(self) -> bool:
        return isinstance(self.model.family, Cure)

    def between(self, first: Array, last: Array) -> Array:
        return np.log(self.cumulative[last] - self.cumulative[first])

    def times(self, readings: Array, strata: Array | None) -> Array:
        """For simulation. Tied deaths recur at their time; a lone one is spread back to the last."""
        risk, steps = self.partial.risk, self.partial.risk.steps
        first = steps.opening(strata)
        wanted = self.cumulative[first] + np.exp(readings)
        step = np.maximum(np.searchsorted(self.cumulative, wanted) - 1, first)
        stop = steps.passed(np.array(np.inf), strata)
        never = (readings == np.inf) | (stop == first) if self.curable else step >= stop
        step = np.minimum(step, stop - 1)
        before = np.exp(steps.times[step - 1]) * (step > first)
        after = np.exp(steps.times[step])
        share = (wanted - self.cumulative[step]) / np.diff(self.cumulative)[step]
        spread = np.log(before + np.clip(share, 1e-9, 1) * (after - before))
        recurs = (risk.step_deaths[step] > 1) | self.model.family.grouped
        return np.select([never, recurs], [np.inf, steps.times[step]], spread)

    def response(self, response: Array, strata: Array | None) -> Array:
        """The hazard that each row bore from its entry on."""
        if self.model.family.grouped:
            return np.vstack([self.bounds(response, strata), np.full_like(response[2:], -np.inf)])
        risk, event = self.partial.risk, response[1] < np.inf
        first, last = risk.steps.spans(response, strata)
        spared = np.r_[0, risk.by_step(self.partial.jumps * risk.spared)]
        log_hazard = np.log(self.cumulative[last] - self.cumulative[first] - event * spared[last])
        lower = np.where(event, log_hazard, self._censored(log_hazard, last, strata))
        upper = np.where(event, log_hazard, np.inf)
        return np.array([lower, upper, -np.inf + 0 * last][: len(response)])

    def _censored(self, log_hazard: Array, last: Array, strata: Array | None) -> Array:
        return self.reading(strata, last) if self.curable else log_hazard

    def bounds(self, response: Array, strata: Array | None) -> Array:
        first, last = self.partial.risk.steps.spans(response, strata)
        event = response[1] < np.inf
        lower, upper = self.between(first, last - event), self.between(first, last)
        lower = np.where(event, lower, self._censored(lower, last, strata))
        return np.array([lower, np.where(event, upper, np.inf)])

    @cached_property
    def slopes(self) -> Array:
        """∂/∂θ of each step."""
        partial = self.partial
        return partial.risk.by_step(-partial.jumps[:, None] * partial.means(self.drift))

    def sensitivities(self, weights: Array) -> Array:
        """For sums of the jumps with these weights: how far one more death at each jump moves them."""
        partial = self.partial
        direct = weights / partial.totals[:, None]
        by_row = partial.rates[:, None] * partial.risk.exposure(direct * partial.jumps[:, None])
        return direct + partial.means(self.latent(by_row))

    def variances(self, weights: Array) -> Array:
        """Of sums of the steps with these weights, at fixed θ."""
        weights = weights[self.partial.risk.step]
        return self.partial.jumps @ (weights * self.sensitivities(weights))

"""Sums over those at risk, in time and memory proportional to the rows.

The baseline hazard has a step at each distinct time of death, and a step has one jump or several.
Under Efron's rule each of d tied deaths has a jump, and they bear only the share 1 − j/d of the
j-th. Under Breslow's they have one jump between them. With A the jumps-by-rows matrix of shares,
`sums` is A and `exposure` is A′.

A itself is never formed. Each jump needs just two totals: of all at risk at its step, and of that
step's tied deaths. The first kind for every step, then the second, are the "channels".
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array

DIGITS = 11  # of a log time, which may have been through exp and log again


class Steps:
    """The distinct log times of death in each stratum, numbered one stratum after another."""

    def __init__(self, times: Array, strata: Array | None) -> None:
        self.distinct = _distinct(times.round(DIGITS))
        self.width = len(self.distinct) + 1
        unstratified = np.arange(1, self.width)
        self.keys = unstratified if strata is None else _distinct(self._keys(times, strata))
        self.strata, ranks = np.divmod(self.keys, self.width)
        self.times = self.distinct[ranks - 1]

    def _keys(self, times: Array, strata: Array | int) -> Array:
        return strata * self.width + _count_up_to(self.distinct, times.round(DIGITS))

    def passed(self, times: Array, strata: Array | None) -> Array:
        """How many steps lie in earlier strata, or in its own at or before each time."""
        if strata is None:
            return self._keys(times, 0)
        return _count_up_to(self.keys, self._keys(times, strata))

    def opening(self, strata: Array | None) -> Array:
        """The first step of each of these strata."""
        return np.zeros(1, int) if strata is None else np.searchsorted(self.strata, strata)

    def spans(self, response: Array, strata: Array | None) -> tuple[Array, Array]:
        """Each row is at risk at the steps from `first` up to, but not including, `last`."""
        last = self.passed(exit_times(response), strata)
        first = self.passed(response[2], strata) if len(response) > 2 else self.opening(strata)
        return np.broadcast_to(first, last.shape), last


def exit_times(response: Array) -> Array:
    """An event found at an inspection counts from that inspection."""
    return np.where(response[1] < np.inf, response[1], response[0])


def in_tail(response: Array, strata: Array | None) -> Array:
    """The rows that are censored at or after the last event of their stratum."""
    event, times = response[1] < np.inf, exit_times(response).round(DIGITS)
    strata = np.zeros(len(times), int) if strata is None else strata
    last = np.full(strata.max() + 1, -np.inf)
    np.maximum.at(last, strata[event], times[event])
    return ~event & (times >= last[strata])


def _distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]]


def _count_up_to(ordered: Array, values: Array) -> Array:
    """Searching a long list in order is several times quicker, the sort included."""
    if len(ordered) < 2000:
        return np.searchsorted(ordered, values, "right")
    order, counts = np.argsort(values, axis=None), np.empty(values.size, np.intp)
    counts[order] = np.searchsorted(ordered, values.ravel()[order], "right")
    return counts.reshape(values.shape)


class RiskSets:
    def __init__(self, response: Array, weights: Array, strata: Array | None, efron: bool) -> None:
        event = response[1] < np.inf
        self.weights, self.deaths = weights, weights * event
        self.steps = Steps(response[1][event], None if strata is None else strata[event])
        self.first, self.last = self.steps.spans(response, strata)
        self.size = len(self.steps.times)
        self.step_deaths = np.bincount(self.last, self.deaths, self.size + 1)[1:]
        jumps = self.step_deaths.astype(int) if efron else np.ones(self.size, int)
        self.tied = np.flatnonzero(jumps > 1)
        # For each jump: its step, its number of deaths, and the share that tied deaths are spared.
        self.step = np.repeat(np.arange(self.size), jumps)
        self.counts = (self.step_deaths / jumps)[self.step]
        self.spared = np.arange(len(self.step)) - (np.cumsum(jumps) - jumps)[self.step]
        self.spared = self.spared / jumps[self.step]
        self.tied_channel = np.full(self.size + 1, -1)  # by a death's `last`
        self.tied_channel[self.tied + 1] = self.size + np.arange(len(self.tied))

    @cached_property
    def incidence(self) -> sparse.csc_array:
        """Channels by rows: going back in time, where each row joins the totals and leaves them."""
        seen = self.last > self.first
        tied = np.where(self.deaths > 0, self.tied_channel[self.last], -1)
        return self.matrix([self.last * seen - 1, self.first * seen - 1, tied], [1, -1, 1])

    @cached_property
    def shares(self) -> sparse.csc_array:
        """Channels by jumps."""
        return self.matrix([self.step, self.tied_channel[self.step + 1]], [1, -self.spared])

    def matrix(self, channels: list[Array], values: list[Array | int]) -> sparse.csc_array:
        """Each column has these values in these channels, except where the channel is −1."""
        places, entries = np.empty((len(channels[0]), len(channels)), np.int32), []
        for j, value in enumerate(values):
            places[:, j] = channels[j]
            entries.append(np.broadcast_to(value, len(places)))
        used, ends = places >= 0, np.zeros(len(places) + 1, np.int32)
        np.cumsum(sum(channel >= 0 for channel in channels), out=ends[1:])
        parts = np.column_stack(entries)[used].astype(float), places[used], ends
        return sparse.csc_array(parts, shape=(self.size + len(self.tied), len(places)))

    @cached_property
    def _transposes(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return self.incidence.T, self.shares.T

    def weighted(self, values: Array) -> sparse.csc_array:
        """`incidence`, with each row counting for its value."""
        plain = self.incidence
        entries = plain.data * np.repeat(values, np.diff(plain.indptr))
        return sparse.csc_array((entries, plain.indices, plain.indptr), shape=plain.shape)

    def backwards(self, changes: Array) -> Array:
        """Changes in the channels to their totals, in place."""
        at_risk = changes[: self.size][::-1]
        np.cumsum(at_risk, axis=0, out=at_risk)
        return changes

    def forwards(self, channels: Array) -> Array:
        """The transpose of `backwards`."""
        np.cumsum(channels[: self.size], axis=0, out=channels[: self.size])
        return channels

    def sums(self, values: Array) -> Array:
        """For each jump, the total of these values over the rows at risk."""
        return self._transposes[1] @ self.backwards(self.incidence @ values)

    def exposure(self, values: Array) -> Array:
        """For each row, the total of these values over the jumps that it bore."""
        return self._transposes[0] @ self.forwards(self.shares @ values)

    def by_step(self, values: Array) -> Array:
        return (self.shares @ values)[: self.size]

    def at_death(self, values: Array) -> Array:
        """For each row, its deaths times the mean of these values over the jumps of its step."""
        deaths = np.maximum(self.by_step(self.counts), 1e-300)
        means = (self.by_step((values.T * self.counts).T).T / deaths).T
        return (means[self.last - 1].T * self.deaths).T

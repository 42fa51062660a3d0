"""The distinct times of death, at which a baseline hazard has its steps."""

import numpy as np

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
    if len(ordered) < 2000 or (np.diff(values.ravel()) >= 0).all():
        return np.searchsorted(ordered, values, "right")
    order, counts = np.argsort(values, axis=None), np.empty(values.size, np.intp)
    counts[order] = np.searchsorted(ordered, values.ravel()[order], "right")
    return counts.reshape(values.shape)

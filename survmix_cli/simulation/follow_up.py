"""How a study watched its individuals, so that simulated lifetimes can be watched the same way."""

import numpy as np

from survmix_cli.arrays import Array

SCHEDULES = 32
CERTAIN = 40.0  # a cumulative hazard that no draw exceeds


class FollowUpScheme:
    """The censoring and inspections, learnt from the recorded bounds. A stratum shares its end of follow-up."""

    def __init__(
        self,
        lower: Array,
        upper: Array,
        entry: Array,
        strata: Array,
        checked_every: float | None,
        censor_at: float | None,
    ) -> None:
        self.lower, self.upper, self.entry, self.every = lower, upper, entry, checked_every
        self.event, self.exact = upper < np.inf, lower == upper
        self.last_seen = np.where(self.event, upper, lower)
        self.bracketed = self.event & ~self.exact & (lower > entry)
        self.end = censor_at or np.inf
        self.within = _Censoring(self.last_seen, self.event, entry, strata)
        self.overall = _Censoring(self.last_seen, self.event, entry, np.zeros_like(strata))

    def observe(self, times: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The bounds that would have been recorded for these (simulations, rows) lifetimes."""
        if self.every:
            upper = self.last_seen + self.every * np.ceil((times - self.last_seen) / self.every)
            digits = 9 - int(np.floor(np.log10(self.every)))
            lower, upper = (upper - self.every).round(digits), upper.round(digits)
        elif not (self.exact | self.bracketed).any():  # each was inspected once
            event, visit = times <= self.last_seen, self.last_seen
            return np.where(event, self.entry, visit), np.where(event, visit, np.inf)
        elif self.exact[self.event].all():
            lower = upper = times
        else:
            lower, upper = self._inspect(times, rng)
        stop = self._stop(len(times), rng)
        event = times <= stop
        lower = np.where(event, np.maximum(lower, self.entry), stop)
        return lower, np.where(event, np.minimum(upper, stop), np.inf)

    def _stop(self, count: int, rng: np.random.Generator) -> Array:
        """When each row's follow-up stops. A censored row stops when it did. One with an event is followed for
        as long as rows like it that got that far (the conditional bootstrap of Davison and Hinkley).
        """
        stops = self.last_seen[~self.event]
        if not len(stops) or stops.min() == self.last_seen.max():
            return np.array(stops.min(initial=self.end))
        rows = np.broadcast_to(np.flatnonzero(self.event), (count, int(self.event.sum())))
        drawn = self.within.draw(rows, rng)
        outlasted = np.isinf(drawn)  # beyond all that the stratum shows: borrow from the others
        drawn[outlasted] = self.overall.draw(self.within.last_row[rows[outlasted]], rng)
        stop = np.tile(self.last_seen, (count, 1))
        stop[:, self.event] = np.minimum(drawn, self.end)
        return stop

    def _inspect(self, times: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        lower, upper = np.empty_like(times), np.empty_like(times)
        choice = rng.integers(SCHEDULES, size=times.shape)
        for index in range(SCHEDULES):
            visits, rows = self._schedule(rng), choice == index
            after = np.minimum(np.searchsorted(visits, times[rows]), len(visits) - 1)
            width = visits[-1] - visits[-2]
            beyond = width * np.maximum(np.ceil((times[rows] - visits[-1]) / width), 0)
            lower[rows] = visits[after - 1] + beyond
            upper[rows] = visits[after] + beyond
        if not self.bracketed.any():  # watched without a break, but only from a first visit on
            watched = (lower > 0) | (self.exact & (upper > self.upper))
        else:
            share = self.exact.sum() / (self.exact | self.bracketed).sum()
            watched = np.where(self.event, self.exact, rng.random(times.shape) < share)
        return np.where(watched, times, lower), np.where(watched, times, upper)

    def _schedule(self, rng: np.random.Generator) -> Array:
        """Visits that tile time with recorded intervals: the common schedule, if there was one."""
        rows = rng.permutation(np.flatnonzero(self.event & ~self.exact))[:2000]
        rows = rows[np.argsort(self.lower[rows], kind="stable")]
        opens, closes, visits = self.lower[rows], self.upper[rows], [0.0]
        while (place := np.searchsorted(opens, visits[-1])) < len(rows):
            visits += [opens[place], closes[place]]
        return np.unique(visits)


class _Censoring:
    """The Kaplan–Meier estimate, in each stratum, of the time at which follow-up stops."""

    def __init__(self, last_seen: Array, event: Array, entry: Array, strata: Array) -> None:
        order = np.lexsort((~event, last_seen, strata))  # at a tie, events come first
        self.times, self.place = np.r_[last_seen[order], np.inf], np.argsort(order)
        self.stratum_end = np.cumsum(np.bincount(strata))[strata]
        self.last_row = order[self.stratum_end - 1]
        ranks = np.unique([last_seen, entry], return_inverse=True)[1].reshape(2, -1)
        exits, entries = ranks + strata * ranks.size
        at_risk = np.searchsorted(np.sort(entries), exits) - self.place
        hazard = np.where(at_risk > 1, -np.log1p(-1 / np.maximum(at_risk, 2)), CERTAIN)
        self.cumulative = np.cumsum(np.where(event, 0, hazard)[order])

    def draw(self, rows: Array, rng: np.random.Generator) -> Array:
        """A stopping time beyond each row's own, or ∞ if the estimate runs out."""
        reach = self.cumulative[self.place[rows]] + rng.standard_exponential(rows.shape)
        place = np.searchsorted(self.cumulative, reach)
        return np.where(place < self.stratum_end[rows], self.times[place], np.inf)

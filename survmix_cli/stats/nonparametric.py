"""The survival curve that assumes no distribution: Turnbull's, which includes Kaplan and Meier's."""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.stats.profile import Z_95

MOST_CYCLES = 1000
MOST_FOLDS = 60  # with more groups, several are left out at a time
MOST_SHARED_STEPS = 2000  # for standard errors, which invert a matrix of steps by steps


class StepCurve:
    """A survival curve that falls somewhere between each `start` and `stop`, which agree for exact times."""

    def __init__(
        self, lower: Array, upper: Array, entry: Array, weights: Array, groups: Array | None = None
    ) -> None:
        """With `groups`, the errors and the band allow for their differences."""
        self.groups = groups
        event = upper < np.inf
        opens = np.where(lower == upper, np.nextafter(lower, 0), lower)
        self.start, self.stop = _innermost(opens, np.r_[upper[event], entry[entry > 0]])
        self.weights, self.event = weights, event
        # How many steps lie behind each row at its entry, its lower bound and its upper bound.
        self.entered, self.first, self.last = map(self.passed, (entry, opens, upper))
        self.shared = event & (self.last - self.first > 1)  # events that span several steps
        self.deaths, self.at_risk, self.levels = self._solve()

    @property
    def survival(self) -> Array:
        """Survival just after each step."""
        return self.levels[1:]

    def passed(self, times: Array) -> Array:
        return np.searchsorted(self.stop, times, "right")

    def _total(self, places: Array, rows: Array) -> Array:
        return np.bincount(places[rows], self.weights[rows], len(self.stop) + 1)

    def risk_sets(self, rows: Array) -> tuple[Array, Array]:
        """Among these rows, the deaths and the number at risk at each step. Shared events are left out."""
        deaths = self._total(self.first, rows & self.event & ~self.shared)[:-1]
        leaving = self._total(self.first, rows & ~self.event) - self._total(self.entered, rows)
        return deaths, np.cumsum((deaths + leaving[1:])[::-1])[::-1]

    @cached_property
    def _spans(self) -> tuple[Array, Array, Array]:
        size = len(self.stop) + 1
        keys, kind = np.unique((self.first * size + self.last)[self.shared], return_inverse=True)
        return *np.divmod(keys, size), np.bincount(kind, self.weights[self.shared], len(keys))

    def _solve(self) -> tuple[Array, Array, Array]:
        """Share each event over the steps that it may have fallen in, take the product limit, repeat."""
        placed, others = self.risk_sets(np.ones(len(self.event), bool))
        (first, last, counts), size = self._spans, len(self.stop) + 1

        def expected(hazard: Array) -> tuple[Array, Array]:
            levels = _levels(hazard)
            shares = counts / np.maximum(levels[first] - levels[last], 1e-300)
            spread = np.bincount(first, shares, size) - np.bincount(last, shares, size)
            shared = levels[:-1] * hazard * np.maximum(np.cumsum(spread)[:-1], 0)
            return placed + shared, others + np.cumsum(shared[::-1])[::-1]

        def improved(hazard: Array) -> Array:
            deaths, at_risk = expected(hazard)
            return np.clip(deaths / np.maximum(at_risk, 1e-12), 0, 1)

        hazard = improved(1 / np.arange(size, 1, -1))
        if len(counts):
            hazard = _fixed_point(improved, hazard)
        return *expected(hazard), _levels(hazard)

    @cached_property
    def errors(self) -> Array:
        """The standard errors of `levels`: at least those among individuals, since few groups may happen to agree."""
        return np.maximum(self._between_individuals, self._between_groups[0])

    @cached_property
    def _between_groups(self) -> tuple[Array | float, float]:
        """The jackknife's errors, leaving out a group at a time, and the t that goes with them."""
        if self.groups is None or len(distinct := np.unique(self.groups)) < 2:
            return 0.0, 0.0
        folds = np.searchsorted(distinct, self.groups) % MOST_FOLDS
        count, total, squares = folds.max() + 1, np.zeros(1), np.zeros(1)
        for fold in range(count):
            rest = copy(self)
            rest.__dict__.pop("_spans", None)
            rest.weights = self.weights * (folds != fold)
            change = rest._solve()[2] - self.levels
            total, squares = total + change, squares + change**2
        variance = np.maximum(squares - total**2 / count, 0) * (count - 1) / count
        return np.sqrt(variance), special.stdtrit(count - 1, 0.975)

    @cached_property
    def _between_individuals(self) -> Array:
        """The standard errors of `levels` from the observed information: Greenwood's, without shared events."""
        if not self.shared.any():
            deaths, at_risk = self.deaths, self.at_risk
            terms = np.where(deaths > 0, deaths / (at_risk * (at_risk - deaths)), 0)
            return self.levels * np.sqrt(np.r_[0, np.cumsum(terms)])
        level = np.r_[0, np.cumsum(self.deaths > 1e-3)]  # steps without mass join their neighbours
        if (size := level[-1] + 1) > MOST_SHARED_STEPS:
            return np.full(len(level), np.nan)
        information, event = np.zeros((size, size)), self.event
        before = self.levels[self.first]
        after = np.where(event, self.levels[self.last], 0)
        i, j, k = level[self.first], level[self.last], level[self.entered]
        curvature = self.weights / (before - after) ** 2
        np.add.at(information, (i, i), curvature)
        for row, column, sign in ((j, j, 1), (i, j, -1), (j, i, -1)):
            np.add.at(information, (row[event], column[event]), sign * curvature[event])
        np.add.at(information, (k, k), -self.weights / self.levels[self.entered] ** 2)
        free = np.unique(level[(level > 0) & (self.levels > 1e-6)])
        variances = np.zeros(size)
        if np.isfinite(among_free := information[np.ix_(free, free)]).all():
            variances[free] = np.diag(np.linalg.pinv(among_free, hermitian=True))
        known = (self.levels > 1e-6) & (variances[level] > 0) | (level == 0)
        return np.where(known, variances[level] ** 0.5, np.nan)

    @cached_property
    def band(self) -> Array:
        """Pointwise 95% limits of `levels`, symmetric in log(−log S)."""
        jackknife, t = self._between_groups
        reach = np.maximum(Z_95 * self._between_individuals, t * jackknife)
        spread = reach / (self.levels * np.abs(np.log(self.levels)))
        limits = self.levels ** np.exp([spread, -spread])
        return np.where(self._between_individuals == 0, np.nan, limits)

    def time_to(self, levels: Array, survival: float, earliest: bool = False) -> float:
        """When a curve with these levels has fallen to `survival`; midway if it rests just there.

        If it falls somewhere in an interval, that is the interval's end, or its start if `earliest`.
        """
        reached, below = (np.flatnonzero(levels[1:] < survival + slack) for slack in (1e-9, -1e-9))
        if not len(reached):
            return np.nan
        exact = np.nextafter(self.start[reached[0]], np.inf) == self.stop[reached[0]]
        if earliest and not exact:
            return float(self.start[reached[0]])
        left = below[0] if len(below) and exact else reached[0]
        return (self.stop[reached[0]] + self.stop[left]) / 2


def _levels(hazard: Array) -> Array:
    return np.r_[1, np.cumprod(1 - hazard)]


def _fixed_point(improved: Callable[[Array], Array], hazard: Array) -> Array:
    """The fixed point of `improved`. Iteration is slow, so every two steps are extrapolated in logs (SQUAREM)."""
    longest = 4.0
    for _ in range(MOST_CYCLES):
        once = improved(hazard)
        twice = improved(once)
        a, b, c = np.log(np.maximum([hazard, once, twice], 1e-30))
        slope, curvature = b - a, c - 2 * b + a
        length = np.sqrt((hazard @ slope**2) / max(hazard @ curvature**2, 1e-300)).clip(1, longest)
        longest *= 2 if length == longest < 1000 else 1
        log_move = np.clip(a + 2 * length * slope + length**2 * curvature - c, -2, 2)
        extrapolated = np.exp(c + log_move)
        before, hazard = hazard, improved(np.minimum(extrapolated, (1 + twice) / 2))
        if np.abs(_levels(hazard) - _levels(before)).max() < 1e-7:
            break
    return hazard


def _innermost(opens: Array, closes: Array) -> tuple[Array, Array]:
    """The intervals that run from an opening bound to the very next closing one."""
    opens, closes = np.unique(opens), np.unique(closes)
    before = np.searchsorted(opens, closes, "left")
    inner = np.diff(before, prepend=0) > 0
    return opens[before[inner] - 1], closes[inner]

"""Sums over those at risk, in time and memory proportional to the rows.

The baseline hazard has a step at each distinct time of death, and a step has one jump or several.
Under Efron's rule each of d tied deaths has a jump, and they are spared the share j/d of the
j-th. Under Breslow's they have one jump between them. With A the jumps-by-rows matrix of shares,
`sums` is A and `exposure` is A′.

A itself is never formed. Going back in time, each row joins a running total, and leaves it again
at its entry. Each jump needs just that total, and the one of its step's deaths.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.likelihoods.cox.steps import Steps
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.calls import clear
from survmix_cli.numerics.compiler.kernel import kernel, view
from survmix_cli.numerics.compiler.struct import Index, Struct, Vector
from survmix_cli.numerics.threads import in_threads

MANY_ROWS = 100_000  # for which a few columns are worth a thread
NONE = np.zeros(0), np.zeros(0, np.int64)  # for rates of 1, and for a row of x for each row


class RiskSets(Struct):
    size: int  # the number of steps
    weights: Vector
    died: Vector
    deaths: Vector
    forgone: Vector  # how much of a jump's spared share each row is spared: 1 for a death
    first: Index  # a row is at risk from this step, up to `last`
    last: Index
    step: Index  # of each jump
    tied: bool  # some jump is spared
    counts: Vector  # the deaths of each jump
    spared: Vector

    def __init__(self, response: Array, weights: Array, strata: Array | None, efron: bool) -> None:
        event = response[1] < np.inf
        self.weights, self.deaths, self.forgone = weights, weights * event, event
        self.died = self.forgone
        self.steps = Steps(response[1][event], None if strata is None else strata[event])
        self.first, self.last = self.steps.spans(response, strata)
        self.size = size = len(self.steps.times)
        self.step_deaths = np.bincount(self.last, self.deaths, size + 1)[1:]
        jumps = self.step_deaths.astype(int) if efron else np.ones(size, int)
        self.step, self.tied = np.repeat(np.arange(size), jumps), bool(jumps.max(initial=0) > 1)
        self.counts, self.spared = self.step_deaths, np.zeros(size)
        if self.tied:
            self.counts = (self.step_deaths / jumps)[self.step]
            earlier = np.arange(len(self.step)) - (np.cumsum(jumps) - jumps)[self.step]
            self.spared = earlier / jumps[self.step]

    @staticmethod
    def of(model: Model) -> RiskSets:
        return RiskSets(model.response, model.weights, model.baselines, model.family.efron)

    @cached_property
    def changes(self) -> Changes:
        return Changes(self)

    def sums(self, values: Array, rates: Array = NONE[0], codes: Array = NONE[1]) -> Array:
        """For each jump, the total of these values over the rows at risk.

        The values are multiplied by any `rates`. With `codes`, they are given by those and not by row.
        """
        x = _by_column(values)
        out = np.empty((len(x), len(self.step)))
        self._by_columns(set_sums, out, rates, codes, x)
        return out.T.reshape(len(self.step), *values.shape[1:])

    def exposure(
        self, values: Array, rates: Array = NONE[0], codes: Array = NONE[1], count: int = 0
    ) -> Array:
        """For each row, the total of these values over the jumps that it bore; or for so many `codes`."""
        x = _by_column(values)
        out = np.zeros((len(x), count or len(self.weights)))
        self._by_columns(add_exposure, out, rates, codes, x)
        return out.T.reshape(out.shape[1], *values.shape[1:])

    def _by_columns(
        self, sweep: Callable[..., None], out: Array, rates: Array, codes: Array, x: Array
    ) -> None:
        def take(columns: slice) -> None:
            by_step = np.empty((2, self.size + 1))
            for total, column in zip(out[columns], x[columns], strict=True):
                sweep(total, self, rates, codes, column, by_step)

        if len(self.weights) < MANY_ROWS:
            return take(slice(None))
        in_threads(take, list(slices(len(x), 3)), MANY_ROWS)
        return None

    def by_step(self, values: Array) -> Array:
        return np.add.reduceat(values, np.searchsorted(self.step, np.arange(self.size)))

    def at_death(self, values: Array) -> Array:
        """For each row, its deaths times the mean of these values over the jumps of its step."""
        deaths = np.maximum(self.by_step(self.counts), 1e-300)
        means = (self.by_step((values.T * self.counts).T).T / deaths).T
        return (means[self.last - 1].T * self.deaths).T


def _by_column(values: Array) -> Array:
    return np.ascontiguousarray(np.atleast_2d(values.T), float)


@kernel
def set_sums(
    out: Array, risk: RiskSets, rates: Array, codes: Array, x: Array, by_step: Array
) -> None:
    """Of one column. `by_step` is working space, where step s is at s + 1."""
    total, dying, tied = by_step[0], by_step[1], risk.tied
    clear(by_step if tied else by_step[:1])
    for row in range(len(risk.last)):
        first, last = np.uintp(risk.first[row]), np.uintp(risk.last[row])
        value = x[np.uintp(codes[row] if len(codes) else row)] * (rates[row] if len(rates) else 1.0)
        value = value if last > first else 0.0
        total[last] += value
        if first:
            total[first] -= value
        if tied:
            dying[last] += risk.forgone[row] * value
    running = 0.0
    for place in range(risk.size, 0, -1):
        running = total[np.uintp(place)] = running + total[np.uintp(place)]
    for jump in range(len(out)):
        step = np.uintp(risk.step[jump] + 1)
        out[jump] = total[step] - risk.spared[jump] * dying[step] if tied else total[step]


@kernel
def add_exposure(
    out: Array, risk: RiskSets, rates: Array, codes: Array, x: Array, by_step: Array
) -> None:
    """The transpose of `set_sums`."""
    total, spared, tied = by_step[0], by_step[1], risk.tied
    clear(by_step[1:] if tied else by_step[:0])
    running = total[0] = 0.0
    for jump in range(len(x)):
        step = np.uintp(risk.step[jump] + 1)
        running = total[step] = running + x[jump]
        if tied:
            spared[step] += risk.spared[jump] * x[jump]
    for row in range(len(risk.last)):
        first, last = np.uintp(risk.first[row]), np.uintp(risk.last[row])
        borne = total[last] - total[first] - (risk.forgone[row] * spared[last] if tied else 0.0)
        borne = borne * (rates[row] if len(rates) else 1.0) if last > first else 0.0
        out[np.uintp(codes[row] if len(codes) else row)] += borne


class Changes(Struct):
    """The rows that join and leave the risk set at each step, going back in time."""

    ends: Index  # step s has those from ends[s] up to ends[s + 1]
    rows: Index  # one that leaves is ~row

    def __init__(self, risk: RiskSets) -> None:
        seen = np.flatnonzero(risk.last > risk.first)
        late = seen[risk.first[seen] > 0]
        steps = np.append(risk.last[seen], risk.first[late])
        self.rows = np.append(seen, ~late)[np.argsort(steps, kind="stable")]
        self.ends = np.cumsum(np.bincount(steps, minlength=risk.size + 1))


@view
def changes_at(changes: Changes, step: int) -> Array:
    return changes.rows[changes.ends[step] : changes.ends[step + 1]]

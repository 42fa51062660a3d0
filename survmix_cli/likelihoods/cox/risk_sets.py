"""Sums over those at risk, in time and memory proportional to the rows.

The baseline hazard has a step at each distinct time of death, and a step has one jump or several.
Under Efron's rule each of d tied deaths has a jump, and they are spared the share j/d of the
j-th. Under Breslow's they have one jump between them. With A the jumps-by-rows matrix of shares,
`sums` is A and `exposure` is A′.

A itself is never formed. Going back in time, each row joins a running total, and leaves it again
at its entry. Each jump needs just that total, and the one of its step's deaths.
"""

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.likelihoods.cox.steps import Steps
from survmix_cli.model.model import Model
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.compiler.struct import Index, Struct, Vector

NONE = np.zeros(0), np.zeros(0, np.int64)  # for rates of 1, and for a row of x for each row


class RiskSets(Struct):
    size: int  # the number of steps
    weights: Vector
    died: Vector
    deaths: Vector
    forgone: Vector  # how much of a jump's spared share each row is spared: 1 for a death
    ends: Index  # step s has the changes from ends[s] up to ends[s + 1]
    changes: Index  # the row that joins there; or ~row, if it leaves
    jump_ends: Index  # likewise its jumps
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
        self.jump_ends, self.step = (
            np.append(0, np.cumsum(jumps)),
            np.repeat(np.arange(size), jumps),
        )
        self.counts = (self.step_deaths / jumps)[self.step]
        self.spared = (np.arange(len(self.step)) - self.jump_ends[self.step]) / jumps[self.step]
        self.ends, self.changes = np.zeros(size + 2, int), np.empty(2 * len(weights), int)
        _list_changes(self, np.ascontiguousarray(self.first), self.last)

    @staticmethod
    def of(model: Model) -> RiskSets:
        return RiskSets(model.response, model.weights, model.baselines, model.family.efron)

    def sums(self, values: Array, rates: Array = NONE[0], codes: Array = NONE[1]) -> Array:
        """For each jump, the total of these values over the rows at risk.

        The values are multiplied by any `rates`. With `codes`, they are given by those and not by row.
        """
        x = _by_column(values)
        out = np.empty((len(x), len(self.step)))
        set_sums(out, self, rates, codes, x, np.zeros((2, len(x))), 0, self.size)
        return out.T.reshape(-1, *values.shape[1:]) if len(x) else out.T

    def exposure(
        self, values: Array, rates: Array = NONE[0], codes: Array = NONE[1], count: int = 0
    ) -> Array:
        """For each row, the total of these values over the jumps that it bore; or for so many `codes`."""
        x = _by_column(values)
        out = np.zeros((len(x), count or len(self.weights)))
        add_exposure(out, self, rates, codes, x, np.zeros((2, len(x))))
        return out.T.reshape(out.shape[1], *values.shape[1:])

    def squares_of_sums(self, values: Array, rates: Array, weights: Array) -> Array:
        """S′·diag(weights)·S for S = sums(values, rates), a cache's worth of steps at a time."""
        x, ends = _by_column(values), self.jump_ends
        total, running = np.zeros((len(x), len(x))), np.zeros((2, len(x)))
        for steps in reversed(list(slices(self.size, 2048))):
            out = np.empty((len(x), ends[steps.stop] - ends[steps.start]))
            set_sums(out, self, rates, NONE[1], x, running, steps.start, steps.stop)
            total += (out * weights[ends[steps.start] : ends[steps.stop]]) @ out.T
        return total

    def by_step(self, values: Array) -> Array:
        return np.add.reduceat(values, self.jump_ends[:-1])

    def at_death(self, values: Array) -> Array:
        """For each row, its deaths times the mean of these values over the jumps of its step."""
        deaths = np.maximum(self.by_step(self.counts), 1e-300)
        means = (self.by_step((values.T * self.counts).T).T / deaths).T
        return (means[self.last - 1].T * self.deaths).T


def _by_column(values: Array) -> Array:
    return np.ascontiguousarray(np.atleast_2d(values.T), float)


@kernel
def _list_changes(risk: RiskSets, first: Array, last: Array) -> None:
    """A row is at risk from step `first` up to `last`. This is a counting sort."""
    ends = risk.ends
    for row in range(len(last)):
        if last[row] > first[row]:
            ends[last[row] + 1] += 1
            ends[first[row] + 1] += first[row] > 0
    for step in range(2, len(ends)):
        ends[step] += ends[step - 1]
    for row in range(len(last)):
        if last[row] > first[row]:
            risk.changes[ends[last[row]]] = row
            ends[last[row]] += 1
        if last[row] > first[row] > 0:
            risk.changes[ends[first[row]]] = ~row
            ends[first[row]] += 1


@kernel
def set_sums(
    out: Array,
    risk: RiskSets,
    rates: Array,
    codes: Array,
    x: Array,
    running: Array,
    low: int,
    high: int,
) -> None:
    """For the jumps of these steps. Arrays are (columns, …), and `running` has the later steps' total."""
    total, dying = running[0], running[1]
    for step in range(high - 1, low - 1, -1):
        for k in range(len(x)):
            dying[k] = 0
        for change in risk.changes[risk.ends[step] : risk.ends[step + 1]]:
            row = np.uintp(change if change >= 0 else ~change)
            rate = (rates[row] if len(rates) else 1.0) * (1 if change >= 0 else -1)
            place, forgone = (
                np.uintp(codes[row]) if len(codes) else row,
                risk.forgone[row] * (change >= 0),
            )
            for k in range(len(x)):
                total[k] += rate * x[k, place]
                dying[k] += forgone * rate * x[k, place]
        for jump in range(risk.jump_ends[step], risk.jump_ends[step + 1]):
            for k in range(len(x)):
                out[k, np.uintp(jump - risk.jump_ends[low])] = (
                    total[k] - risk.spared[jump] * dying[k]
                )


@kernel
def add_exposure(
    out: Array, risk: RiskSets, rates: Array, codes: Array, x: Array, running: Array
) -> None:
    """The transpose of `set_sums`."""
    total, spared = running[0], running[1]
    for step in range(risk.size):
        for k in range(len(x)):
            spared[k] = 0
        for jump in range(risk.jump_ends[step], risk.jump_ends[step + 1]):
            for k in range(len(x)):
                total[k] += x[k, np.uintp(jump)]
                spared[k] += risk.spared[jump] * x[k, np.uintp(jump)]
        for change in risk.changes[risk.ends[step] : risk.ends[step + 1]]:
            row = np.uintp(change if change >= 0 else ~change)
            rate = (rates[row] if len(rates) else 1.0) * (1 if change >= 0 else -1)
            place, forgone = (
                np.uintp(codes[row]) if len(codes) else row,
                risk.forgone[row] * (change >= 0),
            )
            for k in range(len(x)):
                out[k, place] += rate * (total[k] - forgone * spared[k])

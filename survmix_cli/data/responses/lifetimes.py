"""Bounds on each lifetime, to which every form of survival response is reduced."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column, Factor
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.times import Clock
from survmix_cli.data.responses.values import Values
from survmix_cli.errors import InputError
from survmix_cli.spec.load import Loaded


@dataclass(frozen=True)
class Lifetimes:
    """Each event fell in (lower, upper], or at `lower` if the two are equal."""

    lower: Array
    upper: Array
    entry: Array | None = None

    def __getitem__(self, rows: Array | slice) -> Lifetimes:
        entry = None if self.entry is None else self.entry[rows]
        return Lifetimes(self.lower[rows], self.upper[rows], entry)

    @property
    def event(self) -> Array:
        return self.upper < np.inf

    @property
    def exact(self) -> Array:
        return self.lower == self.upper

    @property
    def has_intervals(self) -> bool:
        return bool((self.event & ~self.exact).any())

    @property
    def last_seen(self) -> Array:
        return np.where(self.event, self.upper, self.lower)

    @property
    def entered(self) -> Array:
        return np.zeros(len(self.lower)) if self.entry is None else self.entry

    @property
    def informative(self) -> Array:
        """Mark the rows that carry information: one censored as soon as it was first seen does not."""
        return self.event | (self.lower > (0 if self.entry is None else self.entry))

    @property
    def at_inspections(self) -> Lifetimes:
        """The same lifetimes, with each event placed at the time when it was found."""
        return replace(self, lower=self.last_seen)

    def checked_every(self, step: float) -> Lifetimes:
        """Widen each exact event to the interval since the inspection before."""
        lower = np.where(self.exact, np.maximum(self.upper - step, self.entered), self.lower)
        entry = None if self.entry is None else on_grid(self.entry, step)
        return Lifetimes(on_grid(lower, step), on_grid(self.upper, step), entry)

    def fields(self) -> list[Array]:
        return [self.lower, self.upper, *([] if self.entry is None else [self.entry])]


class Observations(NamedTuple):
    rows: Array  # each observation's row in the sheet; a unit of a count sheet gives several
    outcome: Lifetimes | Values
    weights: Array
    units: Factor | None = None


class ResponseReader(ABC):
    def __init__(self, loaded: Loaded, columns: Mapping[str, Column]) -> None:
        self.response, self.source, self.columns = loaded.spec.response, loaded.source, columns
        self.loaded = loaded
        self.sheet = next(iter(columns.values())).sheet
        self.clock = Clock(self.response, columns, self.complain)
        self.censored_as: str | None = None
        self.only_rises = False  # whether counts said to be new look like running totals
        self.facts: list[tuple[str, int]] = []
        self.cautions: list[tuple[str, str]] = []

    def complain(self, key: str, message: str) -> InputError:
        return self.source.error(("response", key), message)

    @abstractmethod
    def missing(self, used: Array, needed: dict[str, Array]) -> dict[str, Array]:
        """Return the rows to drop, by column. `needed` has the empty cells of the model's other columns."""

    @abstractmethod
    def read(self, used: Array) -> Observations: ...

    def ended(self, times: Lifetimes, used: Array, rows: Array | None = None) -> Lifetimes:
        """Censor the times at `censor_at`, if the spec gives one."""
        if (end := self.response.censor_at) is None:
            return times
        late = times.upper > end
        self.sheet.refuse(
            used & late & times.event & (times.lower < end),
            lambda i: (
                f"an event fell between {show(times.lower[i])} and {show(times.upper[i])}, so "
                f"whether it came before `censor_at: {show(end)}` is unknown. Set `censor_at` to a "
                f"time at which every row was inspected."
            ),
            rows,
        )
        lower, upper = np.minimum(times.lower, end), np.where(late, np.inf, times.upper)
        return replace(times, lower=lower, upper=upper)


def on_grid(times: Array, step: float) -> Array:
    """Round far below the step, so that 0.3 − 0.1 is the same inspection as 0.2."""
    return times.round(min(9 - int(np.floor(np.log10(step))), 100))

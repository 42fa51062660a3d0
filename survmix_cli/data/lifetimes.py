"""Every form of survival response, as bounds on each lifetime."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column
from survmix_cli.data.numbers import show
from survmix_cli.errors import quoted
from survmix_cli.spec.schema import Response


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
    def informative(self) -> Array:
        """A row censored as soon as it was first seen says nothing."""
        return self.event | (self.lower > (0 if self.entry is None else self.entry))

    def fields(self) -> list[Array]:
        return [self.lower, self.upper, *([] if self.entry is None else [self.entry])]


class LifetimeReader:
    def __init__(self, response: Response, columns: Mapping[str, Column]) -> None:
        self.response, self.columns = response, columns
        self.flag = response.event or response.censored
        self.sheet = next(iter(columns.values())).sheet

    def missing(self) -> dict[str, Array]:
        """By column, the rows whose response is unknown. Some empty cells have a meaning."""
        response, columns = self.response, self.columns
        names = response.time, response.entry, self.flag and self.flag.column
        missing = {name: columns[name].missing for name in names if name}
        if response.lower and response.upper:
            missing[response.lower] = (
                columns[response.lower].missing & columns[response.upper].missing
            )
        elif response.censor_at and response.time:
            missing[response.time] = missing[response.time] & self._events(np.zeros(1, bool))
        return missing

    def read(self, used: Array) -> Lifetimes:
        """One for every row of the sheet; those not used hold rubbish."""
        times = self._from_time(used) if self.response.time else self._from_bounds(used)
        if self.response.entry:
            times = self._with_entry(times, self._times(self.response.entry, used), used)
        if self.response.censor_at:
            times = self._ended_at(times, self.response.censor_at, used)
        return times

    def _events(self, used: Array) -> Array:
        if self.flag is None:
            return np.ones(self.sheet.size, bool)
        column, key = self.columns[self.flag.column], "event" if self.response.event else "censored"
        marked = column.among(self.flag.values) if self.flag.values else column.flag(used, key)
        return marked if self.response.event else ~marked

    def _times(self, name: str, used: Array, infinite: bool = False) -> Array:
        times = self.columns[name].numbers(used, infinite=infinite)
        self.sheet.refuse(
            used & (times < 0),
            lambda row: (
                f"the time in column {quoted(name)} is {show(times[row])}, and a time cannot be "
                f"negative. Correct it, or empty the cell if it stands for a missing value."
            ),
        )
        return times

    def _refuse_events_at_zero(self, name: str, faulty: Array) -> None:
        self.sheet.refuse(
            faulty,
            lambda _: (
                f"column {quoted(name)} has an event at time 0, before any time had passed. If it "
                f"happened before the first inspection, give that inspection's time and set "
                f"`checked_every` in `response`. If it was dead at the start, remove the row."
            ),
        )

    def _from_time(self, used: Array) -> Lifetimes:
        name, every, end = (
            str(self.response.time),
            self.response.checked_every,
            self.response.censor_at,
        )
        time, event = self._times(name, used, infinite=bool(end)), self._events(used)
        self._refuse_events_at_zero(name, used & event & (time == 0))
        if end:
            event, time = event & (time <= end), np.fmin(time, end)
        lower = (
            np.where(event, on_grid(np.maximum(time - every, 0), every), time) if every else time
        )
        return Lifetimes(lower, np.where(event, time, np.inf))

    def _from_bounds(self, used: Array) -> Lifetimes:
        low, high = str(self.response.lower), str(self.response.upper)
        lower = np.nan_to_num(self._times(low, used), nan=0)
        upper = np.nan_to_num(self._times(high, used, infinite=True), nan=np.inf, posinf=np.inf)
        self.sheet.refuse(
            used & (lower > upper),
            lambda row: (
                f"{quoted(low)} is {show(lower[row])}, after {quoted(high)} at {show(upper[row])}. "
                f"Correct one; leave {quoted(high)} empty if the event was never seen."
            ),
        )
        self._refuse_events_at_zero(high, used & (upper == 0))
        return Lifetimes(lower, upper)

    def _with_entry(self, times: Lifetimes, entry: Array, used: Array) -> Lifetimes:
        last = np.where(times.event, times.upper, times.lower)
        end = self.response.censor_at or np.inf
        self.sheet.refuse(
            used & np.where(times.event, entry >= last, (entry > last) & (last < end)),
            lambda row: (
                f"the entry time in {quoted(self.response.entry)} is {show(entry[row])}, not before "
                f"this row's own time, {show(last[row])}. Correct it, or remove the row."
            ),
        )
        return Lifetimes(np.maximum(times.lower, entry), times.upper, entry)

    def _ended_at(self, times: Lifetimes, end: float, used: Array) -> Lifetimes:
        late = times.upper > end
        self.sheet.refuse(
            used & late & times.event & (times.lower < end),
            lambda row: (
                f"this event fell between {show(times.lower[row])} and {show(times.upper[row])}, so "
                f"whether it came before `censor_at: {show(end)}` is unknown. Set `censor_at` to a "
                f"time at which every row was inspected."
            ),
        )
        lower, upper = np.minimum(times.lower, end), np.where(late, np.inf, times.upper)
        return replace(times, lower=lower, upper=upper)


def on_grid(times: Array, step: float) -> Array:
    """Rounded far below the step, so that 0.3 − 0.1 is the same inspection as 0.2."""
    return times.round(9 - int(np.floor(np.log10(step))))

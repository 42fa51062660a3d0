"""Turning counts at inspections into weighted intervals. Both layouts come here in the long form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.files.sheet import Sheet
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.lifetimes import Lifetimes


@dataclass(frozen=True)
class Inspections:
    """Counts, sorted by unit and then time. Units are numbered from 0, and each has at least one count."""

    sheet: Sheet
    rows: Array
    unit: Array
    time: Array
    count: Array  # NaN for an inspection that was missed
    lost: Array
    name: Callable[[int], str]  # the unit and the cell, for messages

    def refuse(self, faulty: Array, message: Callable[[int], str]) -> None:
        self.sheet.refuse(faulty, lambda i: f"{self.name(i)}: {message(i)}", self.rows)

    @property
    def lost_so_far(self) -> Array:
        return _running_totals(self.lost, self.unit)


def _running_totals(values: Array, unit: Array) -> Array:
    """Sum cumulatively within each unit. The rows must be sorted by unit."""
    total = np.cumsum(values)
    return total - (total - values)[np.searchsorted(unit, unit)]


def running_counts(kind: str, count: Array, unit: Array) -> Array:
    """Turn `new` counts into running totals. `cumulative` and `alive` ones are that already."""
    return _running_totals(np.nan_to_num(count), unit) if kind == "new" else count


def unit_maxima(values: Array, unit: Array) -> Array:
    """Find each unit's largest value, ignoring NaN."""
    largest = np.zeros(unit.max() + 1)
    np.fmax.at(largest, unit, values)
    return largest


def intervals(
    looks: Inspections, kind: str, at_start: Array | None, survivors: Array | None
) -> tuple[Array, Lifetimes, Array]:
    """The unit, bounds and number of each set of alike individuals."""
    made, place = ~np.isnan(looks.count), np.arange(len(looks.unit))
    first = np.searchsorted(looks.unit, looks.unit)
    before = np.maximum.accumulate(np.r_[-1, np.where(made, place, -1)[:-1]])  # the last one made
    has_before, lost = before >= first, looks.lost_so_far
    if kind == "alive" and at_start is None:
        at_start = _alive_at_time_zero(looks)
    start = np.zeros(len(place)) if at_start is None else at_start[looks.unit]
    running = running_counts(kind, looks.count, looks.unit)
    dead = start - running - lost if kind == "alive" else running
    earlier = np.where(has_before, dead[before], 0)
    new = np.where(made, dead - earlier, 0)
    looks.refuse(new < 0, lambda i: _backwards(kind, looks.count[i], new[i]))
    looks.refuse((new > 0) & (looks.time == 0), lambda i: _at_time_zero(new[i]))
    gone = _running_totals(new, looks.unit) + lost
    ends = np.flatnonzero(np.diff(looks.unit, append=-1))
    if survivors is None:
        looks.refuse(gone > start, lambda i: _too_many(kind, gone[i], start[i]))
        survivors = (start - gone)[ends]
    last_look = looks.time[np.where(made[ends], ends, before[ends])]
    lower = np.r_[np.where(has_before, looks.time[before], 0), looks.time, last_look]
    upper = np.r_[looks.time, np.full(len(place) + len(ends), np.inf)]
    units = np.r_[looks.unit, looks.unit, looks.unit[ends]]
    weights = np.r_[new, looks.lost, survivors]
    kept = np.flatnonzero(weights > 0)
    kept = kept[np.argsort(units[kept], kind="stable")]
    return units[kept], Lifetimes(lower[kept], upper[kept]), weights[kept]


def _alive_at_time_zero(looks: Inspections) -> Array:
    opening = np.diff(looks.unit, prepend=-1) > 0
    looks.refuse(
        opening & ((looks.time > 0) | np.isnan(looks.count)),
        lambda _: "there is no count at time 0 to start from. Add `at_start` to `response`.",
    )
    return (looks.count + looks.lost)[opening]


def _backwards(kind: str, count: float, change: float) -> str:
    if kind == "alive":
        return (
            f"{show(count)} are alive, but only {show(count + change)} were left. Correct the count "
            f"or `at_start`; if the numbers are deaths, write `counts: new` or `counts: cumulative`."
        )
    return (
        f"the cumulative count falls from {show(count - change)} to {show(count)}. Correct it; if "
        f"each number is only what was new at that inspection, write `counts: new`."
    )


def _at_time_zero(events: float) -> str:
    return (
        f"this makes {show(events)} events at time 0, before any time had passed. Correct the count "
        f"or its time, or leave those individuals out of it and of `at_start`."
    )


def _too_many(kind: str, gone: float, start: float) -> str:
    mend = "Correct the counts or `at_start`"
    if kind == "new":
        mend += "; if the numbers are running totals, write `counts: cumulative`"
    return f"by now {show(gone)} have had the event or been lost, of {show(start)} at the start. {mend}."

"""Readings of a file's response, the likeliest first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from survmix_cli.analyses.cautions import inspection_step
from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.clock import Clock, moment
from survmix_cli.data.names import fold
from survmix_cli.data.numbers import show
from survmix_cli.errors import InputError
from survmix_cli.spec.response import Response
from survmix_cli.starter.clues import WORDS, Clue, combinations

BARE = "response"  # stands for the whole section, when that is one column's name
HOURS = {"h": 1, "d": 24}
NUMBERED = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(\D*)")


@dataclass
class Reading:
    """A `response` section: each key's value, and what the guess means."""

    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)
    taken: list[Clue] = field(default_factory=list)
    weights: Clue | None = None
    distribution: str = "weibull"

    def take(self, key: str, clue: Clue, meaning: str, value: Any = None) -> "Reading":
        self.keys[key] = clue.name if value is None else value, meaning
        self.taken.append(clue)
        return self

    def free(self, clues: list[Clue], kind: str | None = None) -> list[Clue]:
        return [
            c for c in clues if not any(c is t for t in self.taken) and (not kind or c.named(kind))
        ]


def readings(clues: list[Clue]) -> Iterator[Reading]:
    yield from _wide(clues)
    yield from _bounds(clues)
    if not any(c.is_date or (c.is_time and c.named("time")) for c in clues):
        yield from _values(clues)
    for reading in _clocks(clues):
        yield from _long(clues, reading) or [_individuals(clues, reading)]


def _values(clues: list[Clue]) -> Iterator[Reading]:
    """A trial in which nothing was timed."""
    design = "cage", "block", "sample", "treatment", "ignored"
    numbers = [c for c in clues if c.is_number and not any(map(c.named, design))]
    counts = [clue for clue in numbers if clue.is_count]
    for total in sorted(counts, key=lambda clue: (not clue.named("trials"), clue.known.mean())):
        for part in sorted(counts, key=lambda clue: not clue.named("successes")):
            within = (
                part is not total
                and len(part.labels) > 1
                and not (part.values > total.values).any()
            )
            if within and (total.named("trials") or part.named("successes")):
                reading = Reading(distribution="binomial").take(
                    "successes", part, "how many responded"
                )
                yield reading.take("trials", total, "out of how many")
                return
    if any(c.is_flag and (c.named("event") or c.named("censored")) for c in clues):
        return  # a time under an unusual name
    for clue in [clue for clue in numbers if not clue.is_flag][-1:]:
        counted = clue.is_count and not clue.named("measure")
        reading = Reading(distribution="negative-binomial" if counted else "normal")
        yield reading.take(
            BARE, clue, "the last column of numbers; if they are times, use `weibull`"
        )


def _kind_of_counts(changes: Array, alive_by_name: bool) -> tuple[str, str]:
    changes = changes[~np.isnan(changes)]
    if (changes > 0).any() and (changes < 0).mean() < 0.02:
        return "cumulative", "running totals, since they rise; or `new`, or `alive`"
    if alive_by_name or ((changes < 0).any() and (changes > 0).mean() < 0.02):
        return "alive", "those still alive, since they fall; or `new`, or `cumulative`"
    return "new", "new events at each inspection; or `cumulative`, or `alive`"


def _numbers_at_start(
    reading: Reading, clues: list[Clue], least: float, from_time_zero: bool
) -> None:
    counts = [clue for clue in reading.free(clues) if clue.is_count]
    alive = reading.keys["counts"][0] == "alive"
    if start := reading.free(counts, "at_start"):
        reading.take("at_start", start[0], "how many each unit began with")
    elif not alive and (left := reading.free(counts, "alive")):
        reading.take("survivors", left[0], "how many never had the event")
    elif not (alive and from_time_zero):
        meaning = "the file does not say how many each unit began with; this is the least it can be"
        reading.keys["at_start"] = str(max(int(least), 1)), meaning


def _series(clues: list[Clue]) -> list[dict[float, Clue]]:
    """Sets of count columns whose names give times, the largest first."""
    counts = [clue for clue in clues if clue.is_count or not clue.labels]
    numbered = [(found, clue) for clue in counts if (found := NUMBERED.fullmatch(fold(clue.name)))]
    mixed = {found[3].strip() for found, _ in numbered} >= HOURS.keys()
    series: dict[tuple[str, str], dict[float, Clue]] = {}
    for found, clue in numbered:
        hours = HOURS.get(found[3].strip()) if mixed else None
        time = float(found[2].replace(",", ".")) * (hours or 1)
        series.setdefault((found[1], "h" if hours else found[3]), {})[time] = clue
    dated = {m / 86400: clue for clue in counts if (m := moment(clue.name, None))}
    if len(days := sorted(dated)) > 1:  # the start is unknown: take it to be one gap earlier
        series["", "date"] = {day + days[1] - 2 * days[0]: clue for day, clue in dated.items()}
    return sorted((dict(sorted(own.items())) for own in series.values()), key=len, reverse=True)


def _wide(clues: list[Clue]) -> Iterator[Reading]:
    series = _series(clues)
    losses = [own for own in series if next(iter(own.values())).named("lost")]
    columns = next((own for own in series if not any(own is lost for lost in losses)), {})
    if len(columns) < 3 or all(clue.is_flag for clue in columns.values()):
        return
    counts, reading = np.array([clue.values for clue in columns.values()]), Reading()
    reading.taken += columns.values()
    times = {clue.name: show(time) for time, clue in columns.items()}
    reading.keys["inspections"] = times, "each column of counts, and its time"
    if lost := {
        clue.name: show(time) for own in losses for time, clue in own.items() if time in columns
    }:
        reading.keys["lost"] = lost, "censored at those inspections"
        reading.taken += [clue for own in losses for clue in own.values()]
    named_alive = reading.taken[0].named("alive")
    kind, _ = reading.keys["counts"] = _kind_of_counts(np.diff(counts, axis=0), named_alive)
    least = np.nansum(counts, axis=0).max() if kind == "new" else np.nanmax(counts)
    _numbers_at_start(reading, clues, least, 0 in columns)
    yield reading


def _bounds(clues: list[Clue]) -> Iterator[Reading]:
    times = [clue for clue in clues if clue.is_number and not clue.is_flag]
    for lower in Reading().free(times, "lower"):
        reading = Reading().take("lower", lower, "last seen without the event")
        for upper in reading.free(times, "upper"):
            if not (lower.values > upper.values).any():
                yield _weighted(
                    clues, reading.take("upper", upper, "first seen with it; empty if never")
                )
                return


def _clocks(clues: list[Clue]) -> Iterator[Reading]:
    """Readings that so far have only their time."""
    dates = sorted(
        (clue for clue in clues if clue.is_date), key=lambda clue: not clue.named("start")
    )
    other_roles = "entry", "cage", "block", "ignored", "at_start"
    times = [
        c
        for c in clues
        if c.is_time and not c.is_date and (c.named("time") or not any(map(c.named, other_roles)))
    ]
    times = [clue for clue in times if not clue.named("entry")]
    named = sorted(
        (clue for clue in times if clue.named("time")),
        key=lambda clue: (fold(clue.name) not in ("time", "day", "days"), -len(clue.labels)),
    )
    named.sort(key=lambda clue: len(clue.labels) < 4)
    yield from (
        Reading().take("time", c, "when the event happened, or watching stopped") for c in named[:3]
    )
    if len(dates) > 1:
        reading = Reading().take("start", dates[0], "when the clock started")
        yield reading.take(
            "end", max(dates[1:], key=lambda c: len(c.labels)), "times are days from the start"
        )
    elif dates and not named:
        reading = Reading(
            keys={
                "start": (
                    dates[0].column.text(dates[0].filled[0]),
                    "the first date; when did the clock start?",
                )
            }
        )
        yield reading.take("time", dates[0], "times are days from the start")
    elif not named and times:
        unnamed = max(times, key=lambda clue: len(clue.labels))
        yield Reading().take(
            "time", unnamed, "no column is named like a time; this one varies most"
        )


def _long(clues: list[Clue], reading: Reading) -> list[Reading]:
    time, free = reading.taken[-1], reading.free(clues)
    counts = [
        c
        for c in reading.free(clues, "count")
        if c.is_count and not c.is_flag and len(c.labels) > 2
    ]
    if not counts or any(
        c.is_flag and (c.named("event") or c.named("censored")) and not c.named("lost")
        for c in free
    ):
        return []
    count = min(counts, key=lambda clue: (clue.named("at_start"), clue.named("alive")))
    roles = "count", "at_start", "lost", "ignored"
    labels = [c for c in free if len(c.labels) <= len(c.rows) / 2 and not any(map(c.named, roles))]
    labels.sort(key=lambda clue: (not clue.named("cage"), not clue.named("block"), clue.is_number))
    unit: list[Clue] = []
    for clue in labels:
        if combinations([time, *unit, clue]) > combinations([time, *unit]):
            unit.append(clue)
    if not unit or combinations([time, *unit]) < len(time.rows):
        return []
    reading.take("count", count, "what was counted at each inspection")
    units = cross_codes([clue.codes for clue in unit], len(time.rows))[0]
    order = np.lexsort((np.nan_to_num(time.values), units))  # dates stay in the file's order
    changes = np.diff(count.values[order])[np.diff(units[order]) == 0]
    kind, _ = reading.keys["counts"] = _kind_of_counts(changes, count.named("alive"))
    reading.keys["unit"] = (
        [clue.name for clue in unit],
        "the columns that tell one cage from another",
    )
    events = np.nan_to_num(count.values)
    lost = [c for c in reading.free(clues, "lost") if c.is_count]
    totals = np.zeros(units.max() + 1)
    (np.add if kind == "new" else np.maximum).at(totals, units, events)
    if lost:
        reading.take("lost", lost[0], "censored at that inspection")
        totals += np.bincount(units, np.nan_to_num(lost[0].values))
    for alive in [c for c in reading.free(clues, "alive") if c.is_count and kind != "alive"][:1]:
        # Counted at every inspection, so no column of `survivors`.
        left = np.full(len(totals), np.inf)
        np.fmin.at(left, units, alive.values)
        totals += np.nan_to_num(left, posinf=0)
        reading.taken.append(alive)
    _numbers_at_start(reading, clues, totals.max(), bool((time.values == 0).any()))
    return [reading]


def _individuals(clues: list[Clue], reading: Reading) -> Reading:
    time = reading.taken[-1]
    for clue in reading.free(clues):
        if flag := _flag(clue):
            reading.take(flag[0], clue, flag[2], flag[1])
            break
    else:
        for clue in [c for c in reading.free(clues) if c.is_flag and not c.named("treatment")][-1:]:
            reading.take(
                "event", clue, "no column is named like an event flag; this one has 1 and 0"
            )
    for clue in [c for c in reading.free(clues, "entry") if c.is_number][:1]:
        reading.take("entry", clue, "when each came under observation")
    _weighted(clues, reading)
    if len(time.filled) < 0.95 * len(time.rows) and (latest := _latest(reading, time)):
        meaning = "when follow-up ended, for rows without a time; this is the latest time"
        reading.keys["censor_at"] = show(latest), meaning
    if len(time.known) and "start" not in reading.keys:
        counts = (
            np.nan_to_num(reading.weights.values) if reading.weights else np.ones(len(time.rows))
        )
        inner = (time.values > 0) & (time.values < time.known.max()) & _events(reading)
        if (step := inspection_step(time.values[inner], counts[inner])) and np.isfinite(step):
            reading.keys["checked_every"] = (
                show(step),
                "times are heavily tied, as if found at inspections",
            )
    return reading


def _latest(reading: Reading, time: Clue) -> float:
    if "end" not in reading.keys:
        return time.known.max(initial=0)
    start, end = reading.taken[:2]
    both = np.zeros(start.column.sheet.size, bool)
    both[np.intersect1d(start.filled, end.filled)] = True
    columns = {clue.name: clue.column for clue in (start, end)}
    try:
        clock = Clock(Response(start=start.name, end=end.name), columns, lambda *_: InputError())
        return clock.times(end.name, both)[both].max(initial=0)
    except (InputError, ValueError):
        return 0  # the draft's own run will say what is wrong with the dates


def _events(reading: Reading) -> Array | bool:
    """Which rows are events, if a flag of 1 and 0 says so."""
    for key, value in (("event", 1), ("censored", 0)):
        for clue in reading.taken:
            if reading.keys.get(key, ("",))[0] == clue.name and clue.is_number:
                return clue.values == value
    return True


def _flag(clue: Clue) -> tuple[str, Any, str] | None:
    if clue.is_flag and clue.named("censored"):
        return (
            "censored",
            None,
            "1 means that the event was NOT seen; if it means it was, write `event`",
        )
    if clue.is_flag and clue.named("event"):
        return "event", None, "1 means that the event was seen"
    if clue.named("event") and 1 < len(clue.labels) < 6:
        dead = [label for label in clue.labels if re.match(WORDS["dead"], fold(label))]
        events = dead or (
            ["2"] if clue.labels == ["1", "2"] else [v for v in clue.labels if v != "0"][-1:]
        )
        return "event", {clue.name: events}, "the values that are events; the rest are censored"
    return None


def _weighted(clues: list[Clue], reading: Reading) -> Reading:
    for clue in [c for c in reading.free(clues, "weights") if c.is_count and len(c.labels) > 2][:1]:
        reading.weights = clue
        reading.taken.append(clue)
    return reading

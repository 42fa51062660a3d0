"""Readings of a file's response, the likeliest first."""

import re
from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.checks.safeguards.inspections import inspection_step
from survmix_cli.data.names import fold
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.times import Clock
from survmix_cli.errors import InputError
from survmix_cli.spec.response import Response
from survmix_cli.starter.clues import WORDS, Clue
from survmix_cli.starter.count_sheets import long_counts, wide_counts
from survmix_cli.starter.reading import BARE, Reading


def readings(clues: list[Clue]) -> Iterator[Reading]:
    yield from wide_counts(clues)
    yield from _bounds(clues)
    if not any(c.is_date or (c.is_time and c.named("time")) for c in clues):
        yield from _values(clues)
    for reading in _clocks(clues):
        yield from long_counts(clues, reading) or [_individuals(clues, reading)]


def _values(clues: list[Clue]) -> Iterator[Reading]:
    """Guess the response of a trial in which nothing was timed."""
    design = "cage", "block", "sample", "treatment", "ignored"
    numbers = [c for c in clues if c.is_number and not c.named(*design)]
    counts = [clue for clue in numbers if clue.is_count]
    for total in sorted(counts, key=lambda clue: (not clue.named("trials"), clue.known.mean())):
        for part in sorted(counts, key=lambda clue: not clue.named("successes")):
            if part is total or len(part.labels) < 2 or (part.values > total.values).any():
                continue
            if total.named("trials") or part.named("successes"):
                reading = Reading(distribution="binomial")
                reading.take("successes", part, "how many responded")
                yield reading.take("trials", total, "out of how many")
                return
    if any(c.is_flag and c.named("event", "censored") for c in clues):
        return  # a time under an unusual name
    for clue in [clue for clue in numbers if not clue.is_flag][-1:]:
        counted = clue.is_count and not clue.named("measure")
        reading = Reading(distribution="negative-binomial" if counted else "normal")
        meaning = "the last column of numbers; if they are times, use `weibull`"
        yield reading.take(BARE, clue, meaning)


def _bounds(clues: list[Clue]) -> Iterator[Reading]:
    times = [clue for clue in clues if clue.is_number and not clue.is_flag]
    for lower in Reading().free(times, "lower"):
        reading = Reading().take("lower", lower, "last seen without the event")
        for upper in reading.free(times, "upper"):
            if not (lower.values > upper.values).any():
                reading.take("upper", upper, "first seen with it; empty if never")
                yield _weighted(clues, reading)
                return


def _clocks(clues: list[Clue]) -> Iterator[Reading]:
    """Yield a reading for each likely time column, with the other keys still to fill."""
    serials = [clue for clue in clues if clue.is_serial_date]
    serials *= len(serials) > 1  # one alone may be an ordinary number
    dates = [clue for clue in clues if clue.is_date or clue in serials]
    dates.sort(key=lambda clue: not clue.named("start"))
    times = [c for c in clues if c.is_time and c not in dates and not c.named("entry")]
    named = [clue for clue in times if clue.named("time")]
    named.sort(key=lambda clue: (fold(clue.name) not in ("time", "day", "days"), -len(clue.labels)))
    named.sort(key=lambda clue: len(clue.labels) < 4)
    others = [clue for clue in times if not clue.named("cage", "block", "ignored", "at_start")]
    for clue in named[:3]:
        yield Reading().take("time", clue, "when the event happened, or watching stopped")
    if len(dates) > 1:
        reading = Reading().take("start", dates[0], "when the clock started")
        end = max(dates[1:], key=lambda clue: len(clue.labels))
        yield reading.take("end", end, "times are days from the start")
    elif dates and not named:
        reading, first = Reading(), dates[0].column.text(dates[0].filled[0])
        meaning = f"the date on which time starts; the first in the file is {first}"
        reading.invent("start", first, meaning)
        yield reading.take("time", dates[0], "times are days from the start")
    elif not named and others:
        clue = max(others, key=lambda clue: len(clue.labels))
        yield Reading().take("time", clue, "no column is named like a time; this one varies most")


def _individuals(clues: list[Clue], reading: Reading) -> Reading:
    time = reading.taken[-1]
    for clue in reading.free(clues):
        if _take_flag(reading, clue):
            break
    else:
        for clue in [c for c in reading.free(clues) if c.is_flag and not c.named("treatment")][-1:]:
            meaning = "no column is named like an event flag; this one has 1 and 0"
            reading.take("event", clue, meaning)
    for clue in [c for c in reading.free(clues, "entry") if c.is_number][:1]:
        reading.take("entry", clue, "when each came under observation")
    _weighted(clues, reading)
    if len(time.filled) < 0.95 * len(time.rows) and (latest := _latest(reading, time)):
        meaning = "when follow-up ended, for rows without a time; this is the latest time"
        reading.guess("censor_at", show(latest), meaning)
    if len(time.known) and "start" not in reading.keys:
        weights = reading.weights
        counts = np.nan_to_num(weights.values) if weights else np.ones(len(time.rows))
        inner = (time.values > 0) & (time.values < time.known.max()) & _events(reading)
        if (step := inspection_step(time.values[inner], counts[inner])) and np.isfinite(step):
            meaning = "times are heavily tied, as if found at inspections"
            reading.guess("checked_every", show(step), meaning)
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
    except InputError, ValueError:
        return 0  # the draft's own run will say what is wrong with the dates


def _events(reading: Reading) -> Array | bool:
    """Which rows are events, if a flag of 1 and 0 says so."""
    for key, value in (("event", 1), ("censored", 0)):
        for clue in reading.taken:
            if reading.keys.get(key, ("",))[0] == clue.name and clue.is_number:
                return clue.values == value
    return True


def _take_flag(reading: Reading, clue: Clue) -> Reading | None:
    """Take the column as `event` or `censored`, if it looks like one."""
    if clue.is_flag and clue.named("censored"):
        meaning = "1 means that the event was NOT seen; if it means it was, write `event`"
        return reading.take("censored", clue, meaning)
    if clue.is_flag and clue.named("event"):
        return reading.take("event", clue, "1 means that the event was seen")
    if clue.named("event") and 1 < len(clue.labels) < 6:
        dead = [label for label in clue.labels if re.match(WORDS["dead"], fold(label))]
        events = dead or [label for label in clue.labels if label != "0"][-1:]
        meaning = "the values that are events; the rest are censored"
        return reading.take("event", clue, meaning, {clue.name: events})
    return None


def _weighted(clues: list[Clue], reading: Reading) -> Reading:
    for clue in [c for c in reading.free(clues, "weights") if c.is_count and len(c.labels) > 2][:1]:
        reading.weights = clue
        reading.taken.append(clue)
    return reading

"""Readings of a file's response, the likeliest first."""

import re
from collections.abc import Iterator
from typing import Any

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
    """Yield a reading for each likely time column, with the other keys still to fill."""
    serials = [clue for clue in clues if clue.is_serial_date]
    serials *= len(serials) > 1  # one alone may be an ordinary number
    dates = sorted(
        (c for c in clues if c.is_date or any(c is s for s in serials)),
        key=lambda c: not c.named("start"),
    )
    other_roles = "entry", "cage", "block", "ignored", "at_start"
    times = [
        c
        for c in clues
        if c.is_time
        and not any(c is date for date in dates)
        and (c.named("time") or not any(map(c.named, other_roles)))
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
        reading, first = Reading(), dates[0].column.text(dates[0].filled[0])
        reading.invent(
            "start", first, f"the date on which time starts; the first in the file is {first}"
        )
        yield reading.take("time", dates[0], "times are days from the start")
    elif not named and times:
        unnamed = max(times, key=lambda clue: len(clue.labels))
        yield Reading().take(
            "time", unnamed, "no column is named like a time; this one varies most"
        )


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
    except InputError, ValueError:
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

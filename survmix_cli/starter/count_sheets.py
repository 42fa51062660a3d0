"""Readings of counts at inspections, in either layout."""

import re
from collections.abc import Iterator

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.names import fold
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.counts import running_counts, unit_maxima
from survmix_cli.spec.writing import inline
from survmix_cli.starter.clues import Clue, combinations, day_of
from survmix_cli.starter.reading import Reading

HOURS = {"h": 1, "d": 24}
NUMBERED = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(\D*)")


def wide_counts(clues: list[Clue]) -> Iterator[Reading]:
    series = _series(clues)
    losses = [group for group in series if next(iter(group.values())).named("lost")]
    numbered = next((group for group in series if group not in losses), {})
    columns = _inspections(reading := Reading(), clues, numbered)
    if len(columns) < 3 or all(clue.is_flag for clue in columns.values()):
        return
    lost = {c.name: show(time) for group in losses for time, c in group.items() if time in columns}
    if lost:
        reading.keys["lost"] = lost, "censored at those inspections"
        reading.taken += [clue for group in losses for clue in group.values()]
    counts = np.column_stack([clue.values for clue in columns.values()])
    units = np.arange(len(counts)).repeat(len(columns))
    least = _guess_counts(reading, next(iter(columns.values())), counts.ravel(), units)
    _numbers_at_start(reading, clues, least, 0 in columns)
    yield reading


def long_counts(clues: list[Clue], reading: Reading) -> list[Reading]:
    time, free = reading.taken[-1], reading.free(clues)
    counts = [c for c in free if c.named("count") and c.is_count and not c.is_flag]
    counts = [c for c in counts if len(c.labels) > 2]
    flagged = any(c.is_flag and c.named("event", "censored") and not c.named("lost") for c in free)
    if not counts or flagged:
        return []
    count = min(counts, key=lambda clue: (clue.named("at_start"), clue.named("alive")))
    roles = "count", "at_start", "lost", "ignored"
    labels = [c for c in free if len(c.labels) <= len(c.rows) / 2 and not c.named(*roles)]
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
    least = _guess_counts(reading, count, count.values[order], units[order])
    reading.guess("unit", [c.name for c in unit], "the columns that tell one cage from another")
    if lost := [c for c in reading.free(clues, "lost") if c.is_count]:
        reading.take("lost", lost[0], "censored at that inspection")
        least += np.bincount(units, np.nan_to_num(lost[0].values))
    _numbers_at_start(reading, clues, least[units], bool((time.values == 0).any()))
    return [reading]


def _inspections(
    reading: Reading, clues: list[Clue], numbered: dict[float, Clue]
) -> dict[float, Clue]:
    dated, order = _dated(clues)
    columns, meaning, write = numbered, "each column of counts, and its time", reading.guess
    if len(days := list(dated)) >= max(len(numbered), 2):
        meaning = "each column of counts, and its days from the start"
        if (start := _from_the_start(reading, clues, days, order)) is None:
            start, write = 2 * days[0] - days[1], reading.invent
            gaps = inline({clue.name: show(day - days[0]) for day, clue in dated.items()})
            meaning = f"no start date was found. Add the days before the first inspection to each of {gaps}"
        columns = {day - start: clue for day, clue in dated.items()}
    write("inspections", {clue.name: show(time) for time, clue in columns.items()}, meaning)
    reading.taken += columns.values()
    return columns


def _series(clues: list[Clue]) -> list[dict[float, Clue]]:
    """Find the sets of count columns whose names give times, the largest set first."""
    counts = [clue for clue in clues if clue.is_count or not clue.labels]
    numbered = [(match, clue) for clue in counts if (match := NUMBERED.fullmatch(fold(clue.name)))]
    mixed = {match[3].strip() for match, _ in numbered} >= HOURS.keys()
    series: dict[tuple[str, str], dict[float, Clue]] = {}
    for match, clue in numbered:
        hours = HOURS.get(match[3].strip()) if mixed else None
        time = float(match[2].replace(",", ".")) * (hours or 1)
        series.setdefault((match[1], "h" if hours else match[3]), {})[time] = clue
    return sorted((dict(sorted(group.items())) for group in series.values()), key=len, reverse=True)


def _dated(clues: list[Clue]) -> tuple[dict[float, Clue], str]:
    """Find count columns named by dates. Return them by day, with the date order that keeps them closest."""
    counts = [clue for clue in clues if clue.is_count or not clue.labels]
    options = [
        ({day: c for c in counts if (day := day_of(c.name, order))}, order)
        for order in ("d/m/y", "m/d/y")
    ]
    days, order = min(options, key=lambda option: (-len(option[0]), np.ptp([*option[0]] or [0])))
    return dict(sorted(days.items())), order


def _from_the_start(
    reading: Reading, clues: list[Clue], days: list[float], order: str
) -> float | None:
    """The day on which the clock started, if a column of dates gives it."""
    dates = [clue for clue in clues if clue.is_date or clue.is_serial_date]
    for clue in sorted(dates, key=lambda clue: not clue.named("start")):
        starts = {day for label in clue.labels if (day := day_of(label, order))}
        if starts and min(starts) <= days[0]:
            if len(starts) > 1:  # which this layout cannot take: the draft's own run says so
                reading.take("start", clue, "units began on different days")
            reading.taken.append(clue)
            return min(starts)
    return None


def _guess_counts(reading: Reading, clue: Clue, counts: Array, units: Array) -> Array:
    """Guess the key `counts`, and return the fewest that each unit can have begun with."""
    kind, meaning = _kind_of_counts(np.diff(counts)[np.diff(units) == 0], clue.named("alive"))
    reading.guess("counts", kind, meaning)
    return unit_maxima(running_counts(kind, np.nan_to_num(counts), units), units)


def _kind_of_counts(changes: Array, alive_by_name: bool) -> tuple[str, str]:
    changes = changes[~np.isnan(changes)]
    if (changes > 0).any() and (changes < 0).mean() < 0.02:
        return "cumulative", "running totals, since they rise; or `new`, or `alive`"
    if alive_by_name or ((changes < 0).any() and (changes > 0).mean() < 0.02):
        return "alive", "those still alive, since they fall; or `new`, or `cumulative`"
    return "new", "new events at each inspection; or `cumulative`, or `alive`"


def _numbers_at_start(
    reading: Reading, clues: list[Clue], least: Array, from_time_zero: bool
) -> None:
    """Guess `at_start` or `survivors`. `least` is the fewest that each row's unit can have begun with."""
    counts = [clue for clue in reading.free(clues) if clue.is_count]
    alive = reading.keys["counts"][0] == "alive"
    roles = "cage", "block", "treatment", "time", "alive"
    enough = [c for c in counts if not (c.values < least).any() and not c.named(*roles)]
    if start := reading.free(counts, "at_start"):
        reading.take("at_start", start[0], "how many each unit began with")
    elif not alive and (left := reading.free(counts, "alive")):
        reading.take("survivors", left[0], "how many never had the event")
    elif alive and from_time_zero:
        return
    elif enough:
        smallest = min(enough, key=lambda clue: clue.known.mean())
        reading.take("at_start", smallest, "how many each unit began with; no count exceeds it")
    else:
        fewest = max(int(least.max()), 1)
        doubt = f"how many each unit began with, as a number or a column; it is at least {fewest}"
        reading.invent("at_start", str(fewest), doubt)

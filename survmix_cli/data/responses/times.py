"""Times as they are written down: numbers, h:mm:ss, or dates counted from a start."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, significant, slices
from survmix_cli.data.columns import Column
from survmix_cli.data.files.sheet import Cells
from survmix_cli.data.numbers import show, to_number
from survmix_cli.data.responses.dates import (
    DATE_LIKE,
    ORDERS,
    Moment,
    TwoOrders,
    date_order,
    moment,
)
from survmix_cli.errors import InputError, quoted
from survmix_cli.spec.response import Response

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
STOPWATCH = re.compile(r"(\d{1,9}):([0-5]?\d)(?::([0-5]?\d))?([.,]\d+)?", re.ASCII)
DOTTED = re.compile(r"(\d{1,9})(?:[.,]([0-5]\d?)0*)?", re.ASCII)  # 10.45, or 10.3 for 10.30
WHOLE_MINUTES = re.compile(r"\d+:\d\d:00(\.0+)?")
ROUNDING = 1e-8  # times this close, relatively, differ only by a spreadsheet's arithmetic
TELLING_TIMES = 14  # so many decimals would all be under .60 in one data set of 1,000


class Clock:
    """Reads all of a response's time columns alike."""

    def __init__(
        self,
        response: Response,
        columns: Mapping[str, Column],
        complain: Callable[[str, str], InputError],
    ) -> None:
        self.response, self.complain = response, complain
        names = response.clock_column, response.lower, response.upper, response.entry
        self.columns = {name: columns[name] for name in (*names, response.column("start")) if name}
        written = [c for c in self.columns.values() if isinstance(c.content, Cells)]
        tallies = (column.tally(bool(response.start)) for column in written)
        self.texts: Counter[str] = sum(tallies, Counter())
        if response.start and not response.column("start"):
            self.texts[response.start] += 2
        self.dated = bool(response.start) and any(map(DATE_LIKE.match, self.texts))
        self.dotted = not self.dated and response.time_format in ("h.mm", "m.ss")
        self.timed = self.dotted or (not self.dated and any(map(STOPWATCH.fullmatch, self.texts)))
        self._check_keys()

    def _check_keys(self) -> None:
        response = self.response
        if response.start and not self.unit and response.time_unit not in (None, "days"):
            message = "the start and the times are plain numbers, which `time_unit` cannot convert."
            raise self.complain("time_unit", f"{message} Remove it, or save them as dates.")
        if self.timed and not response.time_unit:
            for key in (key for key in ("checked_every", "censor_at") if getattr(response, key)):
                mend = f"say what `{key}` counts: add `time_unit: minutes`."
                raise self.complain(key, f"the times are h:mm:ss, so {mend}")
        in_minutes = self.timed and response.time_format == "m:ss"
        if in_minutes and all(map(WHOLE_MINUTES.fullmatch, self.texts)):
            message = "every time is stored as h:mm:00, as a spreadsheet stores a typed 5:30."
            mend = "If they are minutes and seconds, write `time_unit: minutes` in its place: that gives seconds."
            raise self.complain("time_format", f"{message} {mend}")

    @property
    def description(self) -> str:
        """How the times were read."""
        order = f", from {self._order} dates" if self.dated and self._order else ""
        return f" {self.unit}{order}" if self.unit else ""

    @property
    def unit(self) -> str | None:
        """The unit of the times, if survmix worked them out from dates or clock times."""
        if self.dated or self.timed:
            return self.response.time_unit or ("days" if self.dated else "seconds")
        return None

    def times(self, name: str, used: Array, infinite: bool = False) -> Array:
        """Read a column as times since the start, with NaN for missing cells."""
        column, start = self.columns[name], self.response.start
        times = self._elapsed(column, used, infinite)
        column.sheet.refuse(
            used & (times < 0),
            lambda row: (
                f"{column.cite(row)} is before the start. Correct it."
                if start
                else f"the time in column {quoted(name)} is {show(times[row])}, and a time cannot be "
                f"negative. Correct it, or empty the cell if it stands for a missing value."
            ),
        )
        times, (noisy, clean) = _as_typed(times), self._merges
        if len(noisy):
            place = pd.Index(noisy).get_indexer(times)
            times = np.where(place < 0, times, clean[place])
        return times

    def _elapsed(self, column: Column, used: Array, infinite: bool) -> Array:
        times = self._read(column, used, infinite)
        if start := self.response.start:
            times = times - self._start(start, used)
        return times / SECONDS[self.unit] if self.unit else times

    @cached_property
    def _merges(self) -> tuple[Array, Array]:
        """The rounding errors to merge, found over all time columns together so that an entry ties with an event."""
        names = self.columns.keys() - {self.response.start}
        no_rows = np.zeros(self.columns[min(names)].sheet.size, bool)
        times = [self._elapsed(self.columns[name], no_rows, True) for name in names]
        return _rounding_errors(_as_typed(np.concatenate(times)))

    def refuse_clock_times_as_decimals(self) -> None:
        """Refuse decimals that all stop short of .60: 10.45 may be a quarter to eleven."""
        if self.unit or self.response.time_format or not self.columns:
            return
        no_rows = np.zeros(next(iter(self.columns.values())).sheet.size, bool)
        values = np.concatenate([c.numbers(no_rows)[:5000] for c in self.columns.values()])
        values = np.unique(values[np.isfinite(values) & (values >= 1)])
        hundredths = (values % 1 * 100).round(6)
        sixtieths = ((hundredths % 1 == 0) & (hundredths < 60)).all() and (hundredths % 10).any()
        varied = len(set(hundredths)) > 4 and len(set(values // 1)) > 2
        if sixtieths and varied and np.count_nonzero(hundredths) >= TELLING_TIMES:
            raise self.complain(
                "time_format",
                f"times such as {values[hundredths.argmax()]:.2f} never have decimals from .60 up, as if "
                f"read off a clock. Say which in `response`: `time_format: h.mm`, `time_format: m.ss` or "
                f"`time_format: decimal`.",
            )

    def _start(self, start: str, used: Array) -> Array | float:
        if self.response.column("start"):
            return self._read(self.columns[start], used, False)
        if (seconds := self._seconds(start) if self.unit else to_number(start, ".")) is None:
            raise self.complain("start", f"{quoted(start)} is not a date. Write it as 2024-05-31.")
        return seconds

    def _read(self, column: Column, used: Array, infinite: bool) -> Array:
        if not self.unit:
            mend = " If these are dates, say where time starts: `start: sown` in `response`."
            has_dates = any(map(DATE_LIKE.match, self.texts))
            return column.numbers(used, mend if has_dates else "", infinite)
        seconds = np.full(column.sheet.size, np.nan)
        if isinstance(cells := column.content, Cells):
            seconds = np.array([self._seconds(text) for text in cells.texts], float)[cells.codes]
        unread = used & np.isnan(seconds) & ~column.missing
        column.sheet.refuse(unread, lambda row: self._unreadable(column, row))
        return seconds

    def _unreadable(self, column: Column, row: int) -> str:
        cell = column.cite(row)
        if self.timed and STOPWATCH.fullmatch(column.text(row)):
            return (
                f"{cell} could be hours and minutes, or minutes and seconds. Say which in "
                f"`response`: `time_format: h:mm` or `time_format: m:ss`."
            )
        example = "10.45" if self.dotted else "1:05:30"
        kind = f"a full {self._order or 'y/m/d'} date" if self.dated else f"a time like {example}"
        return f"{cell} is not {kind}, as the other cells are. Correct it, or empty it if unknown."

    def _seconds(self, text: str) -> float | None:
        if self.dated:
            return self._moments[text].seconds if text in self._moments else None
        if self.dotted:
            return self._dotted_seconds(text)
        if (match := STOPWATCH.fullmatch(text)) is None:
            return 0.0 if text == "0" else None
        two_parts = {"h:mm": 60, "m:ss": 1}.get(self.response.time_format or "")
        if (tick := 1 if match[3] else two_parts) is None:
            return None
        parts = [int(part) for part in match.groups()[:3] if part]
        whole = sum(part * 60**place for place, part in enumerate(reversed(parts)))
        return tick * (whole + float((match[4] or "0").replace(",", ".")))

    def _dotted_seconds(self, text: str) -> float | None:
        if (match := DOTTED.fullmatch(text)) is None:
            return None
        tick = 60 if self.response.time_format == "h.mm" else 1
        return tick * (60 * int(match[1]) + int((match[2] or "").ljust(2, "0")))

    @cached_property
    def _order(self) -> str | None:
        if self.response.time_format in ORDERS:
            return self.response.time_format
        try:
            return date_order(self.texts)
        except TwoOrders as doubt:
            one, two = doubt.orders
            message = (
                f"dates such as {quoted(doubt.example)} could be {one} or {two}. Say which in "
                f"`response`: `time_format: {one}` or `time_format: {two}`."
            )
            raise self.complain("start", message) from None

    @cached_property
    def _moments(self) -> dict[str, Moment]:
        """Every date, parsed. Times in different zones can be subtracted only if all have their offsets."""
        moments = {text: when for text in self.texts if (when := moment(text, self._order))}
        examples = {when.zone: quoted(text) for text, when in moments.items()}
        if len(examples) > 1:
            unknown = next((zone for zone in examples if zone and zone != "offset"), None)
            other = next(text for zone, text in examples.items() if zone != unknown)
            fault = (
                f"is in {unknown}, a name that fixes no offset" if unknown else "has no time zone"
            )
            message = (
                f"{examples[unknown]} {fault}, so the time from it to {other} is unknown. Give every "
                f"date its offset, as in 2024-05-31T09:00+02:00, or give none a zone."
            )
            raise self.complain("start", message)
        return moments


def _rounding_errors(times: Array) -> tuple[Array, Array]:
    """Find the times that are a rounding error above another. Return them and those others."""
    ordered = np.sort(times[np.isfinite(times)])
    gaps = np.diff(ordered, prepend=-np.inf)
    apart = gaps > ROUNDING * ordered
    noisy = np.flatnonzero(~apart & (gaps > 0))
    firsts = np.flatnonzero(apart)
    return ordered[noisy], ordered[firsts[np.searchsorted(firsts, noisy) - 1]]


def _as_typed(times: Array) -> Array:
    """Round 0.600000000000001 to 0.6, so that it equals the 0.6 of a spec."""
    typed = times.copy()
    for part in (typed[rows] for rows in slices(len(times), 16_384)):  # which stay in the cache
        short = significant(np.where(part > 0, part, 1.0), 6)
        np.copyto(part, short, where=np.abs(short - part) <= ROUNDING * part)
    return typed

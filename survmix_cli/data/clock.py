"""Times as they are written down: numbers, h:mm:ss, or dates counted from a start."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.columns import Column
from survmix_cli.data.numbers import show, to_number
from survmix_cli.data.sheet import Cells
from survmix_cli.errors import InputError, quoted
from survmix_cli.spec.response import Response

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
STOPWATCH = re.compile(r"(\d{1,9}):([0-5]?\d)(?::([0-5]?\d))?([.,]\d+)?", re.ASCII)
NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)(.*)", re.ASCII)
DATE_LIKE = re.compile(
    r"\d{1,4}([-/.]) ?\d{1,2}\1 ?\d|.*\d.*[A-Za-z]{3}.*\d|[A-Za-z]{3}.*\d.+\d|.*[AP]M$"
    r"|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
)
WHOLE_MINUTES = re.compile(r"\d+:\d\d:00(\.0+)?")
DATE_ORDERS = {"d/m/y": (2, 1, 0), "m/d/y": (2, 0, 1), "y/m/d": (0, 1, 2)}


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
        self.texts: Counter[str] = sum(
            (column.tally(bool(response.start)) for column in written), Counter()
        )
        if response.start and not response.column("start"):
            self.texts[response.start] += 2
        self.dated = bool(response.start) and any(map(DATE_LIKE.match, self.texts))
        self.timed = not self.dated and any(map(STOPWATCH.fullmatch, self.texts))
        self._check_keys()

    def _check_keys(self) -> None:
        response = self.response
        if response.start and not self.unit and response.time_unit not in (None, "days"):
            message = "the start and the times are plain numbers, which `time_unit` cannot convert."
            raise self.complain("time_unit", f"{message} Remove it, or save them as dates.")
        if self.timed and not response.time_unit:
            for key in (key for key in ("checked_every", "censor_at") if getattr(response, key)):
                message = (
                    f"the times are h:mm:ss, so say what `{key}` counts: add `time_unit: minutes`."
                )
                raise self.complain(key, message)
        if (
            self.timed
            and response.time_format == "m:ss"
            and all(map(WHOLE_MINUTES.fullmatch, self.texts))
        ):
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
        """What the times count, where survmix worked them out."""
        if self.dated or self.timed:
            return self.response.time_unit or ("days" if self.dated else "seconds")
        return None

    def times(self, name: str, used: Array, infinite: bool = False) -> Array:
        """Missing cells are NaN."""
        column, start = self.columns[name], self.response.start
        times = self._read(column, used, infinite)
        if start:
            times = times - self._start(start, used)
        if self.unit:
            times = times / SECONDS[self.unit]
        column.sheet.refuse(
            used & (times < 0),
            lambda row: (
                f"{quoted(column.text(row))} in column {quoted(name)} is before the start. Correct it."
                if start
                else f"the time in column {quoted(name)} is {show(times[row])}, and a time cannot be "
                f"negative. Correct it, or empty the cell if it stands for a missing value."
            ),
        )
        return times

    def _start(self, start: str, used: Array) -> Array | float:
        if self.response.column("start"):
            return self._read(self.columns[start], used, False)
        if (seconds := self._seconds(start) if self.unit else to_number(start, ".")) is None:
            raise self.complain("start", f"{quoted(start)} is not a date. Write it as 2024-05-31.")
        return seconds

    def _read(self, column: Column, used: Array, infinite: bool) -> Array:
        if not self.unit:
            mend = " If these are dates, say where time starts: `start: sown` in `response`."
            return column.numbers(
                used, mend if any(map(DATE_LIKE.match, self.texts)) else "", infinite
            )
        seconds = np.full(column.sheet.size, np.nan)
        if isinstance(cells := column.content, Cells):
            seconds = np.array([self._seconds(text) for text in cells.texts], float)[cells.codes]
        column.sheet.refuse(
            used & np.isnan(seconds) & ~column.missing, lambda row: self._unreadable(column, row)
        )
        return seconds

    def _unreadable(self, column: Column, row: int) -> str:
        cell = f"{quoted(column.text(row))} in column {quoted(column.name)}"
        if self.timed and STOPWATCH.fullmatch(column.text(row)):
            return (
                f"{cell} could be hours and minutes, or minutes and seconds. Say which in "
                f"`response`: `time_format: h:mm` or `time_format: m:ss`."
            )
        kind = f"a full {self._order or 'y/m/d'} date" if self.dated else "a time like 1:05:30"
        return f"{cell} is not {kind}, as the other cells are. Correct it, or empty it if unknown."

    def _seconds(self, text: str) -> float | None:
        if self.dated:
            return moment(text, self._order)
        if (found := STOPWATCH.fullmatch(text)) is None:
            return 0.0 if text == "0" else None
        two_parts = {"h:mm": 60, "m:ss": 1}.get(self.response.time_format or "")
        if (tick := 1 if found[3] else two_parts) is None:
            return None
        parts = [int(part) for part in found.groups()[:3] if part]
        whole = sum(part * 60**place for place, part in enumerate(reversed(parts)))
        return tick * (whole + float((found[4] or "0").replace(",", ".")))

    @cached_property
    def _order(self) -> str | None:
        """The order of day and month that reads the most cells. A tie is the user's to settle."""
        numeric = [text for text in self.texts if NUMERIC_DATE.fullmatch(text)]
        if self.response.time_format in DATE_ORDERS or not numeric:
            return self.response.time_format
        if all("." in text[:3] for text in numeric):
            return "d/m/y"
        orders = [o for o in DATE_ORDERS if o != "y/m/d" or "-" in numeric[0][:3]]
        readings = {order: [moment(text, order) for text in numeric] for order in orders}
        unread = {
            o: sum(self.texts[t] for t, m in zip(numeric, readings[o], strict=True) if m is None)
            for o in orders
        }
        best, second = sorted(orders, key=lambda order: unread[order])[:2]
        # One cell may be a slip.
        if unread[second] - unread[best] < min(2, self.texts.total() / 10):
            for text, one, two in zip(numeric, readings[best], readings[second], strict=True):
                if one != two and one and two:
                    message = (
                        f"dates such as {quoted(text)} could be {best} or {second}. Say which in "
                        f"`response`: `time_format: {best}` or `time_format: {second}`."
                    )
                    raise self.complain("start", message)
        return best


def moment(text: str, order: str | None) -> float | None:
    """Seconds since 1970, if the text gives a whole date."""
    from dateutil import parser

    if not DATE_LIKE.match(text):
        return None
    try:
        if found := NUMERIC_DATE.fullmatch(text):
            year, month, day = (
                found.group(1, 3, 4)[place] for place in DATE_ORDERS[order or "d/m/y"]
            )
            century = "" if len(year) == 4 else "20" if year < "69" else "19"
            text = datetime(int(century + year), int(month), int(day)).date().isoformat() + found[5]
        try:
            when = datetime.fromisoformat(text)
        except ValueError:
            # The parser fills what is missing from a default, so two defaults must agree.
            when, again = (parser.parse(text, default=datetime(2000 + n, n, n)) for n in (1, 3))
            if when != again:
                return None
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None

"""A response with a row for each individual: a time and a flag, or two bounds."""

from difflib import SequenceMatcher
from itertools import compress, product

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.names import fold
from survmix_cli.data.numbers import show
from survmix_cli.data.responses.lifetimes import Lifetimes, Observations, ResponseReader
from survmix_cli.data.responses.times import SECONDS
from survmix_cli.errors import listing, quoted
from survmix_cli.spec.writing import inline


def _is_slip(text: str, value: str) -> bool:
    """Whether the text looks like a misspelling of the value. Codes such as larva1 and larva2 are alike on purpose."""
    if len(value) < 4 or abs(len(text) - len(value)) > 1 or any(map(str.isdigit, text)):
        return False
    return SequenceMatcher(None, fold(text), fold(value)).ratio() > 0.7


class Individuals(ResponseReader):
    def missing(self, used: Array, needed: dict[str, Array]) -> dict[str, Array]:
        """Find the rows to drop. An empty cell is kept if it is an open bound, or a time beyond `censor_at`."""
        response, columns = self.response, self.columns
        flag, time = response.event or response.censored, response.clock_column
        names = time, response.entry, response.column("start"), flag and flag.column
        missing = {name: columns[name].missing for name in names if name}
        self._check_flag_values(used)
        if response.lower and response.upper:
            missing[response.lower] = (
                columns[response.lower].missing & columns[response.upper].missing
            )
        elif time:
            unflagged = missing[flag.column] if flag else np.zeros_like(used)
            event = self._events(np.zeros(1, bool)) if flag else ~missing[time]
            if response.censor_at:
                missing[time] = missing[time] & event
            elif flag:
                self._refuse_untimed_survivors(time, used & ~event & ~unflagged)
            else:
                self._refuse_empty_times(time, used & ~event, used)
            if flag:
                self._refuse_one_sided_flags(flag.column, used & ~missing[time])
        return missing | needed

    def read(self, used: Array) -> Observations:
        if not self.loaded.spec.assumes("all"):
            self.clock.refuse_clock_times_as_decimals()
        times = self._from_bounds(used) if self.response.lower else self._from_time(used)
        if self.response.entry:
            times = self._with_entry(times, self.clock.times(self.response.entry, used), used)
        if self.response.checked_every:
            times = times.checked_every(self.response.checked_every)
        if self.clock.dated:
            self._refuse_a_wrong_year(times, used)
        times, rows = self.ended(times, used), np.flatnonzero(used)
        return Observations(rows, times if used.all() else times[rows], np.ones(len(rows)))

    def _check_flag_values(self, used: Array) -> None:
        response = self.response
        if not ((flag := response.event or response.censored) and flag.values):
            return
        key, other = ("event", "censored") if response.event else ("censored", "event")
        column = self.columns[flag.column]
        unseen = [value for value in flag.values if not column.spelling(value).any()]
        if len(unseen) == len(flag.values):
            raise self.complain(key, column.never(unseen[0]))
        self.cautions += [("unseen-value", column.never(value)) for value in unseen]
        marked = {t for v in flag.values for t in compress(column.cells.texts, column.spelling(v))}
        tally = column.tally()
        others = [text for text in tally if text not in marked]
        censored = sorted(others if response.event else marked)
        self.censored_as = f"{flag.column}: {listing(censored, 6)}"
        if response.event and response.censored:
            known = [*flag.values, *(response.censored.values or ())]
            unlisted = used & ~column.missing & ~column.among(known)
            fault = "is under neither `event` nor `censored`. Correct it, or add it to one of them."
            self.sheet.refuse(unlisted, lambda row: f"{column.cite(row)} {fault}")
            return
        for text, value in product(others[:100], flag.values):
            if _is_slip(text, value) and tally[text] <= max(3, tally[value] / 10):
                message = (
                    f"{quoted(text)} in column {quoted(flag.column)} looks like a slip for {quoted(value)}. "
                    f"Correct it, or list it under `{key}`. If it is right, add to `response`: "
                    f"`{other}: {inline({flag.column: others})}`."
                )
                self.sheet.refuse(used & column.among([text]), message)

    def _refuse_empty_times(self, time: str, untimed: Array, used: Array) -> None:
        """Refuse many empty times when there is no event flag: they are often the survivors."""
        spec = self.loaded.spec
        if time in spec.data.complete or spec.assumes("all"):
            return
        if np.count_nonzero(untimed) > max(np.count_nonzero(used) / 20, 2):
            message = (
                f"column {quoted(time)} is empty. If the event never came, say when follow-up ended: add "
                f"`censor_at` to `response`. If the time was not recorded, add `complete: [{time}]` to `data`."
            )
            self.sheet.refuse(untimed, message)

    def _refuse_one_sided_flags(self, name: str, used: Array) -> None:
        """Refuse a flag column of one mark and blanks: dropping the blanks would drop all of one outcome."""
        column = self.columns[name]
        blank = used & column.missing
        many = np.count_nonzero(blank) > max(1, np.count_nonzero(used) / 20)
        if len(column.tally()) == 1 and many:
            message = (
                f"column {quoted(name)} has only {quoted(min(column.tally()))} and empty cells, and leaving "
                f"out the empty ones would bias everything. If they mean no, fill them with 0."
            )
            self.sheet.refuse(blank, message)

    def _refuse_a_wrong_year(self, times: Lifetimes, used: Array) -> None:
        last = np.where(used, times.last_seen, 0)
        usual = np.quantile(last[used], 0.9, method="lower")
        days = (last - usual) * SECONDS[str(self.clock.unit)] / SECONDS["days"]
        self.sheet.refuse(
            (last > 10 * usual) & (days > 300) & (self.response.censor_at is None),
            lambda row: (
                f"this time, {show(last[row])} {self.clock.unit}, is far beyond the rest. Check its year. "
                f"If it is right, add the end of follow-up to `response`: `censor_at: {show(last.max())}`."
            ),
        )

    def _refuse_untimed_survivors(self, time: str, survivors: Array) -> None:
        """Refuse survivors without times: dropping them would leave only the events, and shorten every estimate."""
        untimed = survivors & self.columns[time].missing
        if np.count_nonzero(untimed) > np.count_nonzero(survivors) / 2:
            message = (
                f"most rows without an event have no time in {quoted(time)}, and leaving them out "
                f"would bias everything. Say when follow-up ended: add `censor_at` to `response`."
            )
            self.sheet.refuse(untimed, message)

    def _events(self, used: Array) -> Array:
        if (flag := self.response.event or self.response.censored) is None:
            return np.ones(self.sheet.size, bool)
        column = self.columns[flag.column]
        key = "event" if self.response.event else "censored"
        marked = column.among(flag.values) if flag.values else column.flag(used, key)
        return marked if self.response.event else ~marked

    def _refuse_events_at_zero(self, name: str, faulty: Array) -> None:
        message = (
            f"column {quoted(name)} has an event at time 0, before any time had passed. If it "
            f"happened before the first inspection, give that inspection's time and set "
            f"`checked_every` in `response`. If it was dead at the start, remove the row."
        )
        self.sheet.refuse(faulty, message)

    def _from_time(self, used: Array) -> Lifetimes:
        name, end = str(self.response.clock_column), self.response.censor_at
        time = self.clock.times(name, used, infinite=bool(end))
        event = self._events(used)
        self._refuse_events_at_zero(name, used & event & (time == 0))
        if end:
            event, time = event & (time <= end), np.fmin(time, end)
        return Lifetimes(time, np.where(event, time, np.inf))

    def _from_bounds(self, used: Array) -> Lifetimes:
        low, high = str(self.response.lower), str(self.response.upper)
        lower = np.nan_to_num(self.clock.times(low, used), nan=0)
        upper = self.clock.times(high, used, infinite=True)
        upper = np.nan_to_num(upper, nan=np.inf, posinf=np.inf)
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
        last = times.last_seen
        end = self.response.censor_at or np.inf
        self.sheet.refuse(
            used & np.where(times.event, entry >= last, (entry > last) & (last < end)),
            lambda row: (
                f"the entry time in {quoted(self.response.entry)} is {show(entry[row])}, not before "
                f"this row's own time, {show(last[row])}. Correct it, or remove the row."
            ),
        )
        return Lifetimes(np.maximum(times.lower, entry), times.upper, entry)

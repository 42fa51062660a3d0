"""Dates as people write them."""

import re
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
ORDERS = {"d/m/y": (2, 1, 0), "m/d/y": (2, 0, 1), "y/m/d": (0, 1, 2)}  # places of year, month, day
YEAR = 365 * 86400

NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)(.*)", re.ASCII)
SHORT_DATE = re.compile(  # 24-May-08, where either number may be the year
    rf"(\d\d?)([-/. ]?)({'|'.join(MONTHS)})[a-z]*\.?\2(\d\d)(?![\d:])(.*)", re.ASCII | re.IGNORECASE
)
DATE_LIKE = re.compile(
    r"\d{1,4}([-/.]) ?\d{1,2}\1 ?\d|.*\d.*[A-Za-z]{3}.*\d|[A-Za-z]{3}.*\d.+\d|.*[AP]M$"
    r"|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
)
DOTTED_TIME = re.compile(r"(?<=\d[ T])(\d\d?)[.h](\d\d)(?:\.(\d\d))?(?![\d.])")
ZONE_NAME = re.compile(r"(?<=[\dM]) ?(?![AP]M$)([A-Z]{3,5}|[A-Z]T)$")
NAMED_OFFSET = re.compile(r" ?(?:UTC|GMT) ?(?=[-+]\d)")  # the parser reads UTC+2 as POSIX's −2


class Moment(NamedTuple):
    seconds: float  # since 1970
    zone: str | None  # "offset" if it is known; a name that does not fix one; or None for no zone


def moment(text: str, order: str | None) -> Moment | None:
    """Parse a date, with any time of day. Return None unless the text gives a whole date."""
    if not DATE_LIKE.match(text):
        return None
    try:
        text = DOTTED_TIME.sub(_with_colons, NAMED_OFFSET.sub("", _as_iso(text, order)))
        name = ZONE_NAME.search(text)
        when = _parsed(text[: name.start()] if name else text)
    except ValueError, OverflowError:
        return None
    zone = "offset" if when.tzinfo or (name and name[1] in ("UTC", "GMT")) else name and name[1]
    return Moment(when.replace(tzinfo=when.tzinfo or UTC).timestamp(), zone)


def _with_colons(time: re.Match[str]) -> str:
    return ":".join(filter(None, time.groups()))


def _as_iso(text: str, order: str | None) -> str:
    if match := SHORT_DATE.fullmatch(text):
        parts = match[1], str(MONTHS.index(match[3].lower()) + 1), match[4]
        order = order if order == "y/m/d" else "d/m/y"
    elif match := NUMERIC_DATE.fullmatch(text):
        parts = match[1], match[3], match[4]
    else:
        return text
    year, month, day = (int(parts[place]) for place in ORDERS[order or "d/m/y"])
    year += 0 if year > 99 else 2000 if year < 69 else 1900
    return datetime(year, month, day).date().isoformat() + match[5]


def _parsed(text: str) -> datetime:
    from dateutil import parser

    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # The parser fills what is missing from a default, so two defaults must agree.
        when, again = (parser.parse(text, default=datetime(2000 + n, n, n)) for n in (1, 3))
        if when != again:
            raise
        return when


class TwoOrders(Exception):
    """Both orders read these dates, and differ on `example`."""

    def __init__(self, example: str, first: str, second: str) -> None:
        self.example, self.orders = example, (first, second)


def date_order(tally: Counter[str]) -> str | None:
    """The order of year, month and day that reads the most cells; None if the cells need none."""
    texts = [text for text in tally if NUMERIC_DATE.fullmatch(text) or SHORT_DATE.fullmatch(text)]
    if not texts:
        return None
    readings = {order: [moment(text, order) for text in texts] for order in ORDERS}
    unread = {
        order: sum(tally[text] for text, when in zip(texts, moments, strict=True) if not when)
        for order, moments in readings.items()
    }
    slip = min(2, tally.total() / 10)  # one cell may be mistyped
    fitting = [order for order in ORDERS if unread[order] - min(unread.values()) < slip]
    fitting = _plausible(fitting, texts, readings)
    best, *others = sorted(fitting, key=unread.__getitem__)
    for other in others:
        for text, one, two in zip(texts, readings[best], readings[other], strict=True):
            if one and two and one != two:
                raise TwoOrders(text, best, other)
    return best


def _plausible(
    orders: list[str], texts: list[str], readings: dict[str, list[Moment | None]]
) -> list[str]:
    """Keep the plausible orders. With dots the day is first. A short year is last, unless dates then span years."""

    def span(order: str) -> float:
        seconds = [when.seconds for when in readings[order] if when]
        return max(seconds, default=0) - min(seconds, default=0)

    dotted = all("." in text[:3] for text in texts)
    year_last = [o for o in orders if o == "d/m/y" or (o == "m/d/y" and not dotted)]
    if not year_last or "y/m/d" not in orders:
        return year_last or orders
    closest = min(map(span, year_last))
    return [*year_last, *["y/m/d"] * (closest > YEAR / 2 and closest > span("y/m/d"))]

"""What a column's name and cells suggest."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, count_combinations
from survmix_cli.data.columns import NO, YES, Column, unaccented
from survmix_cli.data.names import fold
from survmix_cli.data.numbers import to_number
from survmix_cli.data.responses.dates import DATE_LIKE, moment
from survmix_cli.data.responses.times import STOPWATCH

# Each is matched at the start of a word in the column's name.
WORDS = {
    "time": "time|futime|days?|hours?|hrs?|weeks?|months?|minutes?|mins?|seconds?|secs?|duration|"
    "lifespan|longevity|latency|survival|age$|date|dpi|dai|jour|temps|tempo|dias?$|tag|zeit|t$",
    "event": "dead|death|died|event|stat|fustat|delta|mort|germ|attack|emerg|return|fail|fate|outcome",
    "censored": "cens|alive|surviv|escap|lost",
    "dead": "dead|died|death|mort|killed|germ|emerged|attacked|event|failed",
    "count": "count|dead|death|died|mort|germ|emerg|alive|surviv|living|n$|number|num$",
    "alive": "alive|surviv|living|live$|remain|ngerm|ungerm|nongerm|left$",
    "at_start": "initial|start|total|sown|seeds|n$|n0$|size|exposed|tested|released",
    "trials": "total|n$|trials|tested|exposed|examined|assessed|sown|seeds|plants|spikes|leaves",
    "successes": "dead|died|killed|germ|emerg|diseas|infe[cs]t|damag|sick|attack|affect|success|positive|surviv",
    "replicate": "rep",
    "sample": "sub|sample|vine|shoot|plant$|tree$|leaf$|quadrat|plate",
    "measure": "yield|height|weight|mass|length|width|area|diam|percent|score",
    "lost": "lost|escap|cens|removed|missing",
    "weights": "freq|count|n$|wheels|bees|insects|individuals",
    "lower": "lower|left|last|from|lo$|l$|sound",
    "upper": "upper|right|first|to$|hi$|r$|cracked",
    "start": "start|sow|set|begin|birth|born|treated|expos|inocul|releas",
    "entry": "entry|ageentry|t0$",
    "block": "block|bloc|batch|run$|site|colony|trial|round|exp$|experiment",
    "cage": "cage|dish|petri|jar|vial|tray|pot$|plot|cup|tube|box|litter|rep|unit|tank|plate|piece",
    "treatment": "treat|trt|dose|conc|temp$|temperature|diet|strain|rx|group|isolate|variety|sex",
    "ignored": "id$|ind$|code|notes?$|comment|remark|obs|row$|no$",
}
SERIALS, SERIAL_OF_1970 = range(36526, 54789), 25569  # a spreadsheet's days, from 2000 to 2049


def day_of(text: str, order: str) -> float | None:
    """Days since 1970, if the text is a date or a spreadsheet's number for one."""
    if when := moment(text, order):
        return when.seconds / 86400
    serial = to_number(text, ".")
    return serial - SERIAL_OF_1970 if serial in SERIALS and serial else None


@dataclass(frozen=True, eq=False)
class Clue:
    """A column, with what its name and cells suggest. Clues compare by identity."""

    column: Column
    rows: Array  # the rows that have data

    @property
    def name(self) -> str:
        return self.column.name

    def named(self, *kinds: str) -> bool:
        """Whether a word of the name suggests any of these kinds in WORDS."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        words = re.split(r"[\W_]+", unaccented(fold(spaced)))
        return any(re.match(WORDS[kind], word) for kind in kinds for word in words)

    @cached_property
    def filled(self) -> Array:
        return self.rows[~self.column.missing[self.rows]]

    @cached_property
    def codes(self) -> Array:
        return self.column.identities()[self.rows]

    @cached_property
    def labels(self) -> list[str]:
        present = np.flatnonzero(np.bincount(self.column.cells.codes[self.filled]))
        return sorted({self.column.cells.texts[i] for i in present})

    @cached_property
    def values(self) -> Array:
        """The cells as numbers, with NaN for those that are not."""
        cells, decimal = self.column.cells, self.column.sheet.decimal or "."
        numbers = [to_number(text, decimal) for text in cells.texts]
        return np.array(numbers, float)[cells.codes[self.rows]]

    @cached_property
    def known(self) -> Array:
        return self.values[np.isfinite(self.values)]

    @property
    def is_number(self) -> bool:
        return len(self.known) > 0.8 * len(self.filled) and not self.column.is_text(self.filled)

    @property
    def is_count(self) -> bool:
        return self.is_number and bool(((self.known >= 0) & (self.known % 1 == 0)).all())

    @property
    def is_flag(self) -> bool:
        return 0 < len(self.labels) < 7 and all(
            fold(label) in YES + NO or to_number(label, ".") in (0, 1) for label in self.labels
        )

    @property
    def is_date(self) -> bool:
        return bool(self.labels) and all(map(DATE_LIKE.match, self.labels[:200]))

    @property
    def is_serial_date(self) -> bool:
        in_range = (self.known >= SERIALS.start) & (self.known < SERIALS.stop)
        return self.is_count and bool(in_range.all())

    @property
    def is_time(self) -> bool:
        stopwatch = bool(self.labels) and all(map(STOPWATCH.fullmatch, self.labels[-200:]))
        return len(self.labels) > 1 and (stopwatch or (self.is_number and not self.is_flag))


def combinations(clues: list[Clue]) -> int:
    return count_combinations(*(clue.codes for clue in clues)) if clues else 1

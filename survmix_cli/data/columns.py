"""A column of cells, read as numbers, as a factor or as a yes-or-no flag."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.files.sheet import Cells, Sheet
from survmix_cli.data.names import fold, tidy
from survmix_cli.data.numbers import TWO_WAYS, column_mark, show, to_number
from survmix_cli.errors import listing, quoted, suggestion

MISSING = {"NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
MISSING |= {"", ".", "\\N", "?", "missing", "\x1a"}
DASHES = {"-", "--", "–", "—"}
MISSING_NUMBER = {text.casefold() for text in MISSING} | DASHES
YES, NO = ("1", "true", "yes", "y", "t"), ("0", "false", "no", "n", "f")
MOST_INDIVIDUALS = 1_000_000_000
ERROR = re.compile(r"#(?:[A-ZÄÖÜ¡¿][A-ZÄÖÜ/0]{2,}[!?]|VALEUR!)|Err:5\d\d")  # a failed formula
PADDED = re.compile(r"0\d+")


@dataclass(frozen=True)
class Factor:
    codes: Array
    levels: tuple[str, ...]

    def __getitem__(self, rows: Array | slice) -> Factor:
        return Factor(self.codes[rows], self.levels)

    @staticmethod
    def cross(factors: Sequence[Factor], joint: str) -> Factor:
        """Cross the factors, keeping the combinations that occur."""
        codes, cells = cross_levels(factors, len(factors[0].codes))
        return Factor(codes, tuple(map(joint.join, cells)))

    def without_empty_levels(self) -> Factor:
        return Factor.cross([self], "")

    def pooled(self, levels: Sequence[str]) -> Factor:
        """Merge these levels into one, named `a+b`, in the place of the first."""
        joined = "+".join(level for level in self.levels if level in levels)
        renamed = [joined if level in levels else level for level in self.levels]
        kept = list(dict.fromkeys(renamed))
        return Factor(np.array([kept.index(name) for name in renamed])[self.codes], tuple(kept))


def cross_levels(factors: Sequence[Factor], rows: int) -> tuple[Array, list[tuple[str, ...]]]:
    codes, examples = cross_codes([factor.codes for factor in factors], rows)
    labels = [[f.levels[code] for code in f.codes[examples].tolist()] for f in factors]
    return codes, list(zip(*labels, strict=True)) or [()]


class Column:
    """One column of a sheet. In its methods, `used` marks the rows analysed: only those can be at fault."""

    def __init__(self, sheet: Sheet, name: str, listed: Sequence[str], decimal: str | None) -> None:
        self.sheet, self.name = sheet, name
        self.listed = dict.fromkeys(tidy(level) for level in listed)  # an ordered set
        self.content, self.stated_decimal = sheet.columns[name], decimal

    @property
    def cells(self) -> Cells:
        assert isinstance(self.content, Cells)
        return self.content

    def text(self, row: int) -> str:
        if isinstance(self.content, Cells):
            return self.content.texts[self.content.codes[row]]
        return show(self.content[row])

    def cite(self, row: int) -> str:
        """Quote a cell and name its column, for a message."""
        return f"{quoted(self.text(row))} in column {quoted(self.name)}"

    def _by_row(self, flags: Sequence[bool]) -> Array:
        return np.array(flags, bool)[self.cells.codes]

    @cached_property
    def _decimal(self) -> str | None:
        return self.stated_decimal or column_mark(self.cells.texts, self.sheet.decimal)

    @cached_property
    def _values(self) -> list[float | None]:
        return [to_number(text, self._decimal) for text in self.cells.texts]

    @cached_property
    def _numeric(self) -> list[bool]:
        pairs = zip(self._values, self.cells.texts, strict=True)
        return [value is not None or bool(TWO_WAYS.fullmatch(text)) for value, text in pairs]

    @cached_property
    def _absent(self) -> list[bool]:
        texts = self.cells.texts
        if self.listed:
            return [text in MISSING | DASHES and text not in self.listed for text in texts]
        words = (text for text, number in zip(texts, self._numeric, strict=True) if not number)
        if all(word.casefold() in MISSING_NUMBER for word in words):
            return [not number for number in self._numeric]
        return [text in MISSING or (text in DASHES and "+" not in texts) for text in texts]

    @cached_property
    def missing(self) -> Array:
        if isinstance(self.content, Cells):
            return self._by_row(self._absent)
        return np.isnan(self.content)

    def tally(self, with_numbers: bool = True) -> Counter[str]:
        """How often each text occurs, missing values apart."""
        counts = np.bincount(self.cells.codes, minlength=len(self.cells.texts))
        tally = Counter[str]()
        entries = zip(self.cells.texts, counts.tolist(), self._numeric, self._absent, strict=True)
        for text, count, number, absent in entries:
            if not absent and (with_numbers or not number):
                tally[text] += count
        return tally

    def identities(self) -> Array:
        """Return a number for each row, equal where the cells say the same thing."""
        if not isinstance(self.content, Cells):
            return self.content
        return Cells.of(self._keys).codes[self.content.codes]

    def is_text(self, rows: Array) -> bool:
        """Whether the column is a factor without being declared one: mostly words, or codes such as 007."""
        if not isinstance(self.content, Cells):
            return False
        counts = np.bincount(self.cells.codes[rows], minlength=len(self.cells.texts))
        padded = any(PADDED.fullmatch(self.cells.texts[i]) for i in np.flatnonzero(counts))
        return padded or bool(counts[self._numeric].sum() < counts.sum() / 2)

    def numbers(self, used: Array, mend: str = "", infinite: bool = False) -> Array:
        """Read the column as numbers, with NaN for missing cells."""
        values = self.content
        if isinstance(values, Cells):
            values = np.array(self._values, float)[values.codes]
            unread = used & np.isnan(values) & ~self.missing
            self.sheet.refuse(unread, lambda row: self._not_a_number(row, mend))
        if not infinite:
            self.sheet.refuse(used & np.isinf(values), lambda row: self._not_a_number(row, mend))
        return values

    def refuse_errors(self, used: Array) -> None:
        """Refuse spreadsheet errors such as #REF!, which would otherwise become treatments."""
        if not isinstance(self.content, Cells):
            return
        failed = [bool(ERROR.fullmatch(t)) and t not in self.listed for t in self.cells.texts]
        if any(failed):
            fault = "is the error of a spreadsheet's formula. Mend the formula, or empty the cell."
            self.sheet.refuse(used & self._by_row(failed), lambda row: f"{self.cite(row)} {fault}")

    def refuse_words(self, used: Array, mend: str) -> None:
        if isinstance(self.content, Cells):
            words = ~self._by_row(self._numeric) & ~self.missing
            self.sheet.refuse(used & words, lambda row: self._not_a_number(row, mend))

    def whole_numbers(self, used: Array, what: str) -> Array:
        values = self.numbers(used)
        self.sheet.refuse(
            used & ((values < 0) | (values % 1 > 0) | (values > MOST_INDIVIDUALS)),
            lambda row: (
                f"column {quoted(self.name)} has {quoted(self.text(row))}, but {what} is a number of "
                f"individuals. Make it a whole number from 0 to {MOST_INDIVIDUALS:,}."
            ),
        )
        return values

    def _not_a_number(self, row: int, mend: str) -> str:
        text = self.text(row)
        if TWO_WAYS.fullmatch(text):
            return (
                f"{self.cite(row)} could be {to_number(text, text[-4])} "
                f"or {re.sub('[.,]', '', text)}. Say which mark is the decimal one under `data`: "
                f'`decimal: ","` or `decimal: "."`.'
            )
        if re.match(r"[<>≥≤]|\d+\+$", text):
            mend = (
                " If it is a censored time, write the number alone, and mark the row with `event`."
            )
        elif re.fullmatch(r"\d\d?[- ][A-Za-z]{3}|[A-Za-z]{3}[- ]\d\d?", text):
            return f"{self.cite(row)} is a date without a year. Save whole dates."
        return (
            f"column {quoted(self.name)} holds numbers, but this cell is {quoted(text)}. "
            f"Correct it, or empty it if the value is missing.{mend}"
        )

    def _key(self, text: str, value: float | None) -> str:
        """Spell a numeric label such as 1.0 or 1,5 in one way. Codes such as 007, and long ones, stay as they are."""
        spelt = len(text) < 16 and (not text.isascii() or "." in text or "," in text)
        return show(value) if spelt and value is not None else text

    @cached_property
    def _keys(self) -> list[str]:
        return [self._key(*pair) for pair in zip(self.cells.texts, self._values, strict=True)]

    def spelling(self, wanted: str) -> Array:
        """Mark the distinct texts that a value typed in the spec stands for."""
        chosen = np.zeros(len(self.cells.texts), bool)
        chosen[self._spelt_as(wanted)] = True
        return chosen

    def _spelt_as(self, wanted: str) -> list[int]:
        wanted, (by_text, by_key) = tidy(wanted), self._index
        key = fold(self._key(wanted, to_number(wanted, "."))).rstrip(".") or wanted
        return [*by_text.get(wanted, ()), *by_key.get(key, ())]

    @cached_property
    def _index(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """Index the distinct texts as written, and by their keys. A listed level matches only itself."""
        by_text, by_key = defaultdict(list), defaultdict(list)
        for i, (text, key) in enumerate(zip(self.cells.texts, self._folded_keys, strict=True)):
            by_text[text].append(i)
            if text not in self.listed:
                by_key[key].append(i)
        return by_text, by_key

    @cached_property
    def _folded_keys(self) -> list[str]:
        return [fold(key).rstrip(".") or key for key in self._keys]

    def among(self, values: Sequence[str]) -> Array:
        return self._by_row(np.any([self.spelling(value) for value in values], axis=0))

    def labels(self) -> list[str]:
        """List the distinct labels in all the file's rows, used or not."""
        return sorted(set(self._keys) - {""})

    def never(self, value: str) -> str:
        mend = suggestion(value, self.labels(), "values")
        return f"{quoted(value)} never occurs in column {quoted(self.name)}. {mend}"

    def flag(self, used: Array, key: str) -> Array:
        mend = f"Correct it, or list the values that count in the spec, as `{key}: {{{self.name}: [VALUE]}}`."
        return self.yes_or_no(used, mend)

    def yes_or_no(self, used: Array, mend: str = "Correct it.") -> Array:
        words = self._folded_keys
        self.sheet.refuse(
            used & self._by_row([word not in YES + NO for word in words]),
            lambda row: (
                f"column {quoted(self.name)} must hold 1/0, true/false or yes/no, but this cell is "
                f"{quoted(self.text(row))}. {mend} Its values are: {listing(sorted(self.tally()), 6)}."
            ),
        )
        return self._by_row([word in YES for word in words])

    def factor(self, rows: Array) -> Factor:
        """Make a factor of these rows, with only the levels that they have."""
        codes, used = self.cells.codes[rows], np.zeros(self.sheet.size, bool)
        used[rows], present = True, np.flatnonzero(np.bincount(codes)).tolist()
        name_levels = self._listed_names if self.listed else self._unlisted_names
        names = name_levels(present, used)
        distinct = set(names.values())
        levels = [name for name in self.listed if name in distinct] or _sorted(distinct)
        place = {name: code for code, name in enumerate(levels)}
        recode = np.zeros(len(self.cells.texts), np.intp)
        recode[present] = [place[names[i]] for i in present]
        return Factor(recode[codes], tuple(levels))

    def _listed_names(self, present: list[int], used: Array) -> dict[int, str]:
        names = {i: level for level in self.listed for i in self._spelt_as(level)}
        self.sheet.refuse(
            used & self._by_row([i not in names for i in range(len(self.cells.texts))]),
            lambda row: (
                f"{quoted(self.text(row))} is not among the levels of {quoted(self.name)} under "
                f"`factors`. {suggestion(self.text(row), self.listed, 'levels')} Correct the cell, "
                f"add the level, or leave its rows out with `subset`."
            ),
        )
        return {i: names[i] for i in present}

    def _unlisted_names(self, present: list[int], used: Array) -> dict[int, str]:
        texts, seen = self.cells.texts, dict[str, str]()
        for i in present:
            other = seen.setdefault(self._folded_keys[i], texts[i])
            # 1 and 1.0 agree; 1.1 and 1.10 may not.
            whole = re.fullmatch(r"-?[0-9]+", self._keys[i])
            if not whole and other.replace(",", ".") != texts[i].replace(",", "."):
                message = (
                    f"column {quoted(self.name)} has both {quoted(other)} and {quoted(texts[i])}. "
                    f"If they mean the same, spell them alike. If not, list both among its levels: "
                    f"`factors: {{{self.name}: […]}}`."
                )
                self.sheet.refuse(used & (self.cells.codes == i), message)
        return {i: self._keys[i] for i in present}


def _sorted(levels: set[str]) -> list[str]:
    values = {level: to_number(level, ".") for level in levels}
    if None not in values.values():
        return sorted(levels, key=lambda level: (values[level], level))
    return sorted(levels, key=lambda level: (unaccented(level.casefold()), level))


def unaccented(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))

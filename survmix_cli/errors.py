"""The two ways in which a run ends without results."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class Problem(NamedTuple):
    file: str
    line: int | None
    message: str
    line_word: str = "line"
    choices: tuple[str, ...] = ()  # a question's answers: each is a case, and the spec line for it

    @property
    def headline(self) -> str:
        place = self.file if self.line is None else f"{self.file}, {self.line_word} {self.line}"
        return f"{place}: {self.message}"

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.choices])

    def order(self) -> tuple[bool, int]:
        return self.line is None, self.line or 0


class InputError(Exception):
    """The spec, the data or the command line is wrong."""

    exit_code = 2

    def __init__(self, *problems: Problem, keys: tuple[str | int, ...] = ()) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems, self.keys = problems, keys  # the key of the spec at fault, if there is one


class EstimationError(Exception):
    """The model could not be estimated from these data."""

    exit_code = 3


class WorkerError(OSError):
    """The machine failed the run, through no fault of the spec or the model."""


def quoted(text: object, most: int = 60) -> str:
    text = str(text)
    return f"'{text if len(text) <= most else text[: most - 1] + '…'}'"


def listing(items: Iterable[object], most: int = 12) -> str:
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def p_words(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def suggestion(word: str, known: Iterable[str], kind: str) -> str:
    """Advise on an unknown name: suggest the nearest known one, or else list the choices."""
    known = list(known)
    folded = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold()[:100], list(folded)[:5000], n=1):
        return f"Did you mean {quoted(folded[close[0]])}?"
    return f"The {kind} are: {listing((name[:40] for name in known), 20)}."

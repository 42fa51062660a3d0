"""One way to read a file's response."""

from dataclasses import dataclass, field
from typing import Any

from survmix_cli.starter.clues import Clue

BARE = "response"  # stands for the whole section, when that is one column's name


@dataclass
class Reading:
    """A `response` section: each key's value, and what the guess means."""

    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)
    taken: list[Clue] = field(default_factory=list)
    weights: Clue | None = None
    distribution: str = "weibull"
    invented: list[str] = field(default_factory=list)  # keys whose values the file does not give

    def guess(self, key: str, value: Any, meaning: str) -> None:
        self.keys[key] = value, meaning

    def invent(self, key: str, value: Any, meaning: str) -> None:
        self.guess(key, value, meaning)
        self.invented.append(key)

    def take(self, key: str, clue: Clue, meaning: str, value: Any = None) -> Reading:
        self.keys[key] = clue.name if value is None else value, meaning
        self.taken.append(clue)
        return self

    def free(self, clues: list[Clue], kind: str | None = None) -> list[Clue]:
        """List the clues not yet taken; with `kind`, only those named like it."""
        return [c for c in clues if c not in self.taken and (not kind or c.named(kind))]

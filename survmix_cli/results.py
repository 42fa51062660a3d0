"""What every command returns: named tables and figures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how much of it is done, and how much there is if that is known."""


def no_progress(task: str, done: int, total: int | None) -> None:
    pass


@dataclass
class Results:
    tables: dict[str, DataFrame] = field(default_factory=dict)
    figures: dict[str, Callable[[Figure], None]] = field(default_factory=dict)  # drawn on demand
    specs: dict[str, dict[str, Any]] = field(default_factory=dict)
    tests: list[tuple[Any, ...]] = field(default_factory=list)  # rows for the `tests` table
    notes: list[str] = field(default_factory=list)  # how to read the tables
    warnings: list[tuple[str, str]] = field(default_factory=list)
    gate_failed: bool = False
    data_sha256: str = ""

    def warn(self, code: str, message: str) -> None:
        if (code, message) not in self.warnings:
            self.warnings.append((code, message))

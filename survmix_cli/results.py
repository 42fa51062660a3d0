"""What every command returns: named tables and figures."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Drawing = Callable[["Figure"], None]
Progress = Callable[[str, int, int | None], None]
"""A callback that is given the task, how much of it is done, and its total if that is known."""


def no_progress(task: str, done: int, total: int | None) -> None:
    pass


@dataclass(frozen=True)
class Deferred:
    """A drawing whose numbers are worked out only if it is drawn, or sent to another process."""

    draw: Callable[..., None]
    arguments: Callable[[], Iterable[Any]]

    def __call__(self, figure: Figure) -> None:
        self.draw(figure, *self.arguments())

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (self.draw, partial(tuple, tuple(self.arguments())))


class Test(NamedTuple):
    """A row of the table `tests`."""

    test: str
    subject: str
    statistic: float
    df: float | None
    p_value: float
    df_den: float | None = None


def tests_table(rows: Iterable[tuple[Any, ...]]) -> DataFrame:
    from pandas import DataFrame

    tests = [Test(*row) for row in rows]
    cells = [(*test[:4], test.df_den, test.p_value) for test in tests]
    table = DataFrame(cells, columns=[*Test._fields[:4], "df_den", "p_value"])
    table["df_den"] = table.df_den.astype(float)
    return table


def warnings_table(rows: Iterable[tuple[str, str]]) -> DataFrame:
    from pandas import DataFrame

    return DataFrame(list(rows), columns=["code", "message"])


@dataclass(eq=False, repr=False)
class Results(Mapping[str, "DataFrame"]):
    """A command's results. As a mapping, it gives the tables by name."""

    tables: dict[str, DataFrame] = field(default_factory=dict)
    figures: dict[str, Drawing] = field(default_factory=dict)  # drawn on demand
    specs: dict[str, dict[str, Any]] = field(default_factory=dict)
    tests: list[tuple[Any, ...]] = field(default_factory=list)  # rows for the `tests` table
    notes: list[str] = field(default_factory=list)  # how to read the tables
    warnings: list[tuple[str, str]] = field(default_factory=list)
    gate_failed: bool = False
    sections: dict[str, Results] = field(default_factory=dict)  # the parts of a report
    methods: str = ""
    inputs: dict[str, Any] = field(default_factory=dict)  # what it takes to repeat the run

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, code: str, message: str) -> None:
        if (code, message) not in self.warnings:
            self.warnings.append((code, message))

    def __getitem__(self, name: str) -> DataFrame:
        return self.tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"Results({', '.join(self)})"

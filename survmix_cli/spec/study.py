"""The `study` section, and the scenarios that its `$names` stand for."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from survmix_cli.errors import quoted, suggestion
from survmix_cli.spec.fields import (
    Finite,
    Names,
    Positive,
    Probability,
    Section,
    Times,
    Values,
    as_list,
)
from survmix_cli.spec.source import Keys, Source

MOST_SCENARIOS, MOST_ROWS = 10_000, 2_000_000
OUTCOMES = ("time", "event", "lower", "upper", "y", "trials")  # the columns of a simulated response


TrueEffects = Literal["normal", "uniform", "mixture", "exponential", "log-gamma", "lognormal"]
Check = Literal["variances", "gradient", "envelope"]


class Line(Section):
    """One column of a design. It repeats every row so far, or gives each of them a random value."""

    count: Annotated[int, Field(ge=1, le=MOST_ROWS)] | None = None
    levels: Annotated[Names, Field(min_length=1)] | None = None
    values: Values | None = None
    uniform: tuple[Finite, Finite] | None = None
    normal: tuple[Finite, Positive] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Line:
        if sum(value is not None for _, value in self) != 1:
            message = "write a number of units, a list of levels, or one of `values`, `uniform` and `normal`."
            raise ValueError(message)
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("list each level once.")
        return self

    @property
    def size(self) -> int:
        return self.count or len(self.levels or self.values or [None])


def _line(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError("put a list of levels in brackets: `[control, dust]`.")
    if isinstance(value, str):
        return {"count": value}
    return {"levels": value} if isinstance(value, list) else value


class FollowUp(Section):
    end: Positive | None = None
    censored: Annotated[float, Field(ge=0, lt=1)] = 0.0  # the share that `end` is chosen to give
    checked_every: Positive | None = None
    checked_at: Times = ()

    @model_validator(mode="after")
    def _one_schedule(self) -> FollowUp:
        if self.end and self.censored:
            raise ValueError("`censored` chooses the `end`. Keep one.")
        if self.checked_at and (self.end or self.censored or self.checked_every):
            reason = "`checked_at` gives every inspection, and the last is the end."
            raise ValueError(f"{reason} Remove the rest.")
        if self.end and self.checked_every and self.checked_every > self.end:
            message = "follow-up ends before the first inspection. Give both in the same unit."
            raise ValueError(message)
        return self


class Power(Section):
    main_key = "of"

    of: str
    wanted: Probability = 0.8


class Study(Section):
    design: dict[str, Annotated[Line, BeforeValidator(_line)]] = {}
    trials: Annotated[int, Field(ge=1, le=10**9)] | None = None
    follow_up: FollowUp | None = None
    truth: dict[str, Finite] = {}
    effects: TrueEffects = "normal"
    models: Annotated[dict[str, dict[str, Any] | None], Field(max_length=20)] = {}
    checks: Annotated[tuple[Check, ...], BeforeValidator(as_list)] = ()
    scenarios: dict[str, Names] = {}
    replicates: Annotated[int, Field(ge=2, le=1_000_000)] = 1000
    power: Power | None = None

    @model_validator(mode="after")
    def _design_is_sound(self) -> Study:
        if (rows := prod(line.size for line in self.design.values())) > MOST_ROWS:
            message = f"the design has {rows:,} rows; the limit is {MOST_ROWS:,}. Make it smaller."
            raise ValueError(message)
        for name in set(self.design).intersection(OUTCOMES):
            reason = f"{quoted(name)} is the name of a simulated response."
            raise ValueError(f"{reason} Rename that line of `design`.")
        return self


def scenarios(
    written: dict[str, Any], source: Source
) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Yield each scenario's values, and the spec with them in place of their `$names`. The last changes fastest."""
    study = written.get("study")
    grid = study.get("scenarios") if isinstance(study, dict) else None
    axes = {name: as_list(axis) for name, axis in grid.items()} if isinstance(grid, dict) else {}
    place = "study", "scenarios"
    for name, axis in axes.items():
        listed = isinstance(axis, list) and axis and all(isinstance(v, str) for v in axis)
        if not listed or len(set(axis)) < len(axis):
            raise source.error((*place, name), "list its values, each once: `[4, 8]`.")
    if (count := prod(map(len, axes.values()))) > MOST_SCENARIOS:
        raise source.error(place, f"that is {count:,} scenarios; the limit is {MOST_SCENARIOS:,}.")
    for combination in product(*axes.values()):
        values, used = dict(zip(axes, combination, strict=True)), set[str]()
        filled = _filled(written, (), values, used, source) if study else written
        for name in set(axes) - used:
            message = f"nothing uses this. Write `${name}` in the place of a whole value."
            raise source.error((*place, name), message)
        yield values, filled


def _filled(node: Any, keys: Keys, values: dict[str, str], used: set[str], source: Source) -> Any:
    if isinstance(node, dict):
        return {k: _filled(item, (*keys, k), values, used, source) for k, item in node.items()}
    if isinstance(node, list):
        return [_filled(item, (*keys, i), values, used, source) for i, item in enumerate(node)]
    if not (isinstance(node, str) and node.startswith("$") and node[1:].isidentifier()):
        return node
    if (name := node[1:]) not in values:
        mend = suggestion(name, values, "names")
        raise source.error(keys, f"{quoted(name)} is not in `study.scenarios`. {mend}")
    used.add(name)
    return values[name]

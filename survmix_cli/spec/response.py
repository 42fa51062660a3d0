"""The `response` section, in each of its forms."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator, model_validator

from survmix_cli.spec.fields import Names, Positive, Section, Time

CONSTANT = re.compile(r"[-+]?\d[-+\d./: T]*(Z|(?<=\d )[A-Z]{3,5})?")  # a number, or a date


def _flag(value: Any) -> Any:
    if isinstance(value, str):
        return {"column": value}
    if isinstance(value, dict) and len(value) == 1 and None not in value.values():
        ((column, values),) = value.items()
        return {"column": column, "values": values}
    raise ValueError("give a column of 1 and 0, or one column and its values: `{status: [2, 3]}`.")


def _losses(value: Any) -> Any:
    return {value: None} if isinstance(value, str) else value


class Flag(Section):
    column: str
    values: Names | None = None


def _complementary(one: Flag, two: Flag) -> bool:
    disjoint = one.values and two.values and set(one.values).isdisjoint(two.values)
    return one.column == two.column and bool(disjoint)


FlagColumn = Annotated[Flag, BeforeValidator(_flag, json_schema_input_type=str | dict[str, Names])]
TimeFormat = Literal["d/m/y", "m/d/y", "y/m/d", "h:mm", "m:ss", "h.mm", "m.ss", "decimal"]
LOSSES = BeforeValidator(_losses, json_schema_input_type=str | dict[str, Time])
CLOCK_KEYS = {"start", "time_unit", "time_format", "censor_at"}
COUNT_KEYS = {"counts", "empty", "at_start", "survivors", "unit", "lost", "censor_at"}
FORMS = {  # the key that marks each form, then the keys that it needs and those that it allows
    "inspections": ({"counts"}, COUNT_KEYS),
    "count": ({"time", "counts", "unit"}, COUNT_KEYS | CLOCK_KEYS),
    "lower": ({"upper"}, CLOCK_KEYS | {"entry"}),
    "upper": ({"lower"}, set[str]()),
    "successes": (set[str](), {"trials", "failures"}),
    "failures": ({"trials"}, set[str]()),
    "time": (set[str](), CLOCK_KEYS | {"event", "censored", "entry", "checked_every"}),
}


class Response(Section):
    main_key = "time"

    time: str | None = None
    event: FlagColumn | None = None
    censored: FlagColumn | None = None
    entry: str | None = None
    lower: str | None = None
    upper: str | None = None
    checked_every: Positive | None = None
    censor_at: Positive | None = None
    start: str | None = None
    end: str | None = None
    time_unit: Literal["seconds", "minutes", "hours", "days", "weeks"] | None = None
    time_format: TimeFormat | None = None
    successes: str | None = None
    trials: str | None = None
    failures: str | None = None
    inspections: dict[str, Time] = {}
    count: str | None = None
    counts: Literal["new", "cumulative", "alive"] | None = None
    empty: Literal["missed", "zero"] | None = None
    unit: Names = ()
    at_start: str | None = None
    survivors: str | None = None
    lost: Annotated[dict[str, Time | None], LOSSES] = {}

    @property
    def clock_column(self) -> str | None:
        return self.time or self.end

    @property
    def out_of_trials(self) -> bool:
        return bool(self.successes or self.failures)

    @property
    def name(self) -> str:
        """The name of what was counted or measured."""
        return self.successes or (f"not {self.failures}" if self.failures else str(self.time))

    @property
    def is_bare(self) -> bool:
        """Whether the response is just one column, which could be times or any other numbers."""
        return self.model_fields_set == {"time"}

    def column(self, key: str) -> str | None:
        """The column that this key names, if it does not give a number or a date itself."""
        value = getattr(self, key)
        return value if value and not CONSTANT.fullmatch(value) else None

    @field_validator("time")
    @classmethod
    def _not_as_in_r(cls, value: str | None) -> str | None:
        if value and re.match(r"(survival::)?Surv\(", value):
            names = [*re.findall(r"[^\W\d][\w.]*", value.split("(", 1)[1]), "day", "dead"]
            keys: tuple[str, ...] = ("lower", "upper")
            if "interval" not in value:
                keys = ("entry", "time", "event") if value.count(",") == 2 else ("time", "event")
            mend = ", ".join(f"{key}: {name}" for key, name in zip(keys, names, strict=False))
            raise ValueError(f"write `response: {{{mend}}}` in place of `Surv(…)`.")
        if value and value.startswith("cbind("):
            message = "write `response: {successes: dead, failures: alive}` in place of `cbind(…)`."
            raise ValueError(message)
        return value

    @model_validator(mode="after")
    def _one_form(self) -> Response:
        given = {key for key in type(self).model_fields if getattr(self, key)}
        if "end" in given and ("time" in given or "start" not in given):
            raise ValueError("`end` goes with `start`, in place of `time`.")
        given = {"time" if key == "end" else key for key in given}
        if (form := next((key for key in FORMS if key in given), None)) is None:
            message = "name the columns, as in `{time: day, event: dead}` or `{successes: dead, trials: n}`."
            raise ValueError(message)
        if form == "successes" and bool(self.trials) == bool(self.failures):
            message = "`successes` needs either `trials` (a column or a number) or `failures`."
            raise ValueError(message)
        self._require_column_or_count("trials")
        if form == "time" and "counts" in given:
            raise ValueError("name the column that holds the counts, as in `count: dead`.")
        needs, allows = FORMS[form]
        if lacking := sorted(needs - given):
            mend = " (new, cumulative or alive)" if lacking[-1] == "counts" else ""
            raise ValueError(f"`{form}` needs `{'`, `'.join(lacking)}`{mend}. Add what is missing.")
        if form == "inspections" and "start" in given:
            raise ValueError(
                "`inspections` are times since the start, alike for every unit, so remove `start`. If units "
                "began on different days, give a row for each unit and inspection, with `count` and `start`."
            )
        if extra := sorted(given - needs - allows - {form}):
            message = f"`{form}` does not go with `{'`, `'.join(extra)}`. Remove one or the other."
            raise ValueError(message)
        if self.event and self.censored and not _complementary(self.event, self.censored):
            reason = "`event` and `censored` go together only as two lists of one column's values."
            raise ValueError(f"{reason} Keep one.")
        return self._sound_counts() if self.counts else self

    def _require_column_or_count(self, key: str) -> None:
        value = getattr(self, key)
        if value and not self.column(key) and not re.fullmatch(r"[1-9]\d{0,8}", value):
            raise ValueError(f"`{key}` is a column, or a whole number above 0.")

    def _sound_counts(self) -> Response:
        if self.survivors and (self.at_start or self.counts == "alive"):
            raise ValueError("the other keys already tell the survivors. Remove `survivors`.")
        if not (self.at_start or self.survivors or self.counts == "alive"):
            message = "say how many there were: add `at_start` (a column or number) or `survivors`."
            raise ValueError(message)
        self._require_column_or_count("at_start")
        times, losses = list(self.inspections.values()), list(self.lost.values())
        if len(set(times)) < len(times):
            raise ValueError("two inspections have the same time. Give each its own.")
        if self.inspections and set(losses) - set(times):
            message = "give each column of losses its inspection's time: `lost: {lost7: 7}`."
            raise ValueError(message)
        if self.count and losses not in ([], [None]):
            raise ValueError("`lost` is one column here, as in `lost: escaped`.")
        return self

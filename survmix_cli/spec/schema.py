"""The keys of a spec."""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    field_validator,
    model_validator,
)

from survmix_cli.errors import quoted, suggestion
from survmix_cli.families import CATALOGUE
from survmix_cli.spec.formula import NAME, Formula, parse_formula

PREDICTORS = ("location", "scale", "shape")
UNIT = "unit"  # a count sheet's cage or dish, as a grouping factor
CONSTANT = re.compile(r"[-+]?\d[-\d./: T]*")
MOST_POINTS = 201
MOST_SIMULATIONS = 100_000


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _keyed(value: Any) -> Any:
    value = _listed(value)
    names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return dict.fromkeys(value) if names else value


def _formula(value: Any) -> Formula:
    terms = _listed(value)
    if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
        raise ValueError("write a formula, such as `species * dose`, or a list of terms.")
    return parse_formula(" + ".join(terms) or "1")


def _distribution(value: Any) -> str:
    if not isinstance(value, str) or value not in CATALOGUE:
        mend = suggestion(str(value), CATALOGUE, "distributions")
        raise ValueError(f"{quoted(value)} is not a distribution. {mend}")
    return value


def _group(value: Any) -> Formula:
    if isinstance(value, str) and "|" in value:
        group = value.split("|")[-1].strip(" )")
        raise ValueError(
            f"write just the group, `{group}`; for a slope, `{{group: {group}, location: 1 + x}}`."
        )
    plain = (
        isinstance(value, str) and not set(value) & set(":/`+*") and not re.fullmatch(NAME, value)
    )
    formula = _formula(f"`{value}`" if plain else value)
    operators = {word for word in formula.skeleton.split() if not word.startswith("v")}
    if formula.offsets or operators - {":", "/"} or any(v.expression for v in formula.variables):
        raise ValueError("a group is `cage`, `block:plot` or `block/plot`. List others separately.")
    return formula


def _flag(value: Any) -> Any:
    if isinstance(value, str):
        return {"column": value}
    if isinstance(value, dict) and len(value) == 1 and None not in value.values():
        ((column, values),) = value.items()
        return {"column": column, "values": values}
    raise ValueError("give a column of 1 and 0, or one column and its values: `{status: [2, 3]}`.")


def _by_predictor(value: Any) -> Any:
    return value if isinstance(value, dict) else {"any": value}


def _losses(value: Any) -> Any:
    return {value: None} if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Terms = Annotated[Formula, PlainValidator(_formula, json_schema_input_type=str | list[str])]
ByPredictor = dict[Literal["any", "location", "scale", "shape"], Terms]
TermsByPredictor = Annotated[
    ByPredictor, BeforeValidator(_by_predictor, json_schema_input_type=Terms | ByPredictor)
]
Levels = dict[str, Names | None]
Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)
    main_key: ClassVar[str | None] = None  # the section may be written as just this key's value

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {cls.main_key: value} if cls.main_key and isinstance(value, str) else value


class Data(Section):
    main_key = "path"

    path: Annotated[str, Field(min_length=1)]
    sheet: str | None = None
    factors: Annotated[Levels, BeforeValidator(_keyed, json_schema_input_type=Names | Levels)] = {}
    subset: dict[str, Names] = {}
    weights: str | None = None
    pool: dict[str, tuple[Names, ...]] = {}
    complete: Names = ()
    decimal: Literal[".", ","] | None = None

    @field_validator("factors", "subset")
    @classmethod
    def _each_once(cls, columns: Levels) -> Levels:
        for name, values in columns.items():
            if values is not None and (not values or len(set(values)) < len(values)):
                raise ValueError(f"list the values of {quoted(name)}, each once.")
        return columns


class Flag(Section):
    column: str
    values: Names | None = None


FlagColumn = Annotated[Flag, BeforeValidator(_flag, json_schema_input_type=str | dict[str, Names])]
CLOCK_KEYS = {"start", "time_unit", "time_format", "censor_at"}
COUNT_KEYS = {"counts", "empty", "at_start", "survivors", "unit", "lost", "censor_at"}
FORMS = {  # the key that marks each form, then the keys that it needs and those that it allows
    "inspections": ({"counts"}, COUNT_KEYS),
    "count": ({"time", "counts", "unit"}, COUNT_KEYS | CLOCK_KEYS),
    "lower": ({"upper"}, CLOCK_KEYS | {"entry"}),
    "upper": ({"lower"}, set[str]()),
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
    time_format: Literal["d/m/y", "m/d/y", "y/m/d", "h:mm", "m:ss"] | None = None
    inspections: dict[str, Time] = {}
    count: str | None = None
    counts: Literal["new", "cumulative", "alive"] | None = None
    empty: Literal["missed", "zero"] | None = None
    unit: Names = ()
    at_start: str | None = None
    survivors: str | None = None
    lost: Annotated[
        dict[str, Time | None],
        BeforeValidator(_losses, json_schema_input_type=str | dict[str, Time]),
    ] = {}

    @property
    def clock_column(self) -> str | None:
        return self.time or self.end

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
        return value

    @model_validator(mode="after")
    def _one_form(self) -> Response:
        given = {key for key in type(self).model_fields if getattr(self, key)}
        if "end" in given and ("time" in given or "start" not in given):
            raise ValueError("`end` goes with `start`, in place of `time`.")
        given = {"time" if key == "end" else key for key in given}
        if (form := next((key for key in FORMS if key in given), None)) is None:
            raise ValueError("name the column of times: `{time: day, event: dead}`.")
        if form == "time" and "counts" in given:
            raise ValueError("name the column that holds the counts, as in `count: dead`.")
        needs, allows = FORMS[form]
        if lacking := sorted(needs - given):
            mend = " (new, cumulative or alive)" * ("counts" in lacking[-1:])
            raise ValueError(f"`{form}` needs `{'`, `'.join(lacking)}`{mend}. Add what is missing.")
        if extra := sorted(given - needs - allows - {form}):
            raise ValueError(
                f"`{form}` does not go with `{'`, `'.join(extra)}`. Remove one or the other."
            )
        if self.event and self.censored:
            raise ValueError("`event` and `censored` say the same thing. Keep one.")
        return self._sound_counts() if self.counts else self

    def _sound_counts(self) -> Response:
        if self.survivors and (self.at_start or self.counts == "alive"):
            raise ValueError("the other keys already tell the survivors. Remove `survivors`.")
        if not (self.at_start or self.survivors or self.counts == "alive"):
            raise ValueError(
                "say how many there were: add `at_start` (a column or number) or `survivors`."
            )
        if (
            self.at_start
            and not self.column("at_start")
            and not re.fullmatch(r"[1-9]\d{0,8}", self.at_start)
        ):
            raise ValueError("`at_start` is a column, or a whole number above 0.")
        times, losses = list(self.inspections.values()), list(self.lost.values())
        if len(set(times)) < len(times):
            raise ValueError("two inspections have the same time. Give each its own.")
        if self.inspections and set(losses) - set(times):
            raise ValueError(
                "give each column of losses its inspection's time: `lost: {lost7: 7}`."
            )
        if self.count and losses not in ([], [None]):
            raise ValueError("`lost` is one column here, as in `lost: escaped`.")
        return self


class Predictors(Section):
    location: Terms | None = None
    scale: Terms | None = None
    shape: Terms | None = None

    def formulas(self) -> dict[str, Formula]:
        """The predictors that were written down."""
        return {name: getattr(self, name) for name in PREDICTORS if getattr(self, name)}


class Random(Predictors):
    main_key = "group"

    group: Annotated[Formula, PlainValidator(_group, json_schema_input_type=str)]
    correlated: bool = True
    distribution: Literal["normal"] = "normal"

    def varying(self) -> dict[str, Formula]:
        return self.formulas() or {"location": parse_formula("1")}


class Method(Section):
    main_key = "name"

    name: Literal["ml", "quadrature", "laplace"]
    points: Annotated[int, Field(ge=1, le=MOST_POINTS)] | None = None
    adaptive: bool = True
    df: Literal["containment", "asymptotic"] = "containment"

    @model_validator(mode="after")
    def _options_apply(self) -> Method:
        if self.name != "quadrature" and (self.points or not self.adaptive):
            raise ValueError("`points` and `adaptive` belong to `name: quadrature`. Remove them.")
        if self.points == 1 and not self.adaptive:
            raise ValueError("one fixed point ignores the random effects. Use more, or `laplace`.")
        return self


class Select(Section):
    alpha: Probability = 0.05
    keep: TermsByPredictor = {}
    add: TermsByPredictor = {}
    merge: Names = ()
    joint: bool = False


class Envelope(Section):
    simulations: Annotated[int, Field(ge=1, le=MOST_SIMULATIONS)] = 99
    level: Probability = 0.95
    residual: Literal["deviance", "quantile"] = "deviance"

    @model_validator(mode="after")
    def _can_reject(self) -> Envelope:
        if (self.simulations + 1) * (1 - self.level) < 1 - 1e-9:
            least = -int(-(1 / (1 - self.level) - 1 - 1e-6) // 1)
            raise ValueError(
                f"with {self.simulations} simulations no model could fail at level {self.level}. "
                f"Use at least {least}."
            )
        return self


Times = Annotated[
    tuple[Positive, ...],
    BeforeValidator(_listed, json_schema_input_type=float | list[float]),
    Field(max_length=1000),
]
Shares = Annotated[
    tuple[Probability, ...],
    BeforeValidator(_listed, json_schema_input_type=float | list[float]),
    Field(min_length=1, max_length=100),
]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Values = Annotated[
    tuple[Finite, ...],
    BeforeValidator(_listed, json_schema_input_type=float | list[float]),
    Field(min_length=1),
]
Distribution = Annotated[str, PlainValidator(_distribution, json_schema_input_type=str)]


class Describe(Section):
    by: Names | None = None
    times: Times = ()
    quantiles: Shares = (0.5,)


class Predict(Describe):
    quantiles: Shares = (0.5, 0.9)
    at: dict[str, Values] = {}
    data: str | None = None
    horizon: Positive | None = None

    @model_validator(mode="after")
    def _one_source_of_rows(self) -> Predict:
        if self.data and (self.by or self.at):
            raise ValueError(
                "the rows of `data` take the place of `by` and `at`. Keep one or the other."
            )
        return self


class Means(Section):
    of: Names = ()
    by: Names = ()
    at: dict[str, Values] = {}
    compare: Literal["pairwise", "control", "none"] = "pairwise"
    adjust: Literal["tukey", "dunnett", "holm", "none"] | None = None
    contrasts: dict[str, dict[str, Finite]] = {}

    @property
    def adjustment(self) -> str:
        return self.adjust or ("dunnett" if self.compare == "control" else "tukey")

    @model_validator(mode="before")
    @classmethod
    def _dunnett_means_control(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if value.get("compare") == "dunnett":
            return {"adjust": "dunnett"} | value | {"compare": "control"}
        return {"compare": "control"} | value if value.get("adjust") == "dunnett" else value

    @model_validator(mode="after")
    def _adjustment_suits(self) -> Means:
        suited = {"tukey": "pairwise", "dunnett": "control"}.get(self.adjust or "", self.compare)
        if suited != self.compare:
            raise ValueError(
                f"`adjust: {self.adjust}` is for `compare: {suited}`. Change one, or use `holm`."
            )
        if both := set(self.of) & set(self.by):
            raise ValueError(f"{quoted(min(both))} is in both `of` and `by`. Keep it in one.")
        for name, weights in self.contrasts.items():
            size = sum(map(abs, weights.values()))
            if not size or abs(sum(weights.values())) > 1e-4 * size:
                raise ValueError(
                    f"the weights of {quoted(name)} must sum to zero, as in `{{A: 0.5, B: 0.5, water: -1}}`."
                )
        return self


class Compare(Section):
    distributions: Annotated[tuple[Distribution, ...], BeforeValidator(_listed)] = ()


class Diagnose(Section):
    sensitivity: Literal["resample", "perturb", "none"] = "resample"
    replicates: Annotated[int, Field(ge=2, le=MOST_SIMULATIONS)] = 200
    noise: Annotated[float, Field(gt=0, le=1)] = 0.05


class Spec(Predictors):
    data: Data
    response: Response
    distribution: Distribution | None = None
    random: Annotated[
        tuple[Random, ...],
        BeforeValidator(
            lambda v: [v] if isinstance(v, str | dict) else v,
            json_schema_input_type=Random | list[Random],
        ),
    ] = ()
    method: Method | None = None
    select: Select = Select()
    envelope: Envelope = Envelope()
    describe: Describe = Describe()
    predict: Predict = Predict()
    means: Means = Means()
    compare: Compare = Compare()
    diagnose: Diagnose = Diagnose()
    control: Annotated[dict[str, str], Field(max_length=1)] = {}
    seed: Annotated[int, Field(ge=0)] = 1

    @property
    def predictors(self) -> tuple[str, ...]:
        return CATALOGUE[self.distribution].predictors if self.distribution else PREDICTORS

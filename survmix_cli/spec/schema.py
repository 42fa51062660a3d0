"""The keys of a spec."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from survmix_cli.errors import quoted, suggestion
from survmix_cli.families import CATALOGUE
from survmix_cli.spec.formula import Formula, parse_formula

PREDICTORS = ("location", "scale", "shape")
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
    plain = isinstance(value, str) and not set(value) & set(":/`+*")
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


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Terms = Annotated[Formula, PlainValidator(_formula, json_schema_input_type=str | list[str])]
TermsByPredictor = Annotated[
    dict[Literal["any", "location", "scale", "shape"], Terms], BeforeValidator(_by_predictor)
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


def shorthand(key: str) -> Any:
    """Lets a section be written as just the value of its main key."""

    def expand(value: Any) -> Any:
        return {key: value} if isinstance(value, str) else value

    return model_validator(mode="before")(staticmethod(expand))


class Data(Section):
    path: Annotated[str, Field(min_length=1)]
    factors: Annotated[dict[str, Names | None], BeforeValidator(_keyed)] = {}
    subset: dict[str, Names] = {}
    weights: str | None = None
    pool: dict[str, tuple[Names, ...]] = {}
    complete: Names = ()
    decimal: Literal[".", ","] | None = None

    _short = shorthand("path")


class Flag(Section):
    column: str
    values: Names | None = None


class Response(Section):
    time: str | None = None
    event: Annotated[Flag, BeforeValidator(_flag)] | None = None
    censored: Annotated[Flag, BeforeValidator(_flag)] | None = None
    entry: str | None = None
    lower: str | None = None
    upper: str | None = None
    checked_every: Positive | None = None
    censor_at: Positive | None = None

    _short = shorthand("time")

    @model_validator(mode="after")
    def _one_form(self) -> Response:
        if self.lower or self.upper:
            if not (self.lower and self.upper):
                raise ValueError("`lower` and `upper` go together. Add the missing one.")
            for key in ("time", "event", "censored", "checked_every"):
                if getattr(self, key):
                    raise ValueError(f"`lower` and `upper` say it all. Remove `{key}`.")
        elif not self.time:
            raise ValueError("name the column of times: `{time: day, event: dead}`.")
        if self.event and self.censored:
            raise ValueError("`event` and `censored` say the same thing. Keep one.")
        return self


class Predictors(Section):
    location: Terms | None = None
    scale: Terms | None = None
    shape: Terms | None = None

    def formulas(self) -> dict[str, Formula]:
        """The predictors that were written down."""
        return {name: getattr(self, name) for name in PREDICTORS if getattr(self, name)}


class Random(Predictors):
    group: Annotated[Formula, PlainValidator(_group, json_schema_input_type=str)]
    correlated: bool = True
    distribution: Literal["normal"] = "normal"

    _short = shorthand("group")

    def varying(self) -> dict[str, Formula]:
        return self.formulas() or {"location": parse_formula("1")}


class Method(Section):
    name: Literal["ml", "quadrature", "laplace"]
    points: Annotated[int, Field(ge=1, le=MOST_POINTS)] | None = None
    adaptive: bool = True
    df: Literal["containment", "asymptotic"] = "containment"

    _short = shorthand("name")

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


class Spec(Predictors):
    data: Data
    response: Response
    distribution: Annotated[str, PlainValidator(_distribution, json_schema_input_type=str)]
    random: Annotated[
        tuple[Random, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | dict) else v)
    ] = ()
    method: Method | None = None
    select: Select = Select()
    envelope: Envelope = Envelope()
    seed: Annotated[int, Field(ge=0)] = 1

    @property
    def predictors(self) -> tuple[str, ...]:
        return CATALOGUE[self.distribution].predictors

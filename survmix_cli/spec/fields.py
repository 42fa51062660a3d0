"""The kinds of value that a spec's keys take, with their short forms."""

import re
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from survmix_cli.errors import quoted, suggestion
from survmix_cli.families import CATALOGUE, FLEXIBLE_LAWS, FRAILTIES
from survmix_cli.spec.formula import NAME, Formula, parse_formula

NO_SCORES = "Scores on a scale are not covered. Count those past one score, as `binomial`."
ALIASES = {
    "gaussian": "Write `normal`.",
    "quasibinomial": "Write `binomial`, and add the line `quasi: true`.",
    "quasipoisson": "Write `poisson`, and add the line `quasi: true`.",
    **dict.fromkeys(("negbin", "nbinom2", "nb"), "Write `negative-binomial`."),
    **dict.fromkeys(("logistic", "binary", "bernoulli"), "Write `binomial`."),
    **dict.fromkeys(("ordinal", "multinomial"), NO_SCORES),
}


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def as_mapping(value: Any) -> Any:
    value = as_list(value)
    names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return dict.fromkeys(value) if names else value


def _formula(value: Any) -> Formula:
    terms = as_list(value)
    if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
        raise ValueError("write a formula, such as `species * dose`, or a list of terms.")
    return parse_formula(" + ".join(terms) or "1")


def _distribution(value: Any, known: Collection[str] = CATALOGUE) -> str:
    if not isinstance(value, str) or value not in known:
        mend = suggestion(str(value), known, "distributions")
        mend = ALIASES.get(str(value).casefold(), mend)
        if value in FRAILTIES:
            mend = f"For a frailty, write `distribution: cox` and `random: [{{group: cage, distribution: {value}}}]`."
        if value in FLEXIBLE_LAWS:
            mend = "It is for random effects: name it in `random`, or in `compare.effects`."
        raise ValueError(f"{quoted(value)} is not a distribution. {mend}")
    return value


def as_group(value: Any) -> Formula:
    if isinstance(value, str) and "|" in value:
        group = value.split("|")[-1].strip(" )")
        slope = f"{{group: {group}, location: 1 + x}}"
        raise ValueError(f"write just the group, `{group}`; for a slope, `{slope}`.")
    if isinstance(value, str) and not set(value) & set(":/`+*") and not re.fullmatch(NAME, value):
        value = f"`{value}`"
    formula = _formula(value)
    operators = {word for word in formula.skeleton.split() if not word.startswith("v")}
    if formula.offsets or operators - {":", "/"} or any(v.expression for v in formula.variables):
        raise ValueError("a group is `cage`, `block:plot` or `block/plot`. List others separately.")
    return formula


def _by_predictor(value: Any) -> Any:
    return value if isinstance(value, dict) else {"any": value}


Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Terms = Annotated[Formula, PlainValidator(_formula, json_schema_input_type=str | list[str])]
Predictor = Literal[
    "location", "hazard", "scale", "shape", "incidence", "zero_inflation", "natural_mortality"
]
ByPredictor = dict[Literal["any", Predictor], Terms]
TermsByPredictor = Annotated[
    ByPredictor, BeforeValidator(_by_predictor, json_schema_input_type=Terms | ByPredictor)
]
Group = Annotated[Formula, PlainValidator(as_group, json_schema_input_type=str)]
Levels = dict[str, Names | None]
Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
ONE_OR_MORE = BeforeValidator(as_list, json_schema_input_type=float | list[float])
Times = Annotated[tuple[Positive, ...], ONE_OR_MORE, Field(max_length=1000)]
Shares = Annotated[tuple[Probability, ...], ONE_OR_MORE, Field(min_length=1, max_length=100)]
Values = Annotated[tuple[Finite, ...], ONE_OR_MORE, Field(min_length=1)]
Distribution = Annotated[str, PlainValidator(_distribution, json_schema_input_type=str)]
_candidate = partial(_distribution, known=(*CATALOGUE, *FRAILTIES))
Candidate = Annotated[str, PlainValidator(_candidate, json_schema_input_type=str)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, defer_build=True
    )
    main_key: ClassVar[str | None] = None  # the section may be written as just this key's value

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {cls.main_key: value} if cls.main_key and isinstance(value, str) else value

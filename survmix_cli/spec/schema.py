"""A spec, its sections that state the data and the model, and its JSON Schema for editors."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from survmix_cli.errors import quoted
from survmix_cli.families import CATALOGUE, FLEXIBLE_LAWS
from survmix_cli.spec import commands
from survmix_cli.spec.fields import (
    Distribution,
    Group,
    Levels,
    Names,
    Predictor,
    Section,
    Terms,
    as_list,
    as_mapping,
)
from survmix_cli.spec.formula import Formula, parse_formula
from survmix_cli.spec.method import Method
from survmix_cli.spec.response import Response
from survmix_cli.spec.study import Study

PREDICTORS: tuple[str, ...] = get_args(Predictor)
EXTRAS = PREDICTORS[4:]  # the predictors that a spec adds to a distribution's own
UNIT = "unit"  # a count sheet's cage or dish, as a grouping factor
EACH_ROW = "each_row"  # a grouping that gives every row an effect of its own

Assumption = Literal[
    "independent",
    "exact-times",
    "new-counts",
    "raw-offset",
    "no-natural-mortality",
    "proportional-hazards",
    "all",
]
ASSUMED = BeforeValidator(as_list, json_schema_input_type=Assumption | list[Assumption])
FixedShape = Literal["gamma", "beta", "inverse-gaussian", "positive-stable", "pvf"]
FreeShape = Literal["log-gamma", "skew-normal", "mixture"]
Factors = Annotated[Levels, BeforeValidator(as_mapping, json_schema_input_type=Names | Levels)]
SCALAR = {"type": ["string", "number", "boolean"]}  # an editor reads `1` and `yes` as it likes
SCENARIO = {"type": "string", "pattern": r"^\$"}  # a study's $name


class Data(Section):
    main_key = "path"

    path: Annotated[str, Field(min_length=1)]
    sheet: str | None = None
    factors: Factors = {}
    numbers: Names = ()
    subset: dict[str, Names] = {}
    weights: str | None = None
    pool: dict[str, tuple[Names, ...]] = {}
    complete: Names = ()
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError, ValueError:
            message = "is not an encoding of text. Use one such as utf-8, cp1251 or shift_jis."
            raise ValueError(f"{quoted(name)} {message}") from None
        return name

    @model_validator(mode="after")
    def _numbers_or_factors(self) -> Data:
        for name in set(self.numbers) & set(self.factors):
            raise ValueError(f"{quoted(name)} is in both `numbers` and `factors`. Keep it in one.")
        return self

    @field_validator("factors", "subset")
    @classmethod
    def _each_once(cls, columns: Levels) -> Levels:
        for name, values in columns.items():
            if values is not None and (not values or len(set(values)) < len(values)):
                raise ValueError(f"list the values of {quoted(name)}, each once.")
        return columns


class Predictors(Section):
    location: Terms | None = None
    hazard: Terms | None = None
    scale: Terms | None = None
    shape: Terms | None = None
    incidence: Terms | None = None
    zero_inflation: Terms | None = None
    natural_mortality: Terms | None = None

    def formulas(self) -> dict[str, Formula]:
        """The predictors that were written down."""
        return {name: getattr(self, name) for name in PREDICTORS if getattr(self, name)}


class Random(Predictors):
    main_key = "group"

    group: Group
    correlated: bool = True
    distribution: Literal["normal", FixedShape, FreeShape] = "normal"
    power: Annotated[float, Field(gt=-1, le=100)] | None = None

    def varying(self, main: str) -> dict[str, Formula]:
        return self.formulas() or {main: parse_formula("1")}

    @model_validator(mode="after")
    def _power_goes_with_pvf(self) -> Random:
        if self.distribution == "pvf" and self.power is None:
            message = "`pvf` needs a `power` above −1: −0.5 is the inverse Gaussian, 0 the gamma."
            raise ValueError(message)
        if self.distribution != "pvf" and self.power is not None:
            raise ValueError("`power` belongs to `distribution: pvf`. Remove it.")
        return self


class Transform(Section):
    main_key = "name"

    name: Literal["angular", "log", "sqrt", "logit", "piepho"] = "piepho"
    piepho: Annotated[float, Field(ge=-50, le=50)] | None = None

    @model_validator(mode="after")
    def _delta_is_piephos(self) -> Transform:
        if self.name != "piepho" and self.piepho is not None:
            raise ValueError("give either a `name` or `piepho: δ`.")
        return self

    @property
    def free(self) -> bool:
        """Whether δ is a parameter of the model."""
        return self.name == "piepho" and self.piepho is None


class EstimatedTransform(Transform):
    """Piepho's transformation with δ at its estimate."""

    @property
    def free(self) -> bool:
        return True


class Spec(Predictors):
    data: Data
    response: Response
    distribution: Distribution | None = None
    random: Annotated[
        tuple[Random, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | dict) else v)
    ] = ()
    link: Literal["logit", "probit", "cloglog", "log", "identity", "inverse", "sqrt"] | None = None
    quasi: bool = False
    transform: Transform | None = None
    ties: Literal["efron", "breslow", "grouped"] | None = None
    strata: Names = ()
    method: Method | None = None
    select: commands.Select = commands.Select()
    envelope: commands.Envelope = commands.Envelope()
    describe: commands.Describe = commands.Describe()
    predict: commands.Predict = commands.Predict()
    means: commands.Means = commands.Means()
    compare: commands.Compare = commands.Compare()
    diagnose: commands.Diagnose = commands.Diagnose()
    study: Study | None = None
    control: dict[str, str] = {}
    assume: Annotated[tuple[Assumption, ...], ASSUMED] = ()
    selected: commands.Selected | None = None
    seed: Annotated[int, Field(ge=0)] = 1

    def assumes(self, assumption: Assumption) -> bool:
        return assumption in self.assume or "all" in self.assume

    @property
    def predictors(self) -> tuple[str, ...]:
        if not self.distribution:
            return PREDICTORS
        names = CATALOGUE[self.distribution].predictors
        names += ("scale",) * (self.quasi and names == ("location",))
        return names + self.extras

    @property
    def extras(self) -> tuple[str, ...]:
        """The predictors that this spec adds to its distribution's own."""
        return tuple(name for name in EXTRAS if getattr(self, name))

    @property
    def kind(self) -> str:
        """The kind of response and model, which decides the Outcome."""
        if not self.is_lifetime:
            return "quasi" if self.quasi else "values"
        if self.frailty:
            stable = self.frailty.distribution == "positive-stable"
            return "stable frailty" if stable else "shared frailty"
        return ("cox" if self.is_cox else "times") + " with cure" * bool(self.incidence)

    @property
    def support(self) -> str:
        """The kind of value that the response takes."""
        if self.distribution:
            return CATALOGUE[self.distribution].support
        return "trials" if self.response and self.response.out_of_trials else "lifetime"

    @property
    def is_lifetime(self) -> bool:
        return self.support == "lifetime"

    @property
    def is_linear(self) -> bool:
        """Whether the response is normal, and its random effects just add to it."""
        added = all(set(entry.varying("location")) == {"location"} for entry in self.random)
        plain = self.distribution == "normal" and self.link in (None, "identity")
        return plain and added and not self.flexible

    @property
    def is_cox(self) -> bool:
        return self.distribution == "cox"

    @property
    def main(self) -> str:
        """The predictor that a bare random effect, a mean or an added term belongs to."""
        return self.predictors[0]

    @property
    def frailty(self) -> Random | None:
        """In a Cox model, the entry of `random` whose effect is not normal."""
        return self._not_normal if self.is_cox else None

    @property
    def conjugate(self) -> Random | None:
        """In a model of counts or proportions, the entry of `random` whose effect is conjugate."""
        return None if self.is_lifetime else self._not_normal

    @property
    def _not_normal(self) -> Random | None:
        others = ("normal", *FLEXIBLE_LAWS)
        return next((entry for entry in self.random if entry.distribution not in others), None)

    @property
    def flexible(self) -> bool:
        """Whether some effect's distribution has a shape to estimate."""
        return any(entry.distribution in FLEXIBLE_LAWS for entry in self.random)

    def with_law(self, name: str) -> dict[str, Any]:
        """The change that gives every random effect this distribution."""
        return {"random": tuple(e.model_copy(update={"distribution": name}) for e in self.random)}

    @property
    def lacks_likelihood(self) -> bool:
        """Whether no method gives this model a likelihood."""
        return bool(self.quasi or self.cluster or self.conjugate)

    def fitted_by(self, method: Method) -> dict[str, Any]:
        """The changes that give this model to another method."""
        random = () if method.cluster else self.random
        return {"method": method, "random": random, "compare": commands.Compare()}

    @property
    def cluster(self) -> Formula | None:
        return self.method.cluster if self.method else None


def json_schema() -> dict[str, Any]:
    document = Spec.model_json_schema()
    for name, section in document["$defs"].items():
        if main_key := getattr(globals().get(name), "main_key", None):
            document["$defs"][name] = {"anyOf": [section["properties"][main_key], section]}
    # Some versions of pydantic fail on a model inside `json_schema_input_type`, so these are here.
    line, random = document["$defs"]["Line"], document["properties"]["random"]
    document["properties"]["random"] = {"anyOf": [random["items"], random]}
    document["$defs"]["Line"] = {"anyOf": [SCALAR, {"type": "array", "items": SCALAR}, line]}
    document["properties"]["distribution"] = {"enum": list(CATALOGUE)}
    document["anyOf"] = [{"required": document.pop("required")}, {"required": ["study"]}]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "survmix spec"}
    return head | _loosened(document)


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {k: _loosened(v) for k, v in node.items() if k != "title" and v not in (None, {}, [])}
    if kept.get("type") in ("number", "integer") or "enum" in kept:
        return {"anyOf": [kept, SCENARIO]}
    return kept | SCALAR if kept.get("type") == "string" else kept

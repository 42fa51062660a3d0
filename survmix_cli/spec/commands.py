"""The sections of a spec that belong to a single command."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from survmix_cli.errors import quoted
from survmix_cli.spec.fields import (
    Candidate,
    Finite,
    Names,
    Positive,
    Predictor,
    Probability,
    Section,
    Shares,
    TermsByPredictor,
    Times,
    Values,
    as_list,
)
from survmix_cli.spec.method import MOST_SIMULATIONS, Method

EffectDistribution = Literal["normal", "log-gamma", "skew-normal", "mixture"]


class Select(Section):
    alpha: Probability = 0.05
    keep: TermsByPredictor = {}
    add: TermsByPredictor = {}
    merge: Names = ()
    joint: bool = False


class Selected(Section):
    """How `select` came to this model. It writes the section, so that later reports can say so."""

    start: Annotated[dict[Predictor, str], Field(alias="from")]
    alpha: Probability = 0.05


class Envelope(Section):
    simulations: Annotated[int, Field(ge=1, le=MOST_SIMULATIONS)] = 99
    level: Probability = 0.95
    residual: Literal["deviance", "quantile"] | None = None

    @model_validator(mode="after")
    def _can_reject(self) -> Envelope:
        if (self.simulations + 1) * (1 - self.level) < 1 - 1e-9:
            least = -int(-(1 / (1 - self.level) - 1 - 1e-6) // 1)
            raise ValueError(
                f"with {self.simulations} simulations no model could fail at level {self.level}. "
                f"Use at least {least}."
            )
        return self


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
            message = "the rows of `data` take the place of `by` and `at`. Keep one or the other."
            raise ValueError(message)
        return self


class Means(Section):
    of: Names = ()
    by: Names = ()
    at: dict[str, Values] = {}
    compare: Literal["pairwise", "control", "none"] = "pairwise"
    adjust: Literal["tukey", "dunnett", "holm", "none"] | None = None
    contrasts: dict[str, dict[str, Finite]] = {}
    dose: str | None = None
    responses: Values | None = None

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
            reason = f"`adjust: {self.adjust}` is for `compare: {suited}`."
            raise ValueError(f"{reason} Change one, or use `holm`.")
        if self.responses and not self.dose:
            message = "`responses` goes with `dose`, the column whose value is sought. Add it."
            raise ValueError(message)
        if both := set(self.of) & set(self.by):
            raise ValueError(f"{quoted(min(both))} is in both `of` and `by`. Keep it in one.")
        for name, weights in self.contrasts.items():
            size = sum(map(abs, weights.values()))
            if not size or abs(sum(weights.values())) > 1e-4 * size:
                message = f"the weights of {quoted(name)} must sum to zero, as in `{{A: 0.5, B: 0.5, water: -1}}`."
                raise ValueError(message)
        return self


class Compare(Section):
    distributions: Annotated[tuple[Candidate, ...], BeforeValidator(as_list)] = ()
    effects: Annotated[tuple[EffectDistribution, ...], BeforeValidator(as_list)] = ()
    methods: Annotated[tuple[Method, ...], BeforeValidator(as_list), Field(max_length=12)] = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Compare:
        if sum(map(bool, (self.distributions, self.effects, self.methods))) > 1:
            raise ValueError("compare `distributions`, `effects` or `methods`. Keep one.")
        return self


class Diagnose(Section):
    sensitivity: Literal["resample", "perturb", "none"] = "resample"
    replicates: Annotated[int, Field(ge=2, le=MOST_SIMULATIONS)] = 200
    gradient: bool = True
    # The number of simulations for the gradient function.
    simulations: Annotated[int, Field(ge=19, le=MOST_SIMULATIONS)] = 199
    noise: Annotated[float, Field(gt=0, le=1)] = 0.05

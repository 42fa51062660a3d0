"""The `method` section."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, model_validator

from survmix_cli.spec.fields import Group, Section
from survmix_cli.spec.method_limits import METHODS

MOST_POINTS = 201
MOST_SIMULATIONS = 100_000

Spread = Annotated[float, Field(ge=1e-9, le=1e9)]


if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*METHODS]


class Normal(Section):
    normal: tuple[Annotated[float, Field(allow_inf_nan=False)], Spread]  # mean and SD


class HalfNormal(Section):
    scale: Annotated[Spread, Field(alias="half-normal")]


class Priors(Section):
    """A predictor's own takes the place of `coefficients` there."""

    coefficients: Normal | None = None
    location: Normal | None = None
    scale: Normal | None = None
    shape: Normal | None = None
    incidence: Normal | None = None
    zero_inflation: Normal | None = None
    natural_mortality: Normal | None = None
    sd: HalfNormal | None = None

    def of(self, predictor: str) -> tuple[float, float] | None:
        prior = getattr(self, predictor) or self.coefficients
        return prior.normal if prior else None


class Method(Section):
    main_key = "name"

    name: MethodName
    points: Annotated[int, Field(ge=1, le=MOST_POINTS)] | None = None
    adaptive: bool = True
    df: Literal["kenward-roger", "satterthwaite", "containment", "asymptotic"] | None = None
    cluster: Group | None = None
    correlation: Literal["independence", "exchangeable", "ar1", "unstructured"] = "independence"
    order: str | None = None
    bootstrap: Annotated[int, Field(ge=50, le=MOST_SIMULATIONS)] | None = None
    correction: Literal["none", "jackknife"] | None = None
    chains: Annotated[int, Field(ge=2, le=64)] = 4
    draws: Annotated[int, Field(ge=100, le=MOST_SIMULATIONS)] = 2000
    priors: Priors = Priors()

    @model_validator(mode="after")
    def _options_apply(self) -> Method:
        for name, entry in METHODS.items():
            if self.name != name and (stray := self.model_fields_set & {*entry.options}):
                raise ValueError(f"`{min(stray)}` belongs to `name: {name}`. Remove it.")
        if self.name == "bayes" and self.df:
            raise ValueError("a posterior interval needs no degrees of freedom. Remove `df`.")
        if self.name == "gee" and (not self.cluster or "/" in self.cluster.skeleton):
            message = "name the one largest grouping whose rows may be alike: `method: {name: gee, cluster: cage}`."
            raise ValueError(message)
        if (self.correlation in ("ar1", "unstructured")) != bool(self.order):
            raise ValueError(
                "`ar1` and `unstructured` need `order`, a column with each row's place in its cluster, and the "
                "other correlations take none. For individuals in a cage, use `exchangeable`."
            )
        if self.bootstrap and self.correction:
            raise ValueError("`bootstrap` takes the place of `correction`. Keep one.")
        if self.points == 1 and not self.adaptive:
            raise ValueError("one fixed point ignores the random effects. Use more, or `laplace`.")
        return self

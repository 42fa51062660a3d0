"""A scenario's true model, and data sets drawn from it."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.assembly.designs import make_designs, make_model, spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import make_random_part
from survmix_cli.errors import listing, quoted, suggestion
from survmix_cli.experiments.design import Layout, with_covariates
from survmix_cli.experiments.parameters import coefficient_names
from survmix_cli.experiments.pilot import Pilot
from survmix_cli.families.effects.true_laws import LAWS
from survmix_cli.fitting.refit import draw_effects
from survmix_cli.model.model import Model
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp


class Truth(ABC):
    """A scenario's true model. A subclass for each Outcome draws and records its kind of response."""

    def __init__(
        self, scenario: Scenario, layout: Layout, pilot: Pilot | None, settled: FollowUp | None
    ) -> None:
        """The spec's `truth` overrides the pilot's estimates. `settled` is a follow-up already worked out."""
        self.layout, self.job = layout, layout.blank(scenario.truth)
        self.law = LAWS[scenario.study.effects]
        self.error, spec = scenario.truth.source.error, self.job.spec
        normal = {entry.distribution for entry in spec.random} == {"normal"}
        if scenario.study.effects != "normal" and not normal:
            reason = "this takes the place of normal effects"
            message = f"{reason}, and `random` has none, or has others."
            raise self.error(("study", "effects"), message)
        if spec.transform and spec.transform.free:
            raise self.error(("transform",), "the truth needs a value of δ, as in `{piepho: 2}`.")
        self.random = make_random_part(self.job)
        designs = make_designs(self.job, spec_formulas(self.job))
        self.model = make_model(self.job, designs, self.random)
        self.coefficients = coefficient_names(designs)
        self.components = {self.random.label(*pair): pair for pair in self.random.components}
        self.shapes = {
            f"{self.random.label(d)}:{shape.name}": shape
            for d, law, _ in self.model.laws
            for shape in law.shapes
        }
        self.values = self._stated(scenario.study.truth, pilot.estimates if pilot else {})

        fixed = [self.values[name] for name in self.coefficients]
        self.theta = np.concatenate([fixed, self._entries(), list(map(self._shape, self.shapes))])

    def _stated(self, stated: dict[str, float], known: dict[str, float]) -> dict[str, float]:
        """Each parameter's true value. A term or a correlation that is left out is zero; the rest must be given."""
        names = [*self.coefficients, *self.components, *self.shapes]
        for name in (name for name in stated if name not in names):
            message = f"the model has no {quoted(name)}. {suggestion(name, names, 'parameters')}"
            raise self.error(("study", "truth", name), message)
        needed = [name for name in self.coefficients if name.endswith(":Intercept")]
        needed += [name for name, effects in self.components.items() if len(effects) == 1]
        needed += self.shapes
        defaults = {name: np.nan if name in needed or known else 0.0 for name in names}
        values = {name: (known | stated).get(name, defaults[name]) for name in names}
        if missing := [quoted(name) for name, value in values.items() if np.isnan(value)]:
            why = ", of which the pilot has no finite estimate" * bool(known)
            message = f"`truth` needs {listing(missing)}{why}. Give each a value."
            raise self.error(("study", "truth"), message)
        return values

    def _entries(self) -> Array:
        variances = np.zeros(len(self.random.effects))
        correlation = np.eye(len(self.random.effects))
        for name, (d, *other) in self.components.items():
            if other:
                correlation[d, other] = correlation[other, d] = self.values[name]
            else:
                variances[d] = self.values[name]
        if (variances < 0).any() or (np.linalg.eigvalsh(correlation) < -1e-10).any():
            reason = "no effects have such variances and correlations."
            raise self.error(("study", "truth"), f"{reason} Check their signs and sizes.")
        root = np.linalg.cholesky(correlation + 1e-9 * np.eye(len(variances)))  # it may be ±1
        return (np.sqrt(variances)[:, None] * root)[self.model.entries]

    def _shape(self, name: str) -> float:
        shape = self.shapes[name]
        grid = np.linspace(0 if shape.is_size else -shape.bound, shape.bound, 4001)
        reported = shape.reported(grid)
        if not reported[0] - 1e-6 <= self.values[name] <= reported[-1] + 1e-6:
            message = f"this distribution's {shape.name} lies between {reported[0]:.3g} and {reported[-1]:.3g}."
            raise self.error(("study", "truth", name), f"{message} Choose a value within that.")
        return shape.unbounded(np.interp(self.values[name], reported, grid))

    def _model(self, covariates: dict[str, Array]) -> Model:
        if not covariates:
            return self.model
        job = replace(self.job, dataset=with_covariates(self.job.dataset, covariates))
        plain = all(effect.is_intercept for effect in self.random.effects)
        random = self.random if plain else make_random_part(job)
        return make_model(job, make_designs(job, spec_formulas(job)), random)

    @property
    def end(self) -> float:
        """When follow-up ends."""
        return np.inf

    @property
    def settled(self) -> FollowUp | None:
        """The follow-up, with its end worked out."""
        return None

    def job_of(self, model: Loaded) -> Job:
        """Set up a model to be fitted, as its user would."""
        return self.layout.blank(model)

    def predictors(
        self, count: int, rng: np.random.Generator
    ) -> tuple[dict[str, Array], Model, list[Array]]:
        """Draw the covariates once, and the linear predictors under `count` draws of the random effects."""
        model = self._model(covariates := self.layout.covariates(rng))
        effects = draw_effects(model, self.theta, count, rng, self.law)
        location, *others = model.linear_predictors(self.theta, effects)
        return covariates, model, [location + np.zeros((count, 1)), *others]

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Array], Any]:
        """One data set's covariates, and its response as a Dataset holds it."""

    @abstractmethod
    def columns(self, response: Any) -> dict[str, Array]:
        """Lay out a drawn response as the columns of a file."""

    def example(self, rng: np.random.Generator) -> pd.DataFrame:
        covariates, response = self.draw(rng)
        frame = self.layout.frame(covariates)
        factors = frame.select_dtypes("category").columns
        return frame.astype(dict.fromkeys(factors, object)).assign(**self.columns(response))

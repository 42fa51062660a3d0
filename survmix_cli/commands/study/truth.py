"""A scenario's true model, and data sets drawn from it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, significant
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import (
    make_designs,
    make_model,
    make_random_part,
    spec_formulas,
)
from survmix_cli.commands.study.design import Layout, with_covariates
from survmix_cli.commands.study.parameters import coefficient_names
from survmix_cli.commands.study.pilot import LOG_HAZARD, Pilot
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.data.responses.values import Values
from survmix_cli.errors import listing, quoted, suggestion
from survmix_cli.families.effects.true_laws import LAWS
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.fitting.refit import draw_effects
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.outcomes.values.response import transform_of
from survmix_cli.simulation.simulator import draw_log_times
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp

EARLIEST, LATEST = 1e-300, 1e300  # a time beyond a computer's numbers is censored there
CALIBRATION_ROWS, CALIBRATION_SETS = 400_000, 2000  # at most, for finding the end of follow-up


class Truth:
    def __init__(
        self, scenario: Scenario, layout: Layout, pilot: Pilot | None, follow_up: FollowUp
    ) -> None:
        """The spec's `truth` overrides the pilot's estimates."""
        self.layout, self.job = layout, layout.blank(scenario.truth)
        self.law, self.follow_up = LAWS[scenario.study.effects], follow_up
        self.error, spec = scenario.truth.source.error, self.job.spec
        normal = {entry.distribution for entry in spec.random} == {"normal"}
        if scenario.study.effects != "normal" and not normal:
            message = (
                "this takes the place of normal effects, and `random` has none, or has others."
            )
            raise self.error(("study", "effects"), message)
        if spec.transform and spec.transform.free:
            raise self.error(("transform",), "the truth needs a value of δ, as in `{piepho: 2}`.")
        self.random = make_random_part(self.job)
        designs = make_designs(self.job, spec_formulas(self.job))
        self.model = make_model(self.job, designs, self.random, "ml")
        self.coefficients = coefficient_names(designs)
        self.components = {self.random.label(*own): own for own in self.random.components}
        self.shapes = {
            f"{self.random.label(d)}:{shape.name}": shape
            for d, law, _ in self.model.laws
            for shape in law.shapes
        }
        self.values = self._stated(scenario.study.truth, pilot.estimates if pilot else {})
        self.time_scale, self.strata, self.last_known = TimeScale(), None, np.inf
        if pilot and pilot.baseline and LOG_HAZARD not in scenario.study.truth:
            self.time_scale, self.strata = pilot.baseline, pilot.strata_of(self.job)
            self.last_known = np.inf if spec.incidence else pilot.last_time
        fixed = [self.values[name] for name in self.coefficients]
        self.theta = np.concatenate([fixed, self._entries(), list(map(self._shape, self.shapes))])

    def _stated(self, stated: dict[str, float], known: dict[str, float]) -> dict[str, float]:
        """A term or a correlation that is left out is zero. The rest must be given."""
        names = [*self.coefficients, *self.components, *self.shapes]
        for name in (name for name in stated if name not in names):
            message = f"the model has no {quoted(name)}. {suggestion(name, names, 'parameters')}"
            raise self.error(("study", "truth", name), message)
        needed = [name for name in self.coefficients if name.endswith(":Intercept")]
        needed += [*self.shapes, *(name for name, own in self.components.items() if len(own) == 1)]
        values = {
            name: (known | stated).get(name, np.nan if name in needed or known else 0.0)
            for name in names
        }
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
            message = (
                "no effects have such variances and correlations. Check their signs and sizes."
            )
            raise self.error(("study", "truth"), message)
        root = np.linalg.cholesky(correlation + 1e-9 * np.eye(len(variances)))  # it may be ±1
        return (np.sqrt(variances)[:, None] * root)[self.model.entries]

    def _shape(self, name: str) -> float:
        shape = self.shapes[name]
        grid = np.linspace(0 if shape.is_size else -shape.bound, shape.bound, 4001)
        reported = shape.reported(grid)
        if not reported[0] - 1e-6 <= self.values[name] <= reported[-1] + 1e-6:
            message = (
                f"this law's {shape.name} lies between {reported[0]:.3g} and {reported[-1]:.3g}."
            )
            raise self.error(("study", "truth", name), f"{message} Choose a value within that.")
        return shape.unbounded(np.interp(self.values[name], reported, grid))

    def _model(self, covariates: dict[str, Array]) -> Model:
        if not covariates:
            return self.model
        job = replace(self.job, dataset=with_covariates(self.job.dataset, covariates))
        plain = all(effect.is_intercept for effect in self.random.effects)
        random = self.random if plain else make_random_part(job)
        return make_model(job, make_designs(job, spec_formulas(job)), random, "ml")

    def job_of(self, model: Loaded) -> Job:
        """A model to be fitted, which knows how follow-up goes, as its user would."""
        job = self.layout.blank(model)
        if not job.spec.is_lifetime:
            return job
        schedule = {"checked_every": self.follow_up.checked_every, "censor_at": self.settled.end}
        return job.with_spec(response=job.spec.response.model_copy(update=schedule))

    @property
    def settled(self) -> FollowUp:
        """With its end worked out."""
        end = self.end if np.isfinite(self.end) else None
        return self.follow_up.model_copy(update={"end": end, "censored": 0.0})

    def _uncensored(self, count: int, rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """So many sets of responses, on one draw of the covariates."""
        model = self._model(covariates := self.layout.covariates(rng))
        effects = draw_effects(model, self.theta, count, rng, self.law)
        eta, family = model.linear_predictors(self.theta, effects), model.family
        eta[0] = eta[0] + np.zeros((count, 1))
        if isinstance(family, Glm):
            drawn = family.simulate(model.response[1], eta, rng)[0]
            return covariates, transform_of(self.job.spec).inverse(drawn)
        assert isinstance(family, Lifetime)
        entry = None if self.layout.entry is None else np.log(self.layout.entry)
        return covariates, np.exp(
            draw_log_times(family, eta, entry, self.time_scale, self.strata, rng)
        )

    @cached_property
    def end(self) -> float:
        """Of follow-up. For a share censored, it is the same in every data set, as a planned one would be."""
        step, looks = self.follow_up.checked_every, self.follow_up.checked_at
        end = self.follow_up.end or max(looks, default=np.inf)
        if share := self.follow_up.censored:
            sets = int(np.clip(CALIBRATION_ROWS / len(self.layout.trials), 20, CALIBRATION_SETS))
            rng = np.random.default_rng(0)
            times = np.concatenate([self._uncensored(sets // 20, rng)[1] for _ in range(20)])
            end = float(np.quantile(times, 1 - share, method="inverted_cdf"))
            end = step * max(np.round(end / step), 1) if step else end
            end = min(looks, key=lambda look: abs(look - end), default=end)
        if end > self.last_known:
            reason = f"the pilot's baseline hazard is known only up to {self.last_known:g}."
            mend = f"End follow-up by then, or give `{LOG_HAZARD}` for a constant one."
            raise self.error(("study", "follow_up"), f"{reason} {mend}")
        if self.layout.entry is not None and end <= self.layout.entry.max():
            message = (
                "follow-up would end before some of the pilot's rows enter. Give a later `end`."
            )
            raise self.error(("study", "follow_up"), message)
        if self.job.spec.incidence and np.isinf(end):
            raise self.error(
                ("study", "follow_up"), "the cured are watched for ever. Give `follow_up` an `end`."
            )
        return end

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Array], Lifetimes | Values]:
        covariates, (y,) = self._uncensored(1, rng)
        if not self.job.spec.is_lifetime:
            return covariates, Values(y, self.job.dataset.values.trials)
        if isinstance(self.time_scale, Baseline):
            y = significant(y, 9)  # a pilot's tied times have been through their logs
        lower, upper = np.where(y < EARLIEST, 0, y), np.clip(y, EARLIEST, LATEST)
        if self.follow_up.checked_at:
            schedule = np.unique([0, *self.follow_up.checked_at, np.inf])
            lower, upper = (schedule[np.searchsorted(schedule, upper) - back] for back in (1, 0))
        if step := self.follow_up.checked_every:
            looks = np.ceil(upper / step * (1 - 1e-12))
            lower, upper = step * (looks - 1), step * looks
        end, entry = min(self.end, LATEST), self.layout.entry
        seen = y <= end
        lower = np.clip(np.where(seen, lower, end), 0 if entry is None else entry, end)
        return covariates, Lifetimes(lower, np.where(seen, np.minimum(upper, end), np.inf), entry)

    def example(self, rng: np.random.Generator) -> pd.DataFrame:
        covariates, outcome = self.draw(rng)
        frame = self.layout.frame(covariates)
        frame = frame.astype(
            {name: object for name, kind in frame.dtypes.items() if kind == "category"}
        )
        if isinstance(outcome, Lifetimes):
            entry = {} if outcome.entry is None else {"entry": outcome.entry}
            if self.follow_up.checked_at:
                return frame.assign(**entry, lower=outcome.lower, upper=outcome.upper)
            return frame.assign(**entry, time=outcome.last_seen, event=outcome.event * 1)
        return frame.assign(
            y=outcome.y, **({} if outcome.trials is None else {"trials": outcome.trials})
        )

"""A scenario's true model, and data sets drawn from it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from survmix_cli.analyses.assembly import make_designs, make_model, make_random_part, spec_formulas
from survmix_cli.analyses.glm.response import transform_of
from survmix_cli.analyses.study.layout import Layout, with_covariates
from survmix_cli.analyses.study.parameters import coefficient_names, covariance_names
from survmix_cli.arrays import Array
from survmix_cli.data.lifetimes import Lifetimes
from survmix_cli.data.values import Values
from survmix_cli.errors import listing, quoted, suggestion
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.refit import draw_effects
from survmix_cli.families.effect_laws import LAWS
from survmix_cli.families.glm import Glm
from survmix_cli.families.lifetime import Lifetime
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp

CALIBRATION_ROWS, CALIBRATION_SETS = 400_000, 2000  # at most, for finding the end of follow-up


class Truth:
    def __init__(
        self, scenario: Scenario, layout: Layout, known: dict[str, float], follow_up: FollowUp
    ) -> None:
        """`known` are the pilot's estimates, which the spec's `truth` overrides."""
        self.layout, self.job, self.law = (
            layout,
            layout.blank(scenario.truth),
            LAWS[scenario.study.effects],
        )
        self.follow_up, self.error = follow_up, scenario.truth.source.error
        spec, self.random = self.job.spec, make_random_part(self.job)
        if scenario.study.effects != "normal" and (
            spec.frailty or spec.conjugate or not spec.random
        ):
            raise self.error(
                ("study", "effects"),
                "this takes the place of normal effects, and `random` has none.",
            )
        if spec.transform and spec.transform.free:
            raise self.error(("transform",), "the truth needs a value of δ, as in `{piepho: 2}`.")
        self.coefficients = coefficient_names(make_designs(self.job, spec_formulas(self.job)))
        self.covariances = covariance_names(self.random)
        self.values = self._stated(scenario.study.truth, known)
        self.theta = np.r_[[self.values[name] for name in self.coefficients], self._entries()]

    def _stated(self, stated: dict[str, float], known: dict[str, float]) -> dict[str, float]:
        """A term or a correlation that is left out is zero. An intercept or a variance must be given."""
        names = [*self.coefficients, *self.covariances]
        for name in (name for name in stated if name not in names):
            raise self.error(
                ("study", "truth", name),
                f"the model has no {quoted(name)}. {suggestion(name, names, 'parameters')}",
            )
        needed = [name for name in self.coefficients if name.endswith(":Intercept")]
        needed += [name for name, (d, e) in self.covariances.items() if d == e]
        values = {
            name: (known | stated).get(name, np.nan if name in needed or known else 0.0)
            for name in names
        }
        if missing := [quoted(name) for name, value in values.items() if np.isnan(value)]:
            raise self.error(
                ("study", "truth"), f"`truth` needs {listing(missing)}. Give each a value."
            )
        return values

    def _entries(self) -> Array:
        model, variances = self._model({}), np.zeros(len(self.random.effects))
        correlation = np.eye(len(variances))
        for name, (d, e) in self.covariances.items():
            if d == e:
                variances[d] = self.values[name]
            else:
                correlation[d, e] = correlation[e, d] = self.values[name]
        if (variances < 0).any() or (np.linalg.eigvalsh(correlation) <= 0).any():
            raise self.error(
                ("study", "truth"),
                "no effects have such variances and correlations. Check their signs and sizes.",
            )
        return (np.sqrt(variances)[:, None] * np.linalg.cholesky(correlation))[model.entries]

    def _model(self, covariates: dict[str, Array]) -> Model:
        job = replace(self.job, dataset=with_covariates(self.job.dataset, covariates))
        return make_model(job, make_designs(job, spec_formulas(job)), make_random_part(job), "ml")

    def _uncensored(self, count: int, rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """So many sets of responses, on one draw of the covariates."""
        model = self._model(covariates := self.layout.covariates(rng))
        eta = model.linear_predictors(
            self.theta, draw_effects(model, self.theta, count, rng, self.law)
        )
        family, eta[0] = model.family, eta[0] + np.zeros((count, 1))
        if isinstance(family, Glm):
            return covariates, transform_of(self.job.spec).inverse(
                family.simulate(model.response[1], eta, rng)[0]
            )
        assert isinstance(family, Lifetime)
        return covariates, np.exp(
            family.log_time(-rng.standard_exponential((count, model.rows)), eta)
        )

    @cached_property
    def end(self) -> float:
        """Of follow-up. For a share censored, it is the same in every data set, as a planned one would be."""
        end, share, step = (
            self.follow_up.end or np.inf,
            self.follow_up.censored,
            self.follow_up.checked_every,
        )
        if share:
            rng, each = (
                np.random.default_rng(0),
                int(np.clip(CALIBRATION_ROWS / len(self.layout.trials), 20, CALIBRATION_SETS))
                // 20,
            )
            times = np.concatenate([self._uncensored(each, rng)[1] for _ in range(20)])
            end = float(np.quantile(times, 1 - share, method="inverted_cdf"))
            end = step * max(np.round(end / step), 1) if step else end
        if self.job.spec.incidence and np.isinf(end):
            raise self.error(
                ("study", "follow_up"), "the cured are watched for ever. Give `follow_up` an `end`."
            )
        return end

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Array], Lifetimes | Values]:
        covariates, (y,) = self._uncensored(1, rng)
        if not self.job.spec.is_lifetime:
            return covariates, Values(y, self.job.dataset.values.trials)
        lower = upper = np.clip(y, 1e-300, 1e300)
        if step := self.follow_up.checked_every:
            lower, upper = step * (np.ceil(upper / step) - 1), step * np.ceil(upper / step)
        seen = y <= self.end
        return covariates, Lifetimes(
            np.where(seen, lower, self.end), np.where(seen, np.minimum(upper, self.end), np.inf)
        )

    def example(self, rng: np.random.Generator) -> pd.DataFrame:
        covariates, outcome = self.draw(rng)
        frame = self.layout.frame(covariates)
        frame = frame.astype(
            {name: object for name, kind in frame.dtypes.items() if kind == "category"}
        )
        if isinstance(outcome, Lifetimes):
            return frame.assign(time=outcome.last_seen, event=outcome.event * 1)
        return frame.assign(
            y=outcome.y, **({} if outcome.trials is None else {"trials": outcome.trials})
        )

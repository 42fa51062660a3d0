"""The Outcome classes for counts, proportions and measurements."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.checks.safeguards.cells import mostly_several
from survmix_cli.checks.safeguards.controls import responses_at_dose_zero
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.data.design import Design
from survmix_cli.data.terms import Term
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families import CATALOGUE, DISCRETE
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.glms.quasi import Quasi
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.model.model import Model
from survmix_cli.outcomes.outcome import Count, Outcome
from survmix_cli.outcomes.values.control import add_to_value_means
from survmix_cli.outcomes.values.dispersion import check_dispersion
from survmix_cli.outcomes.values.doses import add_doses
from survmix_cli.outcomes.values.failures import (
    explain_glm_failure,
    refuse_all_or_none,
    refuse_exact_fit,
)
from survmix_cli.outcomes.values.plots import add_fit_figure, add_summaries
from survmix_cli.outcomes.values.predict import add_expected
from survmix_cli.outcomes.values.residuals import add_residuals, add_simulated_tests
from survmix_cli.outcomes.values.response import make_family, transform_of, value_scale
from survmix_cli.outcomes.values.truth import ValueTruth
from survmix_cli.results import Results
from survmix_cli.simulation.simulator import Observer
from survmix_cli.simulation.value_residuals import ValueObserver, has_deviance
from survmix_cli.summaries.words import distribution_name, within_a_group

RATIO_TABLES = {"odds": "odds_ratios", "hazards": "hazard_ratios"}
PREDICTOR_WORDS = {
    "location": "the mean",
    "scale": "the dispersion",
    "zero_inflation": "the share of structural zeros",
    "natural_mortality": "natural mortality",
}
INFINITE = {  # by predictor and side
    ("location", -1): "Every response is 0 for {}, so its mean is estimated as 0 and its predictor is infinite.",
    ("location", 1): "Every trial is a success for {}, so its mean is estimated as 1 and its predictor is infinite.",
    ("zero_inflation", 1): "Every response is 0 for {}, so all are taken as structural zeros.",
}  # fmt: skip
BOUNDARIES = {
    "scale": "There is no variation beyond chance for {}, so its `scale` is −∞.",
    "zero_inflation": "There are no more zeros than the distribution gives for {}, so its `zero_inflation` is −∞.",
    "natural_mortality": "Natural mortality is estimated as 0 for {}.",
}


class ValueOutcome(Outcome):
    truth, has_qic = ValueTruth, True
    members, uninformative = "rows", "weight 0, or no trials"
    quick_row_nodes = 400_000

    @property
    def is_counted(self) -> bool:
        return self.spec.support in DISCRETE

    def family_and_response(self) -> tuple[Glm, Array]:
        return make_family(self.job, lambda family: family)

    def check_model(
        self, designs: dict[str, Design], random: RandomPart, prepared: Prepared
    ) -> None:
        super().check_model(designs, random, prepared)
        refuse_all_or_none(self.job, prepared)
        if not self.is_counted:
            refuse_exact_fit(prepared.model)

    def why_no_row_effects(self) -> str | None:
        trials = self.dataset.values.trials
        if self.spec.is_linear:
            return "each has one row, so that is just the variation that the residual is. Remove it from `random`."
        if self.is_counted and trials is not None and (trials == 1).all():
            return "each has one trial, which cannot vary more than a single trial does. Remove it from `random`."
        return None

    def explain_failure(self, designs: dict[str, Design], failure: NoMaximum) -> str:
        return explain_glm_failure(self.job, designs, failure)

    def events(self) -> list[Array]:
        y, trials = self.dataset.values.y, self.dataset.values.trials
        return [] if not self.is_counted else [y] if trials is None else [y, trials - y]

    def rough_responses(self) -> Array:
        family, response = self.family_and_response()
        return family.rough_location(response)

    def doubts(self, command: str) -> Iterator[Doubt]:
        return responses_at_dose_zero(self.job) if command in ("means", "report") else iter(())

    def rows_are_plots(self) -> bool:
        trials = self.dataset.values.trials
        return "scale" not in self.spec.predictors and (trials is None or mostly_several(trials))

    @property
    def needs_t_tests(self) -> bool:
        return self.spec.distribution == "normal"

    @property
    def vanishing_predictors(self) -> tuple[str, ...]:
        return self.spec.predictors

    @property
    def has_density(self) -> bool:
        """False if a value lies where its transformation is infinitely steep, as 0 does for the square root."""
        slopes = transform_of(self.spec).log_slope(self.dataset.values.observed)
        return bool(np.isfinite(slopes).all())

    def counts(self) -> list[Count]:
        values, weights = self.dataset.values, self.dataset.weights
        span = f"values from {values.observed.min():.6g} to {values.observed.max():.6g}"
        totals = {"zeros": values.y == 0}
        if values.trials is not None:
            totals |= {"trials": values.trials, "successes": values.y}
        totals["controls"] = ~self.dataset.treated
        rest = ((item, weights @ each, None) for item, each in totals.items())
        return [("observations", weights.sum(), span), *rest]

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        return {}

    def add_description(self, names: list[str], results: Results) -> None:
        add_summaries(self.job, names, results)

    def add_cautions(self, fitted: Fitted, results: Results) -> None:
        check_dispersion(fitted, results)
        if delta := fitted.delta:
            estimate = f"δ is estimated by maximum likelihood as {delta.estimate:.3g}"
            results.note(f"{estimate}, and then taken as known.")
        if not self.has_density:
            reason = "the transformation is infinitely steep at some of the values"
            results.note(f"There is no log-likelihood: {reason}.")

    def ratio_tables(self, fitted: Fitted) -> dict[str, str]:
        ratio = self.scale(fitted, "location").ratio
        return {"location": RATIO_TABLES.get(ratio, "ratios")} if ratio else {}

    def ratio_compares(self, fitted: Fitted, predictor: str, term: Term) -> str:
        """A ratio of means is the same within a group and over all of them."""
        ratio = str(self.scale(fitted, predictor).ratio)
        return ratio if ratio == "means" else ratio + within_a_group(fitted)

    def add_to_fit(self, fitted: Fitted, results: Results) -> None:
        add_fit_figure(fitted, results)

    def add_predictions(self, grid: Grid, results: Results) -> None:
        add_expected(grid, results)

    def scale(self, fitted: Fitted, predictor: str) -> Scale:
        return value_scale(fitted, _glm(fitted))

    def add_doses(self, fitted: Fitted, names: list[str], results: Results) -> None:
        add_doses(fitted, names, results)

    def add_to_means(
        self, grid: Grid, means: Combinations, of: list[str], results: Results
    ) -> dict[str, Array]:
        return add_to_value_means(grid, means, self.scale(grid.fitted, "location"), of, results)

    def add_residuals(
        self, fitted: Fitted, seeds: list[np.random.SeedSequence], results: Results
    ) -> tuple[Array, Array]:
        misfit = add_residuals(fitted, np.random.default_rng(seeds[0]), results)
        add_simulated_tests(fitted, seeds[2], results)
        return misfit

    def observer(self, fitted: Fitted, model: Model, rows: Array, residuals: bool) -> Observer:
        family, kind = _glm(fitted), self.spec.envelope.residual
        if not residuals:
            return ValueObserver(None, family)
        if has_deviance(family):
            return ValueObserver(kind or "deviance", family)
        if kind == "deviance":
            message = "this distribution has no best fit to a single row, and so no deviance. Use `quantile`."
            raise self.job.loaded.source.error(("envelope", "residual"), message)
        return ValueObserver("quantile", family)

    def likelihood_traits(self) -> list[tuple[str, str]]:
        reason = "a count has a probability, and a measurement has a density. Judge each with `envelope`."
        return [("distribution", reason)] if self.is_counted else []

    def bounds(self) -> Array:
        values = self.dataset.values
        return np.c_[values.observed, values.observed, values.y - values.observed]

    def predictor_words(self, name: str) -> str:
        link = self.spec.link or CATALOGUE[str(self.spec.distribution)].links[0]
        return PREDICTOR_WORDS[name] + f" ({link} scale)" * (
            name == "location" and link != "identity"
        )

    def infinite_finding(self, predictor: str, side: int) -> tuple[str, str]:
        if self.spec.natural_mortality and (predictor, side) == ("location", -1):
            return "infinite-estimate", "The response is no more than natural for {}."
        finding = INFINITE.get((predictor, side))
        return ("infinite-estimate", finding) if finding else ("boundary", BOUNDARIES[predictor])

    def data_sentence(self) -> str:
        weights, trials = self.dataset.weights, self.dataset.values.trials
        name = self.spec.response.name
        out_of = (
            ""
            if trials is None or trials.max() == 1
            else f", out of {int(weights @ trials):,} trials in all"
        )
        return f"We analysed {int(weights.sum()):,} observations of {name}{out_of}."

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        spec, link = self.spec, _glm(fitted).link_name
        they = f"After the {spec.transform.name} transformation, they" if spec.transform else "They"
        model = f"the {distribution_name(str(spec.distribution))} distribution"
        yield f"{they} were modelled by {model}{f' and the {link} link' * (link != 'identity')}, {terms}."
        yield from ["The model had a share of structural zeros."] * bool(spec.zero_inflation)
        yield from ["Natural mortality was estimated along with it."] * bool(spec.natural_mortality)


class QuasiOutcome(ValueOutcome):
    """Counts or proportions whose variance has a free multiplier φ."""

    def family_and_response(self) -> tuple[Glm, Array]:
        return make_family(self.job, lambda glm: Quasi(glm.predictors, glm.link_name, glm.bounded))

    def check_model(
        self, designs: dict[str, Design], random: RandomPart, prepared: Prepared
    ) -> None:
        super().check_model(designs, random, prepared)
        refuse_exact_fit(prepared.model)

    def why_no_row_effects(self) -> str:
        return "each has one row, so that is just the variation that `quasi` allows for. Remove it from `random`."

    @property
    def needs_t_tests(self) -> bool:
        return True

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        if len(fitted.designs["scale"].columns) > 1:  # then there is no one φ
            return {}
        return {"dispersion": float(np.exp(fitted.fit.linear(1, np.ones((1, 1)))[0][0]))}

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        yield from super().model_sentences(fitted, terms)
        yield "The variance had a free multiplier, for overdispersion."


def _glm(fitted: Fitted) -> Glm:
    assert isinstance(fitted.fit.model.family, Glm)
    return fitted.fit.model.family

"""Cox's proportional-hazards model, alone or as the timing of a cure model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, significant
from survmix_cli.assembly.columns import cross
from survmix_cli.assembly.designs import Formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.checks.safeguards.doubt import Doubt
from survmix_cli.checks.safeguards.terms import Fitter
from survmix_cli.data.design import Design
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.data.terms import INTERCEPT, Term, Terms
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.effects.frailty import lognormal_tau
from survmix_cli.families.family import Family, load_family
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.variances import Component
from survmix_cli.likelihoods.kinds import COX, COX_CURE
from survmix_cli.outcomes.cox.frailty_results import (
    add_frailty_results,
    is_shared,
    kendall_tau,
    other_frailties,
)
from survmix_cli.outcomes.cox.hazard_curves import add_hazard_curves
from survmix_cli.outcomes.cox.proportional_hazards import (
    add_proportional_hazards,
    changing_ratios,
    test_proportional_hazards,
)
from survmix_cli.outcomes.cox.refusals import (
    MOST_EFFECTS,
    explain_cox_failure,
    note_inspections,
    refuse_too_many_effects,
    refuse_unsuited,
)
from survmix_cli.outcomes.cox.ties import with_grouped_ties
from survmix_cli.outcomes.times.cure import CureOutcome
from survmix_cli.outcomes.times.failures import refuse_all_certain
from survmix_cli.outcomes.times.forecast import Forecast
from survmix_cli.outcomes.times.outcome import TimeOutcome
from survmix_cli.outcomes.times.predictions import add_survival
from survmix_cli.prediction.cox_survival import StepPredictor
from survmix_cli.prediction.new_rows import Rows
from survmix_cli.prediction.survival import SurvivalPredictor
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT, Random
from survmix_cli.summaries.words import in_a_typical_group, in_prose, within_a_group

MOST_STEPS_DRAWN = 300

TIES_WORDS = {
    "efron": "Efron's rule for ties",
    "breslow": "Breslow's rule for ties",
    "grouped": "Prentice and Gloeckler's baseline hazard for each interval",
}


class CoxOutcome(TimeOutcome):
    likelihoods, absorbed_columns = COX, 1
    unreached = "does not get that common during follow-up"
    prediction_sentences = ("A quantile's limits are where those of its curve reach it.",)
    envelope_notes = (
        "A free baseline fits any shape, so this test is weak. `diagnose` tests proportional hazards.",
    )

    @property
    def times(self) -> Lifetimes:
        return self.dataset.lifetimes.at_inspections

    def family(self) -> Family:
        return load_family("cox", self.spec.extras, ties=self.spec.ties or "efron")

    def complete_formulas(self, formulas: Formulas) -> Formulas:
        """The baseline is an intercept, whatever the formula says."""
        terms = formulas["hazard"].plus(INTERCEPT)
        for margin in self._stratum_margins(terms):
            terms = terms if terms.find(margin) else terms.plus(margin)
        return formulas | {"hazard": terms}

    def trim_designs(self, designs: dict[str, Design]) -> dict[str, Design]:
        design = designs["hazard"]
        absorbed = [set(term) for term in self._stratum_margins(design.terms)]
        columns = tuple(column for column in design.columns if set(column.term) not in absorbed)
        return designs | {"hazard": replace(design, columns=columns)}

    def _stratum_margins(self, terms: Terms) -> Iterator[Term]:
        """The parts of interactions that the baselines stand for: `sex`, in `spray:sex` by sex."""
        for term in terms.terms:
            part = [variable for variable in term if variable.label in self.spec.strata]
            for size in range(len(part)) if len(part) < len(term) else ():
                yield from combinations(part, size + 1)

    def check_model(
        self, designs: dict[str, Design], random: RandomPart, prepared: Prepared
    ) -> None:
        refuse_unsuited(self.job, designs["hazard"], random, prepared)
        self.check_size(random)
        refuse_all_certain(prepared)

    def check_size(self, random: RandomPart) -> None:
        refuse_too_many_effects(self.job, random)

    def explain_failure(self, designs: dict[str, Design], failure: NoMaximum) -> str:
        return explain_cox_failure(self.job, designs, failure)

    def with_mends(self) -> tuple[Job, list[Doubt]]:
        return with_grouped_ties(self.job)

    def tie_doubts(self) -> Iterator[Doubt]:
        return iter(())

    def prediction_doubts(self, fit: Fitter) -> Iterator[Doubt]:
        return changing_ratios(fit)

    def effect_distribution(self, groups: int) -> str:
        return "gamma" if groups > MOST_EFFECTS and not self.spec.random else "normal"

    def unit_effect(self) -> tuple[Random | None, str]:
        """A gamma frailty is much quicker than the normal when units are many."""
        if self.spec.random or self.spec.ties == "grouped":
            return super().unit_effect()
        mend = f"Add to the spec: `random: [{{group: {UNIT}, distribution: gamma}}]`"
        return Random.model_validate({"group": UNIT, "distribution": "gamma"}), mend

    def tau(self, variance: float) -> float:
        return lognormal_tau(variance)

    def reported_component(self, fitted: Fitted, part: Component) -> list[tuple[Any, ...]]:
        tau = kendall_tau(self.tau, part) if is_shared(fitted.random) else []
        return super().reported_component(fitted, part) + tau

    def add_cautions(self, fitted: Fitted, results: Results) -> None:
        super().add_cautions(fitted, results)
        note_inspections(self.job, results)

    def ratio_compares(self, fitted: Fitted, predictor: str, term: Term) -> str:
        average = ", on average over time" * (not self.spec.assumes("proportional-hazards"))
        return f"hazards{self.whose}{within_a_group(fitted)}{average}"

    def add_to_fit(self, fitted: Fitted, results: Results) -> None:
        super().add_to_fit(fitted, results)
        if not self.spec.assumes("proportional-hazards"):
            test_proportional_hazards(fitted, results)

    def add_to_random_part(self, fitted: Fitted, results: Results) -> None:
        if is_shared(fitted.random):
            add_frailty_results(fitted, results)

    def add_predictions(self, grid: Grid, results: Results) -> None:
        add_hazard_curves(add_survival(grid, results), results)

    def scale(self, fitted: Fitted, predictor: str) -> Scale:
        words = (
            f"For `hazard`, `estimate` is the log hazard{self.whose}{in_a_typical_group(fitted)}, less the average of "
            f"all individuals. `mean` is its exponential, so a high one means early events. Each contrast's `ratio` "
            f"is a hazard ratio."
        )
        axis = f"Hazard{self.whose}, relative to the average"
        return Scale(predictor, 0, np.exp, np.exp, axis, words)

    def add_diagnostics(self, fitted: Fitted, results: Results) -> None:
        add_proportional_hazards(fitted, results)

    def schedule(self, times: Lifetimes) -> tuple[float | None, float | None]:
        """The baseline keeps the inspections, and ends with the data."""
        return None, times.last_seen.max()

    def candidates(self, results: Results) -> dict[str, Job]:
        return other_frailties(self.job, results)

    def likelihood_traits(self) -> list[tuple[str, str]]:
        reason = "a partial likelihood leaves out the baseline, and a parametric one does not."
        return [("distribution", f"{reason} Judge the parametric model with `envelope`.")]

    @property
    def likelihood_name(self) -> str:
        return "maximum likelihood" if self.spec.ties == "grouped" else "partial likelihood"

    @property
    def ties_words(self) -> str:
        return f" with {TIES_WORDS[self.spec.ties or 'efron']}"

    @property
    def model_words(self) -> str:
        strata = list(self.spec.strata)
        baselines = f" with a separate baseline for each {in_prose(strata)}" if strata else ""
        return f"Cox's proportional-hazards model{baselines}"

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        yield from super().model_sentences(fitted, terms)
        yield from self.placing_sentences()

    def placing_sentences(self) -> Iterator[str]:
        if self.dataset.lifetimes.has_intervals and self.spec.ties != "grouped":
            yield "Each event was placed at the inspection that found it."

    def candidates_words(self, names: str) -> str:
        return f"Models with {names} frailty"

    def predictor(
        self, fitted: Fitted, rows: Rows, marginal: bool, susceptible: bool
    ) -> SurvivalPredictor:
        return StepPredictor(fitted.inference.baseline_errors(), rows, marginal, susceptible)

    def fates(self, fitted: Fitted, rows: Rows, susceptible: bool) -> tuple[Array, Rows]:
        """An infinite hazard ratio says nothing of when its rows have their events."""
        fates, rows = super().fates(fitted, rows, susceptible)
        fates[(fates < 0) | ((fates > 0) & fitted.fit.prepared.tiered)] = np.nan
        return fates, rows

    def hazard_columns(self, forecast: Forecast, times: Array) -> dict[str, Array]:
        return {}

    def as_times(self, quantiles: Array) -> Array:
        """Round the quantiles, which are recorded times that have been through their logs."""
        return significant(quantiles)

    def drawn_times(self, end: float) -> Array:
        """The steps, or a fair sample of them, and the end of each stratum's follow-up."""
        times, strata = self.dataset.lifetimes, cross(self.dataset, list(self.spec.strata))[0]
        steps = np.unique(times.upper[times.event])
        most = int(np.clip(5e6 / len(times.upper), 30, 400))
        ends = pd.Series(times.last_seen).groupby(strata).max().nlargest(most)
        return np.unique(np.r_[steps[:: -(-len(steps) // most)], steps[-1], ends])

    def outline(self, times: Array, curves: Array) -> tuple[Array, Array]:
        held = curves[..., :-1] + 0 * curves[:, :1, 1:]  # to the next time, if that is in follow-up
        steps = np.stack([held, curves[..., 1:]], axis=-1).reshape(len(curves), 3, -1)
        return times.repeat(2)[1:], np.concatenate([curves[..., :1], steps], axis=2)

    def line(self, grid: Array, survival: Callable[[Array], Array]) -> tuple[Array, Array]:
        steps = np.unique(self.dataset.lifetimes.upper)
        steps = steps[(steps > grid[0]) & (steps <= grid[-1])]
        grid = np.r_[grid[0], steps[:: len(steps) // MOST_STEPS_DRAWN + 1], grid[-1]]
        return grid.repeat(2)[1:], survival(grid).repeat(2)[:-1]

    def explain_curves(self, results: Results) -> None:
        entry = self.dataset.lifetimes.entered.min()
        given = f" They are for those alive at {entry:g}, the first entry." * bool(entry)
        results.note(
            f"Cox curves fall only at observed event times, and are unknown beyond follow-up.{given}"
        )


class CoxCureOutcome(CureOutcome, CoxOutcome):
    likelihoods, takes_random_effects = COX_CURE, False
    fractions_rest_on = "the assumption that the susceptible had all died"

    def unit_effect(self) -> tuple[Random | None, str]:
        return None, f"Add to the spec: `method: {{name: gee, cluster: {UNIT}}}`"

    def mean_limits(self, means: Combinations) -> Array:
        return CoxOutcome.mean_limits(self, means)

    def likelihood_traits(self) -> list[tuple[str, str]]:
        reason = (
            "the cure model takes all who outlast the last event as cured, and so fits other data. "
            "Compare parametric models with and without `incidence`."
        )
        return [*super().likelihood_traits(), ("incidence", reason)]

    @property
    def likelihood_name(self) -> str:
        return "maximum likelihood"

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        yield from super().model_sentences(fitted, terms)
        yield "Those who outlasted the last event were taken as cured."
        yield from self.placing_sentences()

    def explain_curves(self, results: Results) -> None:
        results.note(
            "Cox curves fall only at observed event times. By the last, all the susceptible are taken to be dead."
        )

"""Times to an event, with a parametric distribution."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.assembly.columns import as_factor, treatments
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.checks.safeguards.doubt import Doubt, random_line
from survmix_cli.checks.safeguards.inspections import tied_times
from survmix_cli.checks.safeguards.terms import Fitter, unequal_spreads
from survmix_cli.checks.safeguards.unused_columns import unused_by_curves
from survmix_cli.data.design import Design
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.data.terms import Term
from survmix_cli.errors import EstimationError, quoted
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.experiments.truth import Truth
from survmix_cli.families.family import SPREADS, Family, load_family
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.figures.survival.curves import draw_curves
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.search import NoMaximum
from survmix_cli.inference.combinations import Combinations, infinite_sides
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.model.model import Model
from survmix_cli.outcomes.outcome import Count, Outcome
from survmix_cli.outcomes.times.curves import curve_plot, overlay_plot
from survmix_cli.outcomes.times.description import add_observed_curves
from survmix_cli.outcomes.times.failures import (
    explain_time_failure,
    refuse_all_certain,
    refuse_unbounded,
)
from survmix_cli.outcomes.times.forecast import Forecast, exponential
from survmix_cli.outcomes.times.independence import warn_of_independent_units
from survmix_cli.outcomes.times.predictions import add_survival
from survmix_cli.outcomes.times.residuals import add_time_residuals
from survmix_cli.outcomes.times.truth import TimeTruth
from survmix_cli.prediction.new_rows import Rows
from survmix_cli.prediction.survival import SurvivalPredictor
from survmix_cli.results import Deferred, Drawing, Results
from survmix_cli.simulation.follow_up import FollowUpScheme
from survmix_cli.simulation.simulator import Observer
from survmix_cli.simulation.time_residuals import TimeObserver
from survmix_cli.spec.schema import UNIT, Random
from survmix_cli.summaries.words import distribution_name, in_a_typical_group, in_prose

FEW_LIFETIMES = 100  # with an estimated spread, z and χ² tests would be too bold
RATIOS = {"location": "time_ratios", "hazard": "hazard_ratios", "incidence": "odds_ratios"}
PREDICTOR_WORDS = {
    "location": "log time",
    "hazard": "the log hazard",
    "incidence": "the log odds of being susceptible",
}
INFINITE = {  # by predictor and side
    ("location", 1): "There are no events for {}, so its location is infinite.",
    ("location", -1): "There are only events before the first look for {}, so its location is infinite.",
    ("hazard", -1): "There are no events for {}, so its hazard is estimated as zero.",
    ("incidence", -1): "There are no events for {}, so its susceptible fraction is 0, and it has no timing.",
    ("incidence", 1): "The best fit has all of {} susceptible, though some may be cured: see the limit in `fractions`.",
}  # fmt: skip


class TimeOutcome(Outcome):
    truth: ClassVar[type[Truth]] = TimeTruth
    members, uninformative = "individuals", "weight 0, or censored at the start"
    whose = ""  # whose times the model describes, as in " of the susceptible"
    typical_group, unreached = "its random effects at zero", "never gets that common"

    @property
    def times(self) -> Lifetimes:
        """The lifetimes as the model takes them."""
        return self.dataset.lifetimes

    def family(self) -> Family:
        return load_family(str(self.spec.distribution), self.spec.extras)

    def family_and_response(self) -> tuple[Family, Array]:
        bounds, dataset = np.array(self.times.fields()), self.dataset
        if (bounds[1] <= 0).any():  # read as other values, for a comparison
            message = f"{self.spec.distribution} takes only values above 0."
            raise dataset.sheet.error(dataset.rows[bounds[1].argmin()], message)
        return self.family(), np.log(bounds, out=bounds)

    def check_response(self) -> None:
        if not self.dataset.lifetimes.event.any():
            raise EstimationError(
                "there is no event in the data: every row is censored, so nothing shows when events "
                "happen. Check that `response` marks the events, and not the survivors."
            )

    def check_model(
        self, designs: dict[str, Design], random: RandomPart, prepared: Prepared
    ) -> None:
        super().check_model(designs, random, prepared)
        refuse_all_certain(prepared)
        refuse_unbounded(self.job, designs, prepared)

    def explain_failure(self, designs: dict[str, Design], failure: NoMaximum) -> str:
        return explain_time_failure(self.job, designs, failure)

    def events(self) -> list[Array]:
        return [1.0 * self.dataset.lifetimes.event]

    def rough_responses(self) -> Array:
        return np.log(self.dataset.lifetimes.last_seen) + ~self.dataset.lifetimes.event

    def doubts(self, command: str) -> Iterator[Doubt]:
        return unused_by_curves(self.job) if command == "describe" else self.tie_doubts()

    def tie_doubts(self) -> Iterator[Doubt]:
        return tied_times(self.job)

    def prediction_doubts(self, fit: Fitter) -> Iterator[Doubt]:
        return unequal_spreads(self.job, fit)

    def unit_effect(self) -> tuple[Random | None, str]:
        """The effect that tests a count sheet's units, if any can, and the mend that adds it."""
        mend = f"Add to the spec: {random_line(self.spec.random, UNIT)}"
        return Random.model_validate(UNIT), mend

    @property
    def needs_t_tests(self) -> bool:
        has_spread = not SPREADS.isdisjoint(self.spec.predictors)
        return has_spread and self.dataset.weights.sum() < FEW_LIFETIMES

    @property
    def is_skewed(self) -> bool:
        return SPREADS.issubset(self.spec.predictors)

    def r_squared(self, fitted: Fitted) -> float:
        return super().r_squared(fitted) if fitted.random.effects else np.nan

    def counts(self) -> list[Count]:
        ledger, times, weights = self.dataset.ledger, self.dataset.lifetimes, self.dataset.weights
        exact, left, seen = times.exact, times.event & (times.lower == 0), times.last_seen
        span = f"times from {seen.min():.6g} to {seen.max():.6g}{ledger.clock}"
        return [
            ("individuals", weights.sum(), span),
            ("events at exact times", weights @ exact, None),
            ("events in intervals", weights @ (times.event & ~exact & ~left), None),
            ("events before the first look", weights @ left, None),
            ("censored", weights @ ~times.event, ledger.censored_as),
        ]

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        return {"events": int(self.dataset.weights @ self.dataset.lifetimes.event)}

    def add_description(self, names: list[str], results: Results) -> None:
        add_observed_curves(self.job, names, results)

    def add_cautions(self, fitted: Fitted, results: Results) -> None:
        warn_of_independent_units(fitted, results)

    def ratio_tables(self, fitted: Fitted) -> dict[str, str]:
        return {name: RATIOS[name] for name in fitted.designs if name in RATIOS}

    def ratio_compares(self, fitted: Fitted, predictor: str, term: Term) -> str:
        """A time ratio stretches every quantile only if the spread stays the same."""
        reshapes = _spread_columns(fitted) & {name for v in term for name in v.columns}
        return (_location_is(fitted) if reshapes else "every quantile") + self.whose

    def add_to_fit(self, fitted: Fitted, results: Results) -> None:
        results.figures["curves"] = Deferred(draw_curves, lambda: [curve_plot(fitted)])

    def add_predictions(self, grid: Grid, results: Results) -> None:
        add_survival(grid, results)

    def scale(self, fitted: Fitted, predictor: str) -> Scale:
        meaning = _location_is(fitted)
        words = (
            f"For `location`, `estimate` is on the scale of log time. `mean` is its exponential: {meaning} "
            f"of the times{self.whose}{in_a_typical_group(fitted)}. The limits are those of `mean`. "
            f"For the median or another quantile, use `predict`."
        )
        axis = f"{self.job.time_axis}: {meaning}{self.whose}"
        return Scale(predictor, 0, np.exp, np.exp, axis, words, closed=False)

    def add_to_means(
        self, grid: Grid, means: Combinations, of: list[str], results: Results
    ) -> dict[str, Array]:
        if self.spec.predictors[means.k] != "location":
            return {}
        middle = means.on_scale(self.scale(grid.fitted, "location"))[0]
        if (middle > self.dataset.lifetimes.last_seen.max()).any():
            message = "Some means lie beyond the end of follow-up"
            results.warn("extrapolated", f"{message}, and rest on the distribution alone.")
        if reshaped := _spread_columns(grid.fitted).intersection(of):
            message = "also changes the spread, which these means do not show."
            results.warn("location-only", f"{quoted(min(reshaped))} {message}")
        return {}

    def add_residuals(
        self, fitted: Fitted, seeds: list[np.random.SeedSequence], results: Results
    ) -> tuple[Array, Array]:
        return add_time_residuals(fitted, np.random.default_rng(seeds[0]), results)

    def observer(self, fitted: Fitted, model: Model, rows: Array, residuals: bool) -> Observer:
        """Rows with the same treatment and groups share their end of follow-up."""
        spec, dataset, times = self.spec, self.dataset, self.times[rows]
        names = [*treatments(dataset, fitted.formulas), *spec.strata]
        names += [UNIT] * bool(spec.response.counts)
        codes = [as_factor(dataset.columns[name]).codes[rows] for name in names]
        strata = cross_codes([*codes, *(group.codes for group in model.groupings)], len(rows))[0]
        schedule = self.schedule(times)
        scheme = FollowUpScheme(times.lower, times.upper, times.entered, strata, *schedule)
        return TimeObserver(spec.envelope.residual or "deviance", scheme, fitted.fit.time_scale)

    def schedule(self, times: Lifetimes) -> tuple[float | None, float | None]:
        """The gap between inspections and the end of follow-up, where they are known."""
        return self.spec.response.checked_every, self.spec.response.censor_at

    def comparison_figure(self, fits: dict[str, Fitted]) -> Drawing | None:
        if not all(isinstance(fitted.outcome, TimeOutcome) for fitted in fits.values()):
            return None
        return Deferred(draw_curves, lambda: [overlay_plot(fits)])

    def bounds(self) -> Array:
        times = self.dataset.lifetimes
        return np.c_[times.lower, times.upper, times.entered]

    @property
    def contrast_scale(self) -> str:
        return in_prose([self.predictor_words(name) for name in self.mean_predictors])

    def predictor_words(self, name: str) -> str:
        return PREDICTOR_WORDS.get(name, f"the {name} parameter")

    def infinite_finding(self, predictor: str, side: int) -> tuple[str, str]:
        return "infinite-estimate", INFINITE[predictor, side]

    def data_sentence(self) -> str:
        times, weights = self.dataset.lifetimes, self.dataset.weights
        kinds = {
            "exact event times": times.exact,
            "interval-censored events": times.event & ~times.exact,
            "right-censored times": ~times.event,
        }
        counts = [f"{int(weights @ rows):,} {kind}" for kind, rows in kinds.items() if rows.any()]
        entry = "" if times.entry is None else ", allowing for delayed entry"
        return f"We analysed {int(weights.sum()):,} individuals ({in_prose(counts)}){entry}."

    @property
    def model_words(self) -> str:
        return f"the {distribution_name(str(self.spec.distribution))} distribution"

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        yield f"Times were modelled by {self.model_words}, {terms}."

    # Survival curves, which are smooth here and steps in a Cox model

    def predictor(
        self, fitted: Fitted, rows: Rows, marginal: bool, susceptible: bool
    ) -> SurvivalPredictor:
        return SurvivalPredictor(fitted.fit, rows, marginal, susceptible)

    def fates(self, fitted: Fitted, rows: Rows, susceptible: bool) -> tuple[Array, Rows]:
        """For each row: +1 if it never has the event, −1 if at once, NaN if unknown, and else 0."""
        first, *others = (infinite_sides(fitted, k, x) for k, x in enumerate(rows.designs))
        fates = first * fitted.fit.model.family.lengthens
        fates[(fates == 0) & np.isnan(others).any(axis=0)] = np.nan
        return fates, rows

    def hazard_columns(self, forecast: Forecast, times: Array) -> dict[str, Array]:
        return exponential(forecast.interval(forecast.log_hazard(times)), "hazard")

    def as_times(self, quantiles: Array) -> Array:
        return quantiles

    def drawn_times(self, end: float) -> Array:
        return end * np.linspace(0, 1, 61)[1:] ** 1.5

    def outline(self, times: Array, curves: Array) -> tuple[Array, Array]:
        """The points to join, for (rows, estimate and limits, times) curves."""
        return times, curves

    def line(self, grid: Array, survival: Callable[[Array], Array]) -> tuple[Array, Array]:
        return grid, survival(grid)

    def explain_curves(self, results: Results) -> None:
        if first_entry := self.dataset.lifetimes.entered.min():
            finding = (
                f"Predictions count from time 0, but nobody was watched before {first_entry:g}."
            )
            harm = "Survival up to then rests on the distribution alone."
            results.warn("extrapolated", f"{finding} {harm}")


def _spread_columns(fitted: Fitted) -> set[str]:
    return {c for name, terms in fitted.formulas.items() if name in SPREADS for c in terms.columns}


def _location_is(fitted: Fitted) -> str:
    assert isinstance(fitted.fit.model.family, Lifetime)
    return fitted.fit.model.family.location_is

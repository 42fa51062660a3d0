"""Mixture cure models, in which only a fraction is susceptible to the event."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import cluster_groups
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.data.terms import Term
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.family import PINNED, Family
from survmix_cli.families.lifetimes.cure import Cure
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.inference.combinations import Combinations, infinite_sides
from survmix_cli.inference.grid import Grid
from survmix_cli.inference.scales import Scale
from survmix_cli.outcomes.candidates import as_distribution
from survmix_cli.outcomes.times.fractions import add_cure_results, add_fractions, profiled_limits
from survmix_cli.outcomes.times.independence import warn_of_groups_in_one_part
from survmix_cli.outcomes.times.outcome import TimeOutcome
from survmix_cli.outcomes.times.plateau import check_follow_up
from survmix_cli.outcomes.times.predictions import add_survival, add_susceptible
from survmix_cli.outcomes.times.truth import CureTruth
from survmix_cli.prediction.new_rows import Rows
from survmix_cli.results import Results
from survmix_cli.spec.schema import UNIT, Random
from survmix_cli.summaries.words import in_a_typical_group, within_a_group


class CureOutcome(TimeOutcome):
    truth = CureTruth
    whose, unreached = " of the susceptible", "never gets that common"
    fractions_rest_on = "the distribution's tail"

    def family(self) -> Family:
        susceptible = super().family()
        assert isinstance(susceptible, Lifetime)
        return Cure(susceptible)

    def unit_effect(self) -> tuple[Random | None, str]:
        mend = f"Add to `random`: `{{group: {UNIT}, location: 1, incidence: 1}}`"
        return Random.model_validate({"group": UNIT, "incidence": "1"}), mend

    @property
    def is_skewed(self) -> bool:
        return True

    @property
    def incidence(self) -> int:
        return len(self.spec.predictors) - 1

    def add_cautions(self, fitted: Fitted, results: Results) -> None:
        super().add_cautions(fitted, results)
        warn_of_groups_in_one_part(fitted, results)
        check_follow_up(fitted, self.fractions_rest_on, results)

    def ratio_compares(self, fitted: Fitted, predictor: str, term: Term) -> str:
        if predictor != "incidence":
            return super().ratio_compares(fitted, predictor, term)
        return "the odds of being susceptible" + within_a_group(fitted)

    def add_to_fit(self, fitted: Fitted, results: Results) -> None:
        add_cure_results(fitted, results)
        super().add_to_fit(fitted, results)

    def add_predictions(self, grid: Grid, results: Results) -> None:
        add_survival(grid, results)
        add_fractions(grid, results)
        add_susceptible(grid, results)

    @property
    def mean_predictors(self) -> list[str]:
        return ["incidence", self.spec.main]

    def scale(self, fitted: Fitted, predictor: str) -> Scale:
        if predictor != "incidence":
            return super().scale(fitted, predictor)
        words = (
            f"For `incidence`, `mean` is the probability of being susceptible{in_a_typical_group(fitted)}, so a high "
            f"one means more events. `estimate` is its logit, and each contrast's `ratio` is an odds ratio."
        )
        axis = "Probability of being susceptible"
        return Scale(predictor, self.incidence, special.expit, _logistic_density, axis, words)

    def mean_limits(self, means: Combinations) -> Array:
        return profiled_limits(means) if means.k else super().mean_limits(means)

    def schedule(self, times: Lifetimes) -> tuple[float | None, float | None]:
        """Follow-up always has an end here, since the cured must be censored some time."""
        every, end = super().schedule(times)
        return every, end or times.last_seen.max()

    def candidates(self, results: Results) -> dict[str, Job]:
        jobs = super().candidates(results)
        if name := self.spec.distribution:
            results.note("Each is a cure model, except the last.")
            changes = as_distribution(self.spec, name, results, cure=False)
            jobs[f"{name} without cure"] = self.job.with_spec(**changes)
        return jobs

    def model_sentences(self, fitted: Fitted, terms: str) -> Iterator[str]:
        yield f"We used a {'marginal ' * bool(cluster_groups(self.job))}mixture cure model, {terms}."
        yield f"The times of the susceptible followed {self.model_words}."

    def fates(self, fitted: Fitted, rows: Rows, susceptible: bool) -> tuple[Array, Rows]:
        """Also returns the rows with their infinite predictors pinned, as they are in the fit."""
        fates, _ = super().fates(fitted, rows._replace(designs=rows.designs[:-1]), susceptible)
        incidence = infinite_sides(fitted, self.incidence, rows.designs[-1])
        designs, offsets = list(rows.designs), list(rows.offsets)
        for k, sides in ((0, -1.0 * (fates < 0)), (-1, incidence)):
            designs[k] = np.where(sides[:, None], 0, designs[k])
            offsets[k] = np.where(sides, PINNED * np.nan_to_num(sides), offsets[k])
        fates[(fates < 0) & (incidence <= 0) & (not susceptible)] = 0
        fates[np.isnan(incidence)] = np.nan
        fates[incidence < 0] = np.nan if susceptible else 1
        return fates, rows._replace(designs=designs, offsets=offsets)


def _logistic_density(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)

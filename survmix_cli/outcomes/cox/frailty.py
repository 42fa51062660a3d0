"""Cox models with a shared frailty that integrates out exactly."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.effects.frailty import Frailty, load_frailty
from survmix_cli.inference.variances import Component
from survmix_cli.outcomes.cox.frailty_results import kendall_tau
from survmix_cli.outcomes.cox.outcome import CoxOutcome
from survmix_cli.results import Results
from survmix_cli.spec.schema import Random
from survmix_cli.summaries.words import distribution_name

MOST_IN_A_GROUP = 5000  # deaths, under a frailty whose cost is their square


class FrailtyOutcome(CoxOutcome):
    typical_group = "a frailty of 1"

    @property
    def entry(self) -> Random:
        return self.spec.random[0]

    def fixed_law(self, entry: Random) -> Frailty | None:
        return load_frailty(entry.distribution, entry.power)

    def check_size(self, random: RandomPart) -> None:
        deaths = self.dataset.weights * self.dataset.lifetimes.event
        most = np.bincount(random.groupings[0].codes, deaths).max()
        if most > MOST_IN_A_GROUP and self.entry.distribution != "gamma":
            message = f"one group has {most:,.0f} events, and this frailty takes at most {MOST_IN_A_GROUP:,}."
            raise self.job.loaded.source.error(("random",), f"{message} Use `gamma` or `normal`.")

    def tau(self, variance: float) -> float:
        frailty = self.fixed_law(self.entry)
        assert frailty
        return frailty.kendall_tau(variance)

    def r_squared(self, fitted: Fitted) -> float:
        """The log of such a frailty has no stated variance."""
        return np.nan

    def add_to_random_part(self, fitted: Fitted, results: Results) -> None:
        super().add_to_random_part(fitted, results)
        results.note("A group's effect is the log of its expected frailty, given the data.")

    @property
    def likelihood_name(self) -> str:
        return "maximum marginal likelihood"

    def random_sentences(self, fitted: Fitted) -> Iterator[str]:
        (group,), name = fitted.random.groups, distribution_name(self.entry.distribution)
        power = "" if self.entry.power is None else f", with power {self.entry.power:g}"
        yield f"Each {group.name} (n = {len(group.levels):,}) had a shared frailty from the {name} distribution{power}."


class StableFrailtyOutcome(FrailtyOutcome):
    """A positive stable frailty has no variance. Its parameter v is reported as the index 1/(1 + v)."""

    def why_no_row_effects(self) -> str:
        return (
            "each group has one member. A positive stable frailty then leaves the hazards proportional, "
            "and cannot be told from none. Remove it, or use `gamma`."
        )

    def reported_component(self, fitted: Fitted, part: Component) -> list[tuple[Any, ...]]:
        index, *others = map(_index, (part.estimate, part.adjusted, part.high, part.low))
        return [("index", index, part.std_error * index**2, *others), *kendall_tau(self.tau, part)]

    def variance_scale(self, effect: str) -> tuple[str, Callable[[float], float]]:
        return "index", _index


def _index(v: float) -> float:
    return 1 / (1 + v)

"""Inference from a posterior sample: central intervals in the place of tests."""

from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array
from survmix_cli.figures.chains import draw_chains
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.inference.combinations import Combinations, FamilyTests
from survmix_cli.inference.inference import Inference, TermTest
from survmix_cli.inference.priors import prior_words, warn_of_priors
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.tables import table
from survmix_cli.inference.variance_tables import COLUMNS
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.results import Results
from survmix_cli.sampling.draws import TAILS, PosteriorFit, simultaneous_limits, summarise
from survmix_cli.simulation.simulator import Observer, PosteriorSimulator, Simulation

MOST_TRACES = 16
MOST_DRAWN = 10_000_000  # combinations × draws


class PosteriorCombinations(Combinations):
    @cached_property
    def draws(self) -> Array:
        """(combinations, draws)."""
        fit = self.fitted.fit
        assert isinstance(fit, PosteriorFit)
        theta = fit.draws.thinned(max(MOST_DRAWN // len(self.rows), 1000))
        natural = self.rows @ fit.prepared.bases[self.k].to_natural
        return natural @ theta[:, fit.model.spans[self.k]].T + self.offset[:, None]

    @property
    def middle(self) -> Array:
        """The median, which every change of scale keeps."""
        return np.median(self.draws, axis=1)

    @cached_property
    def statistics(self) -> Array:
        return np.full(len(self.rows), np.nan)

    def limits(self, critical: Array, alpha: float = 0.05) -> Array:
        return np.quantile(self.draws, TAILS, axis=1)

    def profile_limits(self, critical: Array) -> Array:
        return self.limits(critical)

    def further_columns(self) -> dict[str, Array]:
        return {"probability_positive": (self.draws > 0).mean(axis=1)}

    def on_scale(self, scale: Scale) -> tuple[Array, Array]:
        median, sd, *_ = summarise(scale.inverse(self.draws))
        return median, sd

    def adjusted_tests(self, adjust: str, weights: Array) -> FamilyTests:
        """A contrast is shown to differ from zero if its interval leaves zero out."""
        joint = adjust != "none" and len(self.rows) > 1
        low, high = simultaneous_limits(self.draws) if joint else self.limits(self.df)
        doubt = 1.0 - ((low > 0) | (high < 0))
        return FamilyTests(self.statistics, low, high, doubt, "simultaneous" if joint else "none")

    def over(self, denominator: Self) -> tuple[Array, Array]:
        summary = summarise(self.draws / denominator.draws)
        return summary[0], summary[2:]

    def relative_limits(self, denominator: Self, transform: Callable[[Array], Array]) -> Array:
        values = transform(self.draws / denominator.draws)
        return np.nanquantile(values[:1] / values, TAILS, axis=1)

    def of_pairs(self, function: Callable[[Array], Array], rows: Array, base: Array) -> Array:
        values = function(self.draws[[rows, base]])
        return np.vstack([np.median(values, axis=1), np.quantile(values, TAILS, axis=1)])


class PosteriorInference(Inference):
    fit: PosteriorFit
    combinations = PosteriorCombinations
    most_predictions = 10_000
    simulations = "posterior predictive"
    why_no_refits = "it needs refits, so run `diagnose` without `method: bayes`"
    envelope_notes = (
        "The simulations are from the posterior predictive distribution, which makes the test cautious.",
    )
    ratio_limits = prediction_limits = "posterior"

    def term_tests(self, known: Container[str] = ()) -> Iterator[TermTest]:
        return iter(())

    def add_term_tests(self, results: Results) -> None:
        """A posterior has no tests."""

    def _components(self) -> Iterator[tuple[str, str, str, Array]]:
        """Each variance and correlation, as (chains, draws)."""
        random = self.fitted.random
        for effects, values in self.fitted.components(self.fit.draws.chains).items():
            kind = ("variance", "correlation")[len(effects) - 1]
            yield random.group_of(effects[0]).name, random.names_of(*effects), kind, values

    def add_variances(self, results: Results) -> None:
        rows = [
            (*names, values.mean(), values.std(), np.nan, *np.quantile(values, TAILS))
            for *names, values in self._components()
        ]
        results.tables["random"] = table(rows, COLUMNS)

    def components(self) -> dict[tuple[int, ...], tuple[float, ...]]:
        draws = self.fitted.components(self.fit.draws.theta)
        return {key: (float(x.mean()), *np.quantile(x, TAILS)) for key, x in draws.items()}

    def simulator(self, model: Model, observer: Observer) -> Simulation:
        return PosteriorSimulator(model, self.fit.theta, TimeScale(), observer, self.fit.draws)

    def add_to_fit(self, results: Results) -> None:
        chains, (names, rows) = self.fit.draws.chains, coefficient_rows(self.fitted)
        traces = dict(zip(names, np.moveaxis(chains @ rows.T, -1, 0), strict=True))
        for group, effect, kind, values in self._components():
            traces[f"{kind} of {effect} by {group}"] = values
        chain, draw = np.indices(chains.shape[:2]).reshape(2, -1) + 1
        columns = {name: values.ravel() for name, values in traces.items()}
        results.tables["draws"] = pd.DataFrame({"chain": chain, "draw": draw} | columns)
        shown = dict(list(traces.items())[-MOST_TRACES:])
        results.figures["chains"] = lambda figure: draw_chains(figure, shown)

    def add_diagnostics(self, results: Results) -> None:
        self.add_to_fit(results)

    def describe(self, results: Results) -> None:
        draws = self.fit.draws
        row = *draws.chains.shape[:2], draws.divergences, draws.r_hat.max(), int(draws.ess.min())
        columns = "chains", "draws", "divergences", "largest_r_hat", "least_ess"
        results.tables["sampling"] = table([row], columns)
        results.note(prior_words(self.fitted))
        results.note(
            "Coefficients, contrasts and variances are posterior means, and what is on the data's scale is a "
            "posterior median. Errors are posterior SDs, and intervals hold the central 95%."
        )
        warn_of_priors(self.fitted, results)

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        return iter(())

    def methods_sentences(self, results: Results) -> Iterator[str]:
        yield prior_words(self.fitted)
        yield f"R-hat was at most {self.fit.draws.r_hat.max():.3f}. Intervals are central 95% posterior intervals."

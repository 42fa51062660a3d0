"""Inference from a posterior sample: central intervals in place of tests, and notes and warnings on the priors."""

from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import describe_rows
from survmix_cli.errors import listing
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.chains import draw_chains
from survmix_cli.fitting.prepared import prepare
from survmix_cli.fitting.start import least_squares_starts
from survmix_cli.inference.coefficients import coefficient_rows
from survmix_cli.inference.combinations import Combinations, FamilyTests
from survmix_cli.inference.inference import Inference, TermTest
from survmix_cli.inference.scales import Scale
from survmix_cli.inference.tables import table
from survmix_cli.inference.variance_tables import COLUMNS
from survmix_cli.model.model import Model
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.results import Results
from survmix_cli.sampling.draws import TAILS, PosteriorFit, simultaneous_limits, summarise
from survmix_cli.sampling.priors import EFFECT_SPREAD, LKJ, SHAPE_SPREAD, SPREAD
from survmix_cli.simulation.simulator import Observer, PosteriorSimulator, Simulation

MOST_TRACES = 16
MOST_DRAWN = 10_000_000  # combinations × draws


class PosteriorCombinations(Combinations):
    @cached_property
    def draws(self) -> Array:
        """The draws of each combination, as (combinations, draws)."""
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

    def adjusted_tests(self, adjust: str, weights: sparse.csr_array) -> FamilyTests:
        """Limits of contrasts, and no p-values. A contrast differs from zero if its interval leaves zero out."""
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
        """Add nothing, since a posterior has no tests."""

    def _components(self) -> Iterator[tuple[str, str, str, Array]]:
        """Each variance and correlation, as (chains, draws)."""
        random = self.fitted.random
        for effects, values in self.fitted.components(self.fit.draws.chains).items():
            kind = ("variance", "correlation")[len(effects) - 1]
            yield random.group_of(effects[0]).name, random.names_of(*effects), kind, values

    def add_variances(self, results: Results) -> None:
        parts = self._components()
        rows = [(*names, x.mean(), x.std(), np.nan, *np.quantile(x, TAILS)) for *names, x in parts]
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

    add_diagnostics = add_to_fit

    def describe(self, results: Results) -> None:
        draws = self.fit.draws
        row = *draws.chains.shape[:2], draws.divergences, draws.r_hat.max(), int(draws.ess.min())
        columns = "chains", "draws", "divergences", "largest_r_hat", "least_ess"
        results.tables["sampling"] = table([row], columns)
        results.note(_prior_words(self.fitted))
        results.note(
            "Coefficients, contrasts and variances are posterior means, and what is on the data's scale is a "
            "posterior median. Errors are posterior SDs, and intervals hold the central 95%."
        )
        _warn_of_priors(self.fitted, results)

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        return iter(())

    def methods_sentences(self, results: Results) -> Iterator[str]:
        yield _prior_words(self.fitted)
        yield f"R-hat was at most {self.fit.draws.r_hat.max():.3f}. Intervals are central 95% posterior intervals."


def _prior_words(fitted: Fitted) -> str:
    random, stated, parts = fitted.random, fitted.estimator.settings.priors, []
    for name in fitted.designs:
        spread = SHAPE_SPREAD if name == "shape" else SPREAD
        prior = f"Zellner's normal prior, with SD {spread:g} for each term,"
        if normal := stated.of(name):
            prior = f"normal({normal[0]:g}, SD {normal[1]:g})"
        parts.append(f"{prior} for the coefficients of the {name.replace('_', ' ')}")
    if random.effects:
        scale, each = (stated.sd.scale, "SD") if stated.sd else (EFFECT_SPREAD, "standardised SD")
        parts.append(f"half-normal({scale:g}) for each {each}")
    if len({effect.block for effect in random.effects}) < len(random.effects):
        parts.append(f"LKJ({LKJ:g}) for correlations")
    return f"The priors were {'; '.join(parts)}."


def _warn_of_priors(fitted: Fitted, results: Results) -> None:
    without_priors = prepare(fitted.fit.prepared.build)  # as maximum likelihood would see it
    for k, (name, design) in enumerate(fitted.designs.items()):
        if name in ("location", "incidence") and k in without_priors.limits:
            which = describe_rows(fitted.job, [design], without_priors.limits[k].rows)
            reason = f"The data bound `{name}` on one side only for {which}, as when none or all respond."
            effect = "Its estimate, and the far end of its interval, come from the prior."
            results.warn("prior", f"{reason} {effect}")
    if conflicting := list(_far_from_the_data(fitted)):
        reason = "the stated prior is over 3 of its SDs from the data, and may decide the result."
        mend = "Priors are in the units of the coefficients; remove them to use ones that suit any units."
        results.warn("prior", f"In {listing(conflicting)}, {reason} {mend}")


def _far_from_the_data(fitted: Fitted) -> Iterator[str]:
    """The predictors whose stated prior is far from a rough fit to the data alone."""
    fit, rough = fitted.fit, least_squares_starts(fitted.fit.model)[0]
    for name, span, basis in zip(fitted.designs, fit.model.spans, fit.prepared.bases, strict=True):
        if prior := fitted.estimator.settings.priors.of(name):
            coefficients = basis.to_natural[basis.independent] @ rough[span]
            if (abs(coefficients - prior[0]) > 3 * prior[1]).any():
                yield f"`{name}`"

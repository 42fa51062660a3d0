"""How a fit's tests and intervals are made, and the sentences that say so.

This class gives Wald's tests, on degrees of freedom from the design where groups or rows are few.
Where the likelihood is far from a parabola it gives likelihood ratios. The others refine it.
"""

from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import null_space

from survmix_cli.arrays import Array
from survmix_cli.data.terms import Term, contains
from survmix_cli.errors import listing
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.family import SPREADS
from survmix_cli.figures.diagnostics import draw_profiles
from survmix_cli.fitting.start import off_the_boundary
from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.nested import ratio_test
from survmix_cli.inference.profiles import profile_table
from survmix_cli.inference.tables import table
from survmix_cli.inference.type_three import Hypothesis, all_hypotheses, chi_squared
from survmix_cli.inference.variance_tables import variance_table, variance_tests
from survmix_cli.inference.variances import Variances
from survmix_cli.model.design_df import ASYMPTOTIC, ErrorStrata, Stratum
from survmix_cli.model.model import Model
from survmix_cli.prediction.cox_survival import BaselineErrors
from survmix_cli.results import Results
from survmix_cli.simulation.simulator import Observer, Simulation, Simulator
from survmix_cli.stats.profile import ratios_of_hypotheses
from survmix_cli.stats.ratio_distribution import RatioDistribution

MOST_FOR_RATIOS = 10_000  # individuals; with more, Wald's test does as well

TermTest = tuple[Any, ...]
"""A row of the table `anova`."""


class Inference:
    combinations: type[Combinations] = Combinations
    most_predictions = 300_000  # rows × times
    simulations = "refitted"  # where simulated data sets get their residuals from
    why_no_refits: str | None = None
    envelope_notes: tuple[str, ...] = ()
    ratio_limits, prediction_limits = "Fieller's", "delta-method"

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.fit, self.estimator = fitted, fitted.fit, fitted.estimator
        self._known_strata: dict[tuple[str, Term], Stratum] = {}

    @cached_property
    def strata(self) -> ErrorStrata | None:
        """The design's error strata, if the degrees of freedom are counted from them."""
        fitted, df = self.fitted, self.estimator.df
        usual = fitted.random.effects or fitted.outcome.needs_t_tests or df == "containment"
        return fitted.design_strata if usual and df != "asymptotic" else None

    def stratum(self, predictor: str, term: Term) -> Stratum:
        """The error stratum in which this term is tested."""
        if (predictor, term) not in self._known_strata:
            self._known_strata[predictor, term] = self._stratum(predictor, term)
        return self._known_strata[predictor, term]

    def _stratum(self, predictor: str, term: Term) -> Stratum:
        fitted, prepared = self.fitted, self.fit.prepared
        design, k = fitted.designs[predictor], list(fitted.designs).index(predictor)
        tested, columns = design.of_term(term), prepared.bases[k].coordinates
        above = np.array([contains(column.term, term) for column in design.columns], bool)
        others = ~tested & ~above & prepared.whole_bases[k].independent
        rank = np.linalg.matrix_rank
        lost = prepared.limits and rank(columns[:, tested | others]) <= rank(columns[:, others])
        if lost and self.strata and fitted.whole_strata:
            # All of the term is infinite, so only the whole design shows where it lies.
            columns = prepared.whole_bases[k].coordinates
            return fitted.whole_strata.of_term(k, columns[:, tested], columns[:, others])
        return self.stratum_of(k, columns[:, tested], columns[:, others])

    def stratum_of(self, k: int, added: Array, others: Array) -> Stratum:
        """The stratum of what some directions of predictor k's θ add to others."""
        return self.strata.of_term(k, added, others) if self.strata else ASYMPTOTIC

    def strata_of(self, designs: Mapping[int, Array]) -> list[Stratum]:
        """For each combination of coefficients, the coarsest stratum among the terms that it involves."""
        coarsest = [ASYMPTOTIC] * len(next(iter(designs.values())))
        for k, rows in designs.items() if self.strata else ():
            (name, design), involved = list(self.fitted.designs.items())[k], rows != 0
            for term in design.terms.terms:
                stratum = self.stratum(name, term)
                for row in np.flatnonzero(involved[:, design.of_term(term)].any(axis=1)).tolist():
                    coarsest[row] = min(coarsest[row], stratum)
        return coarsest

    def wald_test(self, k: int, rows: Array, stratum: Stratum) -> tuple[float, int, float, float]:
        """The test that these combinations of predictor k's θ are all zero."""
        span = self.fit.model.spans[k]
        statistic = chi_squared(rows, self.fit.theta[span], self.fit.covariance[span, span])
        return stratum.wald_test(statistic, len(rows))

    @property
    def tests_by_ratio(self) -> bool:
        """Whether the likelihood is too far from a parabola for Wald's test of a term."""
        small = self.fit.model.weights.sum() <= MOST_FOR_RATIOS
        return small and self.estimator.has_likelihood and self.fitted.outcome.is_skewed

    def is_profiled(self, k: int) -> bool:
        """Whether this predictor's single contrasts need the profile likelihood in place of Wald's method.

        With a free shape the location may lie far out in a tail, where it trades against the scale.
        """
        formulas = self.fitted.formulas
        if k or not SPREADS.issubset(formulas):
            return False
        spread = {column for name in SPREADS for column in formulas[name].columns}
        return self.tests_by_ratio and not spread.isdisjoint(formulas["location"].columns)

    def ratio_distribution(self, retained: dict[int, Array], df: int) -> RatioDistribution:
        """The null distribution against the model that keeps only these directions of θ."""
        shares: list[tuple[Stratum, int]] = []
        at_zero = np.flatnonzero(self.fit.model.deviations(self.fit.theta) == 0).tolist()
        for k, directions in retained.items():
            if self.strata:
                shares += self.strata.shares(k, np.eye(len(directions)), directions, at_zero)
        return RatioDistribution.of([share for share in shares if share[1]], df)

    @cached_property
    def by_likelihood(self) -> Fitted:
        """The same model by a method that has a likelihood, for what a Wald test cannot do."""
        fitted = self.fitted
        if self.estimator.has_likelihood or fitted.job.spec.lacks_likelihood:
            return fitted
        return fit_spec(fitted.job, fitted.formulas, comparable=True)

    def term_tests(self, known: Container[str] = ()) -> Iterator[TermTest]:
        """Type III tests of every term that is not among the `known`, as in location:dose."""
        wanted = all_hypotheses(self.fitted, known)
        testable = [hypothesis for hypothesis in wanted if len(hypothesis.rows)]
        ratios = self._likelihood_ratios(testable) if testable and self.tests_by_ratio else {}
        for hypothesis in wanted:
            name, k, rows, df, _ = hypothesis
            if not np.isnan(ratio := ratios.get(name, np.nan)):
                yield *name, *self.ratio_distribution({k: null_space(rows)}, df).test(ratio)
            else:
                yield *name, *self._test_without_ratio(hypothesis)

    def _test_without_ratio(self, hypothesis: Hypothesis) -> tuple[float, int, float, float]:
        if not len(hypothesis.rows):
            return np.nan, hypothesis.df, np.nan, np.nan
        return self.wald_test(hypothesis.k, hypothesis.rows, hypothesis.stratum(self.fitted))

    def _likelihood_ratios(self, tested: list[Hypothesis]) -> dict[tuple[str, str], float]:
        fit, each = self.fitted.maximised, np.eye(self.fit.model.size)
        rows = [hypothesis.rows @ each[fit.model.spans[hypothesis.k]] for hypothesis in tested]
        ratios = ratios_of_hypotheses(fit.maximum, rows).tolist()
        return {hypothesis.name: ratio for hypothesis, ratio in zip(tested, ratios, strict=True)}

    def add_term_tests(self, results: Results) -> None:
        """An infinite estimate has no Wald test, but the likelihood ratio keeps its meaning."""
        columns, untested = ("predictor", "term", "statistic", "df", "df_den", "p_value"), []
        anova = results.tables["anova"] = table(self.term_tests(), columns)
        for row in anova[np.isnan(anova.statistic.astype(float)) & (anova.df > 0)].itertuples():
            if test := ratio_test(self.fitted, row.predictor, row.term):
                results.tests.append(test)
            else:
                untested.append(f"{row.term} in `{row.predictor}`")
        if untested:
            message = f"There is no test of {listing(untested)}: {self._why_no_test()}"
            results.warn("no-test", message)

    def _why_no_test(self) -> str:
        reason = "it would involve a treatment that has no rows or an infinite estimate."
        return f"{reason} To compare the other treatments, leave that one out with `subset`."

    @cached_property
    def variances(self) -> Variances:
        return Variances(self.fitted.maximised, self.estimator)

    def add_variances(self, results: Results) -> None:
        results.tests += variance_tests(self.fitted, self.variances, results)
        results.tables["random"] = variance_table(self.fitted, self.variances, results)

    def components(self) -> dict[tuple[int, ...], tuple[float, ...]]:
        """Each variance and correlation, with its interval if that comes at no further cost."""
        values = self.fitted.components(self.fit.theta)
        return {effects: (float(value),) for effects, value in values.items()}

    def r_squared(self) -> float:
        return self.fitted.outcome.r_squared(self.fitted)

    def baseline_errors(self) -> BaselineErrors:
        return BaselineErrors(self.fit)

    def trend_covariance(self, by_model: Array, by_row: Array, cross: Array) -> tuple[Array, float]:
        """The covariance of the scores for trends in time, and the clusters that it rests on."""
        return by_model, np.inf

    def simulator(self, model: Model, observer: Observer) -> Simulation:
        fit = self.fitted.maximised
        start, working = off_the_boundary(fit.model, fit.theta), fit.maximum.for_refits
        return Simulator(model, fit.theta, fit.time_scale, observer, start, working)

    def add_to_fit(self, results: Results) -> None:
        """Add any tables and figures that `fit` has under this kind of inference alone."""

    def add_diagnostics(self, results: Results) -> None:
        self.fitted.job.progress("Profiling", 0, None)
        if len(profiles := profile_table(self.fitted, results)):
            results.tables["profiles"] = profiles
            results.figures["profiles"] = lambda figure: draw_profiles(figure, profiles)

    def describe(self, results: Results) -> None:
        """Add the notes and warnings that hold whatever the command."""
        if self.is_profiled(0):
            results.note(
                "The location trades against the scale and shape, so its coefficients, means and contrasts have "
                "profile-likelihood intervals. Their statistic is the signed root of the likelihood ratio."
            )

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        """Notes on how to read the tables of `fit`."""
        if not self.strata:
            yield "Tests are z and χ². Intervals are 95%."
        elif not self.fitted.random.effects:
            yield "Tests are t and F. They and the 95% intervals use a standard error adjusted for the small sample."
        else:
            yield (
                "Tests and 95% intervals take their degrees of freedom from the design, and use the "
                "adjusted standard error, which allows for the few groups behind a term. Intervals of "
                "variances and correlations follow the profile likelihood."
            )
        if self.tests_by_ratio and len(results.tables["anova"]):
            yield "The type III tests are from likelihood ratios, which suit this model better than Wald's."

    def methods_sentences(self, results: Results) -> Iterator[str]:
        """Sentences for the report's paragraph on methods."""
        yield from self._sentences_on_terms(results)
        if any(code == "infinite-estimate" for code, _ in results.warnings):
            profiled = "; their tests and one-sided intervals are by likelihood ratios"
            instead = "" if self.fitted.job.spec.lacks_likelihood else profiled
            yield f"Some coefficients were infinite, and the others were taken at their limits{instead}."
        if self.fitted.random.effects:
            yield (
                "Variances were tested by likelihood ratios, allowing for the boundary, and have "
                "profile-likelihood intervals."
            )
            yield from self.estimator.variance_caveats

    def _sentences_on_terms(self, results: Results) -> Iterator[str]:
        kind = "likelihood-ratio" if self.tests_by_ratio else "Wald"

        if len(results.tables["anova"]):
            corrected = "a correction for the small-sample bias of maximum likelihood"
            f_tests = f"F tests, with containment degrees of freedom and {corrected}"
            yield f"Terms were tested by type III {kind} {f_tests if self.strata else 'χ² tests'}."
        if self.is_profiled(0):
            yield "The location's coefficients, means and contrasts have profile-likelihood intervals."

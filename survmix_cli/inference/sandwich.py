"""Tests of a marginal model: Wald's, with robust errors, among the clusters."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from survmix_cli.arrays import Array, totals
from survmix_cli.estimators.gee import Gee
from survmix_cli.inference.inference import Inference
from survmix_cli.inference.tables import NUMBERS, table
from survmix_cli.model.design_df import ClusterErrorStrata, ErrorStrata
from survmix_cli.prediction.cox_survival import BaselineErrors, RobustBaselineErrors, baseline_of
from survmix_cli.results import Results
from survmix_cli.stats.sandwich import MarginalFit


class SandwichInference(Inference):
    fit: MarginalFit
    estimator: Gee

    @cached_property
    def strata(self) -> ErrorStrata | None:
        if self.estimator.df == "asymptotic":
            return None
        return ClusterErrorStrata(self.fit.model, corrected=self.estimator.correction != "none")

    def _why_no_test(self) -> str:
        if self.fit.prepared.limits:
            return super()._why_no_test()
        return "a treatment has no rows, or the clusters are too few for so many coefficients."

    def r_squared(self) -> float:
        return np.nan

    def baseline_errors(self) -> BaselineErrors:
        return RobustBaselineErrors(self.fit)

    def trend_covariance(self, by_model: Array, by_row: Array, cross: Array) -> tuple[Array, float]:
        codes = baseline_of(self.fit).model.labels["cluster"]
        scores = (totals(by_row, codes) - self.fit.influence @ cross.T)[np.unique(codes)]
        scores -= scores.mean(axis=0)
        return scores.T @ scores, len(scores)

    def add_to_fit(self, results: Results) -> None:
        """Add the working correlations, in place of the table of random effects."""
        gee, pairs = self.estimator, list[str | None]([None])
        if gee.positions and gee.settings.correlation == "unstructured":
            pairs = list(map(", ".join, combinations(gee.positions.levels, 2)))
        rows = [
            (gee.cluster_name, name, "working_correlation", pair, value, *[np.nan] * 3)
            for name, values in zip(self.fitted.designs, self.fit.correlations, strict=False)
            for pair, value in zip(pairs, values, strict=False)
        ]
        if rows:
            columns = "group", "effect", "parameter", "pair", *NUMBERS
            results.tables["random"] = table(rows, columns)

    def add_diagnostics(self, results: Results) -> None:
        """Add nothing, since there is no likelihood to profile."""

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        yield "Errors are robust to correlation within clusters. Intervals are 95%."
        yield from self._inflation()
        if "random" in results.tables and "hazard" in self.fitted.designs:
            yield "The working correlation of `hazard` only weights the rows. It is not one of lifetimes."

    def _sentences_on_terms(self, results: Results) -> Iterator[str]:
        tests = "F tests, with degrees of freedom from the clusters" if self.strata else "χ² tests"
        yield f"Terms were tested by robust type III Wald {tests}."
        yield from self._inflation()

    def _inflation(self) -> Iterator[str]:
        if self.strata and self.estimator.correction == "none":
            yield (
                "Tests and intervals use sandwich errors times the clusters over their degrees of freedom, "
                "which is Mancl and DeRouen's correction for clusters of equal leverage."
            )

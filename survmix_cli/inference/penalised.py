"""Tests and intervals from penalised likelihood ratios (Heinze and Schemper 2002).

Both sides of a ratio have the whole model's penalty. Wald's test is never used, since Firth's
method is chosen just where the likelihood is far from a parabola.
"""

from collections.abc import Iterator

import numpy as np

from survmix_cli.inference.combinations import Combinations
from survmix_cli.inference.inference import Inference
from survmix_cli.inference.type_three import Hypothesis
from survmix_cli.results import Results


class PenalisedCombinations(Combinations):
    open_beyond = 48


class PenalisedInference(Inference):
    combinations = PenalisedCombinations

    @property
    def tests_by_ratio(self) -> bool:
        return True

    def is_profiled(self, k: int) -> bool:
        return True

    def _test_without_ratio(self, hypothesis: Hypothesis) -> tuple[float, int, float, float]:
        return np.nan, hypothesis.df, np.nan, np.nan

    def describe(self, results: Results) -> None:
        note = "Tests and intervals use penalised likelihood ratios. An estimate's statistic is the signed root."
        results.note(note)

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        yield next(super().notes_on_tests(results))

    def _sentences_on_terms(self, results: Results) -> Iterator[str]:
        few = ", with a correction for few groups" * bool(self.strata)
        yield f"Tests, and the intervals of coefficients and means, were from penalised likelihood ratios{few}."

"""Tests where the variances already allow for the fixed terms: REML and its relatives."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from survmix_cli.arrays import Array, significant
from survmix_cli.inference.inference import Inference
from survmix_cli.model.design_df import ASYMPTOTIC, Stratum
from survmix_cli.model.subspaces import product
from survmix_cli.results import Results
from survmix_cli.stats.kenward_roger import SmallSampleFit

DF_WORDS = {
    "kenward-roger": "Kenward and Roger's standard errors and degrees of freedom",
    "satterthwaite": "Satterthwaite's degrees of freedom",
    "containment": "containment degrees of freedom",
}


class RestrictedInference(Inference):
    """Wald's F tests on the design's degrees of freedom, with no inflation of the errors."""

    def stratum_of(self, k: int, added: Array, others: Array) -> Stratum:
        df = super().stratum_of(k, added, others).df
        return Stratum(df, df)

    @property
    def _df_words(self) -> str | None:
        return DF_WORDS.get(self.estimator.df or "containment")

    def notes_on_tests(self, results: Results) -> Iterator[str]:
        if not self._df_words:
            yield from super().notes_on_tests(results)
        elif not self.fitted.random.effects:
            yield "Tests are t and F. Intervals are 95%."
        else:
            yield f"Tests and 95% intervals use {self._df_words}."
            yield from self.estimator.variance_caveats

    def _sentences_on_terms(self, results: Results) -> Iterator[str]:
        if not self._df_words:
            yield from super()._sentences_on_terms(results)
        else:
            words = f", with {self._df_words}" * bool(self.fitted.random.effects)
            yield f"Terms were tested by type III F tests{words}."


class SmallSampleInference(RestrictedInference):
    """The location's tests by Kenward and Roger's method or Satterthwaite's: see `stats/kenward_roger.py`."""

    fit: SmallSampleFit

    @cached_property
    def strata(self) -> None:
        return None

    def strata_of(self, designs: Mapping[int, Array]) -> list[Stratum]:
        if 0 not in designs:
            return super().strata_of(designs)
        dfs = self.fit.small_sample.df(product(designs[0], self.fit.prepared.bases[0].to_natural))
        return [Stratum(df, df) if df > 0 else ASYMPTOTIC for df in significant(dfs, 6).tolist()]

    def wald_test(self, k: int, rows: Array, stratum: Stratum) -> tuple[float, int, float, float]:
        return super().wald_test(k, rows, stratum) if k else self.fit.small_sample.test(rows)

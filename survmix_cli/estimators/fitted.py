"""A spec's model, fitted: what every command works from."""

from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.designs import Formulas
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.data.design import Design
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.piepho import Delta
from survmix_cli.fitting.fit import Fit, MaximumFit
from survmix_cli.model.design_df import ErrorStrata
from survmix_cli.spec.method_limits import SMALL_SAMPLE

if TYPE_CHECKING:
    from survmix_cli.inference.combinations import Combinations
    from survmix_cli.inference.inference import Inference
    from survmix_cli.outcomes.outcome import Outcome


@dataclass(frozen=True)
class Fitted:
    estimator: Estimator
    designs: dict[str, Design]
    fit: Fit
    whole_strata: ErrorStrata | None = None  # of every row, if they were worked out on the way
    delta: Delta | None = None  # of Piepho's transformation, if it was estimated

    @property
    def job(self) -> Job:
        return self.estimator.job

    @property
    def random(self) -> RandomPart:
        return self.estimator.random

    @property
    def outcome(self) -> Outcome:
        return self.job.outcome

    @cached_property
    def inference(self) -> Inference:
        small_sample = self.estimator.df in SMALL_SAMPLE
        name = "restricted:SmallSampleInference" if small_sample else self.estimator.inference
        return resolve_name(f"survmix_cli.inference.{name}")(self)

    @property
    def maximised(self) -> MaximumFit:
        """The fit, for a caller that profiles or refits it. A posterior cannot be."""
        assert isinstance(self.fit, MaximumFit)
        return self.fit

    @property
    def formulas(self) -> Formulas:
        return {name: design.terms for name, design in self.designs.items()}

    @cached_property
    def design_strata(self) -> ErrorStrata:
        known = None if self.fit.prepared.limits else self.whole_strata
        return known or ErrorStrata(self.fit.model)

    def combinations(self, k: int, rows: Array, offset: Array | None = None) -> Combinations:
        """Linear combinations of predictor k's coefficients, with their errors and limits."""
        offset = np.zeros(len(rows)) if offset is None else offset
        return self.inference.combinations(self, k, rows, offset)

    def components(self, theta: Array) -> dict[tuple[int, ...], Array]:
        """Each variance and correlation in the data's units, for several θ."""
        model, units = self.fit.model, self.fit.prepared.effect_units
        return {key: model.component(theta, key, units) for key in self.random.components}

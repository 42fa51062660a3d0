"""What a study takes from its pilot's fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import as_factor
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.settle import settle
from survmix_cli.data.columns import Factor
from survmix_cli.data.dataset import Dataset, load_dataset
from survmix_cli.errors import quoted, suggestion
from survmix_cli.experiments.parameters import findings
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.spec.load import Loaded
from survmix_cli.summaries.fit_summary import fit_and_describe

LOG_HAZARD = "hazard:Intercept"


class Pilot(NamedTuple):
    job: Job
    estimates: dict[str, float]
    baseline: Baseline | None  # the baseline hazard, if it is a Cox model
    warnings: list[tuple[str, str]]

    @staticmethod
    def of(loaded: Loaded, levels: dict[str, tuple[str, ...]]) -> Pilot:
        """Fit the pilot with the design's `levels` first, so that a coefficient's name means the same in both."""
        job = settle(Job(loaded, _with_levels_first(loaded, levels)), "study")
        fitted, results = fit_and_describe(job)
        estimates = {name: finding.estimate for name, finding in findings(fitted).items()}
        for name in (name for name, value in estimates.items() if np.isnan(value)):
            if name.split(":")[0] not in fitted.designs:  # a correlation or shape without variance
                estimates[name] = 0.5 * name.endswith(":share")
        if not isinstance(time_scale := fitted.fit.time_scale, Baseline):
            return Pilot(job, estimates, None, results.warnings)
        # The baseline is that of the average row, and this is how far the reference row lies from it.
        reference = np.eye(1, len(fitted.designs["hazard"].columns))
        estimates[LOG_HAZARD] = float(fitted.fit.linear(0, reference)[0][0])
        return Pilot(job, estimates, replace(time_scale, frailties=None), results.warnings)

    @property
    def last_time(self) -> float:
        return float(self.job.dataset.lifetimes.last_seen.max())


def _with_levels_first(loaded: Loaded, levels: dict[str, tuple[str, ...]]) -> Dataset:
    dataset, ordered = load_dataset(loaded), dict[str, Array | Factor]()
    in_terms = {name for formula in loaded.spec.formulas().values() for name in formula.columns}
    for name in in_terms.intersection(levels):
        factor, (reference, *_) = as_factor(dataset.columns[name]), levels[name]
        if reference not in factor.levels:
            message = f"the first level is the reference, and the pilot has no {quoted(reference)}."
            mend = suggestion(reference, factor.levels, "pilot's levels")
            raise loaded.source.error(("study", "design", name), f"{message} {mend}")
        levels_first = dict.fromkeys([*levels[name], *factor.levels])
        order = tuple(level for level in levels_first if level in factor.levels)
        ordered[name] = Factor(np.array(list(map(order.index, factor.levels)))[factor.codes], order)
    return replace(dataset, columns=dataset.columns | ordered)

"""What a study takes from its pilot's fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from survmix_cli.analyses.assembly import baseline_codes
from survmix_cli.analyses.fitted import fit_spec
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.study.parameters import findings
from survmix_cli.arrays import Array
from survmix_cli.data.dataset import load_dataset
from survmix_cli.errors import quoted
from survmix_cli.estimation.cox.baseline import Baseline
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.study import FollowUp

LOG_HAZARD = "hazard:Intercept"


class Pilot(NamedTuple):
    job: Job
    estimates: dict[str, float]
    baseline: Baseline | None  # of a Cox model

    @staticmethod
    def of(loaded: Loaded) -> "Pilot":
        fitted = fit_spec(job := Job(loaded, load_dataset(loaded)))
        estimates = {name: own.estimate for name, own in findings(fitted).items()}
        for name in (name for name, value in estimates.items() if np.isnan(value)):
            if name.split(":")[0] not in fitted.designs:  # a correlation or shape without variance
                estimates[name] = 0.5 * name.endswith(":share")
        if not isinstance(clock := fitted.fit.clock, Baseline):
            return Pilot(job, estimates, None)
        # The baseline is that of the average row, and this is how far the reference row lies from it.
        reference = np.eye(1, len(fitted.designs["hazard"].columns))
        estimates[LOG_HAZARD] = float(fitted.fit.linear(0, reference)[0][0])
        return Pilot(job, estimates, replace(clock, frailties=None))

    @property
    def last_time(self) -> float:
        return float(self.job.dataset.lifetimes.last_seen.max())

    @property
    def follow_up(self) -> FollowUp:
        if not self.job.spec.is_lifetime:
            return FollowUp()
        times, step = self.job.dataset.lifetimes, self.job.spec.response.checked_every
        if times.has_intervals and not step and not (step := _common_gap(times.fields()[:2])):
            mend = "Give the study's own: `follow_up: {checked_every: 1}`."
            raise self.job.loaded.source.error(
                ("study",), f"the pilot's inspections are uneven. {mend}"
            )
        ended = self.baseline or not times.event.all()
        return FollowUp(end=self.last_time if ended else None, checked_every=step)

    def strata_of(self, job: Job) -> Array | None:
        """The pilot's code for the stratum of each of these rows."""
        (codes, cells), known = baseline_codes(job), baseline_codes(self.job)[1]
        for cell in (cell for cell in cells if cell not in known):
            message = (
                f"the pilot has no baseline for {quoted(', '.join(cell))}. Use its own levels."
            )
            raise job.loaded.source.error(("study", "design"), message)
        return None if codes is None else np.array([known.index(cell) for cell in cells])[codes]


def _common_gap(bounds: list[Array]) -> float | None:
    """Between inspections, if every event lies in an interval of that one length."""
    gaps = (bounds[1] - bounds[0])[bounds[1] < np.inf]
    return float(gaps[0]) if np.allclose(gaps, gaps[0]) else None

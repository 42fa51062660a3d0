"""A study's simulated lifetimes, and how they are followed up."""

from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array, significant
from survmix_cli.assembly.columns import baseline_codes
from survmix_cli.assembly.job import Job
from survmix_cli.data.responses.lifetimes import Lifetimes
from survmix_cli.errors import quoted
from survmix_cli.experiments.design import Layout
from survmix_cli.experiments.pilot import LOG_HAZARD, Pilot
from survmix_cli.experiments.truth import Truth
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.model.time_scale import TimeScale
from survmix_cli.simulation.time_residuals import draw_log_times
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp

EARLIEST, LATEST = 1e-300, 1e300  # a time beyond a computer's numbers is censored there
CALIBRATION_ROWS, CALIBRATION_SETS = 400_000, 2000  # at most, for finding the end of follow-up


class TimeTruth(Truth):
    def __init__(
        self, scenario: Scenario, layout: Layout, pilot: Pilot | None, settled: FollowUp | None
    ) -> None:
        super().__init__(scenario, layout, pilot, settled)
        stated = scenario.study.follow_up or FollowUp()
        self.follow_up = settled or (_follow_up_of(pilot, stated) if pilot else stated)
        self.baseline, self.strata, self.last_known = None, None, np.inf
        if pilot and pilot.baseline and LOG_HAZARD not in scenario.study.truth:
            self.baseline, self.strata = pilot.baseline, _strata_of(pilot, self.job)
            self.last_known = self.baseline_end(pilot)

    def baseline_end(self, pilot: Pilot) -> float:
        return pilot.last_time

    def job_of(self, model: Loaded) -> Job:
        """Set up a model to be fitted, with the study's inspections and end of follow-up."""
        job = super().job_of(model)
        schedule = {"checked_every": self.follow_up.checked_every, "censor_at": self.settled.end}
        return job.with_spec(response=job.spec.response.model_copy(update=schedule))

    @property
    def settled(self) -> FollowUp:
        end = self.end if np.isfinite(self.end) else None
        return self.follow_up.model_copy(update={"end": end, "censored": 0.0})

    def _uncensored(self, count: int, rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """Draw `count` sets of uncensored lifetimes, on one draw of the covariates."""
        covariates, model, eta = self.predictors(count, rng)
        assert isinstance(model.family, Lifetime)
        entry = None if self.layout.entry is None else np.log(self.layout.entry)
        scale = self.baseline or TimeScale()
        return covariates, np.exp(draw_log_times(model.family, eta, entry, scale, self.strata, rng))

    @cached_property
    def end(self) -> float:
        """When follow-up ends. For a share censored, it is the same in every data set, as a planned one would be."""
        step, looks = self.follow_up.checked_every, self.follow_up.checked_at
        end = self.follow_up.end or max(looks, default=np.inf)
        if share := self.follow_up.censored:
            sets = int(np.clip(CALIBRATION_ROWS / len(self.layout.trials), 20, CALIBRATION_SETS))
            rng = np.random.default_rng(0)
            times = np.concatenate([self._uncensored(sets // 20, rng)[1] for _ in range(20)])
            end = float(np.quantile(times, 1 - share, method="inverted_cdf"))
            end = step * max(np.round(end / step), 1) if step else end
            end = min(looks, key=lambda look: abs(look - end), default=end)
        if end > self.last_known:
            reason = f"the pilot's baseline hazard is known only up to {self.last_known:g}."
            mend = f"End follow-up by then, or give `{LOG_HAZARD}` for a constant one."
            raise self.error(("study", "follow_up"), f"{reason} {mend}")
        if self.layout.entry is not None and end <= self.layout.entry.max():
            reason = "follow-up would end before some of the pilot's rows enter."
            raise self.error(("study", "follow_up"), f"{reason} Give a later `end`.")
        return end

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Array], Lifetimes]:
        covariates, (y,) = self._uncensored(1, rng)
        if self.baseline:
            y = significant(y, 9)  # a pilot's tied times have been through their logs
        lower, upper = np.where(y < EARLIEST, 0, y), np.clip(y, EARLIEST, LATEST)
        if self.follow_up.checked_at:
            schedule = np.unique([0, *self.follow_up.checked_at, np.inf])
            lower, upper = (schedule[np.searchsorted(schedule, upper) - back] for back in (1, 0))
        if step := self.follow_up.checked_every:
            looks = np.ceil(upper / step * (1 - 1e-12))
            lower, upper = step * (looks - 1), step * looks
        end, entry = min(self.end, LATEST), self.layout.entry
        seen = y <= end
        lower = np.clip(np.where(seen, lower, end), 0 if entry is None else entry, end)
        return covariates, Lifetimes(lower, np.where(seen, np.minimum(upper, end), np.inf), entry)

    def columns(self, response: Lifetimes) -> dict[str, Array]:
        entry = {} if response.entry is None else {"entry": response.entry}
        if self.follow_up.checked_at:
            return entry | {"lower": response.lower, "upper": response.upper}
        return entry | {"time": response.last_seen, "event": response.event * 1}


class CureTruth(TimeTruth):
    def baseline_end(self, pilot: Pilot) -> float:
        """All the susceptible have had the event by the pilot's last, so the baseline is complete."""
        return np.inf

    @cached_property
    def end(self) -> float:
        if np.isinf(end := super().end):
            message = "the cured are watched for ever. Give `follow_up` an `end`."
            raise self.error(("study", "follow_up"), message)
        return end


def _follow_up_of(pilot: Pilot, stated: FollowUp) -> FollowUp:
    """The study's follow-up. What the spec does not state stays as in the pilot."""
    times = pilot.job.dataset.lifetimes
    given = stated.model_fields_set
    kept = dict[str, object]()
    if not given & {"end", "censored", "checked_at"} and (pilot.baseline or not times.event.all()):
        kept["end"] = pilot.last_time
    if times.has_intervals and not given & {"checked_every", "checked_at"}:
        kept |= _inspections(pilot)
    return stated.model_copy(update=kept)


def _inspections(pilot: Pilot) -> dict[str, object]:
    times = pilot.job.dataset.lifetimes
    gaps = (times.upper - times.lower)[times.event]
    if step := pilot.job.spec.response.checked_every or float(gaps[0]) * np.allclose(gaps, gaps[0]):
        return {"checked_every": step}
    looks = np.unique([0, *times.lower[times.event], *times.last_seen])
    steps = np.searchsorted(looks, times.upper) - np.searchsorted(looks, times.lower)
    if (steps[times.event] == 1).mean() < 0.8:  # a few may follow a missed inspection
        mend = "Give the study one: `follow_up: {checked_at: [2, 4, 7]}`."
        raise pilot.job.loaded.source.error(("study",), f"the pilot has no common schedule. {mend}")
    return {"checked_at": tuple(looks[1:].tolist())}


def _strata_of(pilot: Pilot, job: Job) -> Array | None:
    """The pilot's code for the stratum of each of these rows."""
    (codes, cells), known = baseline_codes(job), baseline_codes(pilot.job)[1]
    for cell in (cell for cell in cells if cell not in known):
        message = f"the pilot has no baseline for {quoted(', '.join(cell))}. Use its own levels."
        raise job.loaded.source.error(("study", "design"), message)
    return None if codes is None else np.array([known.index(cell) for cell in cells])[codes]

"""A scenario, with all that its pilot has to say."""

from typing import NamedTuple

import numpy as np

from survmix_cli.analyses.fitted import fit_spec
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.study.layout import Layout, digest
from survmix_cli.analyses.study.parameters import findings
from survmix_cli.analyses.study.truth import Truth
from survmix_cli.data.dataset import load_dataset
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp
from survmix_cli.version import VERSION

REVISION = 2  # of how replicates are drawn and fitted; those of another are not mixed in


class Plan(NamedTuple):
    scenario: Scenario
    pilot: Job | None
    known: dict[str, float]  # the pilot's estimates
    follow_up: FollowUp | None = None  # once its end has been worked out

    @property
    def key(self) -> str:
        """Whatever decides a replicate's results."""
        own, spec = self.scenario, self.pilot and self.pilot.loaded.written
        study = own.study.model_dump(exclude={"replicates", "power", "scenarios"})
        pilot = self.pilot and spec and (self.pilot.dataset.sha256, spec["data"], spec["response"])
        order = list(own.study.design)
        return digest([VERSION, REVISION, own.values, study, order, own.truth.written, pilot])

    def truth(self) -> Truth:
        study = self.scenario.study
        if self.pilot and not study.design:
            layout = Layout.of_pilot(self.pilot, study.trials)
        else:
            layout = Layout.designed(tuple(study.design.items()), study.trials)
        follow_up = self.follow_up or study.follow_up or self._pilot_follow_up()
        return Truth(self.scenario, layout, self.known, follow_up)

    def _pilot_follow_up(self) -> FollowUp:
        if not (pilot := self.pilot) or not pilot.spec.is_lifetime:
            return FollowUp()
        times, step = pilot.dataset.lifetimes, pilot.spec.response.checked_every
        if times.has_intervals and not step:
            mend = "Give the study's own: `follow_up: {checked_every: 1}`."
            raise pilot.loaded.source.error(("study",), f"the pilot's times are intervals. {mend}")
        return FollowUp(
            end=None if times.event.all() else times.last_seen.max(), checked_every=step
        )

    def generator(self, replicate: int) -> np.random.Generator:
        """It does not depend on the other scenarios, or on the models that are fitted."""
        stream = int(digest(self.scenario.values)[:16], 16), replicate
        seed = np.random.SeedSequence(self.scenario.truth.spec.seed, spawn_key=stream)
        return np.random.default_rng(seed)


def make_plans(scenarios: list[Scenario]) -> list[Plan]:
    pilots, plans = dict[str, tuple[Job | None, dict[str, float]]](), []
    for own in scenarios:
        if (key := digest(own.pilot and own.pilot.written | {"study": None})) not in pilots:
            job = Job(own.pilot, load_dataset(own.pilot)) if own.pilot else None
            found = findings(fit_spec(job)) if job else {}
            pilots[key] = job, {name: numbers.estimate for name, numbers in found.items()}
        plans.append(Plan(own, *pilots[key]))
    return plans

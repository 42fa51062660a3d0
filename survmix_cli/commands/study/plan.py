"""A study's plan: one scenario, with the fit of its pilot."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from survmix_cli.errors import quoted
from survmix_cli.experiments.design import Layout, digest
from survmix_cli.experiments.pilot import Pilot
from survmix_cli.experiments.truth import Truth
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.schema import EACH_ROW
from survmix_cli.spec.study import FollowUp
from survmix_cli.version import VERSION

REVISION = 5  # of how replicates are drawn and fitted; those of another are not mixed in


class Plan(NamedTuple):
    scenario: Scenario
    pilot: Pilot | None
    follow_up: FollowUp | None = None  # once its end has been worked out

    @property
    def key(self) -> str:
        """A digest of everything that decides a replicate's results."""
        scenario, job = self.scenario, self.pilot and self.pilot.job
        study = scenario.study.model_dump(exclude={"replicates", "power", "scenarios"})
        pilot = job and (job.dataset.sha256, *map(job.loaded.written.get, ("data", "response")))
        order, truth = list(scenario.study.design), scenario.truth.written
        return digest([VERSION, REVISION, scenario.values, study, order, truth, pilot])

    def truth(self) -> Truth:
        study, pilot = self.scenario.study, self.pilot
        if pilot and not study.design:
            layout = Layout.of_pilot(pilot.job, study.trials)
        else:
            layout = Layout.designed(tuple(study.design.items()), study.trials)
        truth = layout.blank(self.scenario.truth).outcome.truth
        return truth(self.scenario, layout, pilot, self.follow_up)

    def generator(self, replicate: int) -> np.random.Generator:
        """A replicate's random stream. It does not depend on the other scenarios, or on the models fitted."""
        stream = int(digest(self.scenario.values)[:16], 16), replicate
        seed = np.random.SeedSequence(self.scenario.truth.spec.seed, spawn_key=stream)
        return np.random.default_rng(seed)


def make_plans(scenarios: list[Scenario]) -> list[Plan]:
    pilots, plans = dict[str, Pilot | None](), []
    for scenario in scenarios:
        design, pilot = scenario.study.design, scenario.pilot
        levels = {name: line.levels for name, line in design.items() if line.levels}
        if (key := digest(pilot and pilot.written | {"study": levels})) not in pilots:
            pilots[key] = Pilot.of(pilot, levels) if pilot else None
        plans.append(Plan(_with_the_pilots_units(scenario, pilots[key]), pilots[key]))
    return plans


def _with_the_pilots_units(scenario: Scenario, pilot: Pilot | None) -> Scenario:
    """Units that the safe defaults found in the pilot differ in the simulated experiments too."""
    if not pilot or not pilot.job.added:
        return scenario
    design, settled = scenario.study.design, pilot.job.loaded
    for name in (c for entry in pilot.job.added for c in entry.group.columns):
        if design and name not in (*design, EACH_ROW):
            raise settled.source.error(
                ("study", "design"),
                f"the pilot's individuals are in groups by {quoted(name)}, so the design needs them too. "
                f"Add a line such as `{name}: 4`, or write `assume: [independent]`.",
            )
    truth = scenario.truth.with_spec(random=settled.spec.random, method=settled.spec.method)
    truth = replace(truth, written=truth.written | {"random": settled.written["random"]})
    models = {name: truth if m is scenario.truth else m for name, m in scenario.models.items()}
    return scenario._replace(truth=truth, models=models)

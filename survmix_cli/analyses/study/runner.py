"""Simulate and fit a scenario's replicates, a batch at a time."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from survmix_cli.analyses.fitted import fit_spec
from survmix_cli.analyses.job import Job
from survmix_cli.analyses.study.layout import Layout, with_covariates
from survmix_cli.analyses.study.parameters import Findings, findings
from survmix_cli.analyses.study.truth import Truth
from survmix_cli.data.dataset import load_dataset
from survmix_cli.errors import EstimationError, InputError
from survmix_cli.spec.scenario import Scenario
from survmix_cli.spec.study import FollowUp
from survmix_cli.version import VERSION

Replicate = dict[str, Findings | str]
"""By model: what it found, or why it found nothing."""


class Batch(NamedTuple):
    scenario: int
    replicates: range


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


class Plan(NamedTuple):
    """A scenario, with all that its pilot has to say."""

    scenario: Scenario
    pilot: Job | None
    known: dict[str, float]

    @property
    def key(self) -> str:
        """Whatever decides a replicate's results."""
        own, spec = self.scenario, self.pilot and self.pilot.loaded.written
        study = own.study.model_dump(exclude={"replicates", "power", "scenarios"}) | {
            "order": list(own.study.design)
        }
        pilot = self.pilot and spec and (self.pilot.dataset.sha256, spec["data"], spec["response"])
        return _digest([VERSION, own.values, study, own.truth.written, pilot])

    def truth(self) -> Truth:
        study, pilot, follow_up = self.scenario.study, self.pilot, self.scenario.study.follow_up
        layout = (
            Layout.of_pilot(pilot, study.trials)
            if pilot and not study.design
            else Layout.designed(study)
        )
        if not follow_up and pilot and pilot.spec.is_lifetime:
            times = pilot.dataset.lifetimes
            if times.has_intervals and not pilot.spec.response.checked_every:
                message = "the pilot's times are intervals. Give the study's own: `follow_up: {checked_every: 1}`."
                raise pilot.loaded.source.error(("study",), message)
            end = None if times.event.all() else times.last_seen.max()
            follow_up = FollowUp(end=end, checked_every=pilot.spec.response.checked_every)
        return Truth(self.scenario, layout, self.known, follow_up or FollowUp())

    def generator(self, replicate: int) -> np.random.Generator:
        """It does not depend on the other scenarios, or on the models that are fitted."""
        stream = int(_digest(self.scenario.values)[:16], 16), replicate
        return np.random.default_rng(
            np.random.SeedSequence(self.scenario.truth.spec.seed, spawn_key=stream)
        )


def make_plans(scenarios: list[Scenario]) -> list[Plan]:
    pilots, plans = dict[str, tuple[Job | None, dict[str, float]]](), []
    for own in scenarios:
        if (key := _digest(own.pilot and own.pilot.written | {"study": None})) not in pilots:
            job = Job(own.pilot, load_dataset(own.pilot)) if own.pilot else None
            pilots[key] = (
                job,
                {name: found[0] for name, found in findings(fit_spec(job)).items()} if job else {},
            )
        plans.append(Plan(own, *pilots[key]))
    return plans


@dataclass
class Runner:
    plans: list[Plan]
    ready: dict[int, tuple[Truth, dict[str, Job]]] = field(
        default_factory=dict
    )  # the latest scenario's

    def __call__(self, batch: Batch) -> list[Replicate]:
        plan = self.plans[batch.scenario]
        if (prepared := self.ready.get(batch.scenario)) is None:
            truth = plan.truth()
            prepared = (
                truth,
                {name: truth.layout.blank(own) for name, own in plan.scenario.models.items()},
            )
            self.ready = {batch.scenario: prepared}
        return [_replicate(*prepared, plan.generator(number)) for number in batch.replicates]


def _replicate(truth: Truth, models: dict[str, Job], rng: np.random.Generator) -> Replicate:
    (covariates, outcome), found = truth.draw(rng), dict[str, Findings | str]()
    for name, job in models.items():
        try:
            dataset = replace(with_covariates(job.dataset, covariates), outcome=outcome)
            found[name] = findings(fit_spec(replace(job, dataset=dataset)))
        except (EstimationError, InputError) as error:
            found[name] = str(error)
    return found

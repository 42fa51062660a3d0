"""A doubt about a spec that only its author can settle."""

from collections.abc import Iterable
from typing import NamedTuple

from survmix_cli.assembly.job import Job
from survmix_cli.errors import Problem
from survmix_cli.spec.schema import Assumption, Random
from survmix_cli.spec.source import Keys
from survmix_cli.spec.writing import inline

# Each test that can stop a run is made at this level, so that together they stop few sound specs.
CLEARLY = 0.005


class Doubt(NamedTuple):
    """A question for the spec's author, or a warning if the spec already makes the assumption."""

    code: str
    keys: Keys
    finding: str
    mend: str  # a case, and the spec line for it
    otherwise: str  # the case in which the model is right as it stands
    assumption: Assumption | None  # without one, `otherwise` gives its own line

    def is_assumed(self, job: Job) -> bool:
        return job.spec.assumes(self.assumption or "all")

    def question(self, job: Job) -> Problem:
        stated = ", ".join([*job.spec.assume, str(self.assumption)])
        keep = self.otherwise + f", write `assume: [{stated}]`" * bool(self.assumption)
        choices = tuple(f"{choice}." for choice in (self.mend, keep) if choice)
        return job.loaded.source.problem(self.keys, self.finding)._replace(choices=choices)

    def warning(self) -> tuple[str, str]:
        return self.code, f"{self.finding} {self.mend}." if self.mend else self.finding


def independence_doubt(keys: Keys, finding: str, mend: str, otherwise: str) -> Doubt:
    return Doubt("unit-variation", keys, finding, mend, otherwise, "independent")


def proportionality_doubt(keys: Keys, finding: str, mend: str) -> Doubt:
    otherwise = "To keep one ratio throughout"
    return Doubt("non-proportional", keys, finding, mend, otherwise, "proportional-hazards")


def random_line(stated: Iterable[Random], group: str) -> str:
    """The spec's line for `random` with this group added. An entry with formulas is shown as …."""
    entries = ["…" if entry.formulas() else entry.group.text for entry in stated]
    return f"`random: {inline([*entries, group])}`"

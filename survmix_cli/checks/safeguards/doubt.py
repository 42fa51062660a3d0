"""A doubt about a spec that only its author can settle."""

from typing import NamedTuple

from survmix_cli.assembly.job import Job
from survmix_cli.errors import Problem
from survmix_cli.spec.schema import Assumption
from survmix_cli.spec.source import Keys

# Each test that can stop a run is made at this level, so that together they stop few sound specs.
CLEARLY = 0.005


class Doubt(NamedTuple):
    """It is put as a question. If the spec already makes the assumption, it is a warning."""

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

"""What a command is given."""

from dataclasses import dataclass, replace
from typing import Any

from survmix_cli.data.dataset import Dataset
from survmix_cli.results import Progress, no_progress
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.schema import Random, Spec


@dataclass(frozen=True)
class Job:
    loaded: Loaded
    dataset: Dataset
    jobs: int | None = None
    progress: Progress = no_progress
    others: tuple["Job", ...] = ()  # further specs to compare with
    estimates_only: bool = False  # the log-likelihood itself is not wanted
    added: tuple[Random, ...] = ()  # the entries of `random` that the safe defaults put there
    mends: tuple[str, ...] = ()  # a sentence for each change that they made
    cautions: tuple[tuple[str, str], ...] = ()  # warnings of what the spec assumes

    @property
    def spec(self) -> Spec:
        return self.loaded.spec

    @property
    def time_axis(self) -> str:
        unit = self.dataset.ledger.time_unit
        return f"Time ({unit})" if unit else self.spec.response.time or "Time"

    def with_spec(self, **changes: Any) -> "Job":
        return replace(self, loaded=self.loaded.with_spec(**changes))

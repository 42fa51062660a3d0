"""A job: the spec, the data and the settings that a command is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from survmix_cli.data.dataset import Dataset
from survmix_cli.results import Progress, no_progress
from survmix_cli.spec.load import Loaded
from survmix_cli.spec.schema import Random, Spec

if TYPE_CHECKING:
    from survmix_cli.outcomes.outcome import Outcome


OUTCOMES = {  # for each `kind` of spec, its module in `outcomes` and its class
    "values": "values.outcome:ValueOutcome",
    "quasi": "values.outcome:QuasiOutcome",
    "times": "times.outcome:TimeOutcome",
    "times with cure": "times.cure:CureOutcome",
    "cox": "cox.outcome:CoxOutcome",
    "cox with cure": "cox.outcome:CoxCureOutcome",
    "shared frailty": "cox.frailty:FrailtyOutcome",
    "stable frailty": "cox.frailty:StableFrailtyOutcome",
}


@dataclass(frozen=True)
class Job:
    loaded: Loaded
    dataset: Dataset
    jobs: int | None = None
    progress: Progress = no_progress
    others: tuple[Job, ...] = ()  # further specs to compare with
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

    def with_spec(self, **changes: Any) -> Job:
        return replace(self, loaded=self.loaded.with_spec(**changes))

    @property
    def outcome(self) -> Outcome:
        return resolve_name(f"survmix_cli.outcomes.{OUTCOMES[self.spec.kind]}")(self)

    @contextmanager
    def blaming(self, *keys: str | int) -> Iterator[None]:
        """Report a formula's fault at its line in the spec."""
        try:
            yield
        except ValueError as error:
            place = ".".join(key for key in keys if isinstance(key, str) and key != "any")
            raise self.loaded.source.error(keys, f"in `{place}`, {error}") from None

"""A response that is a count, a measurement, or successes out of trials."""

from dataclasses import dataclass

import numpy as np

from survmix_cli.arrays import Array


@dataclass(frozen=True)
class Values:
    y: Array
    trials: Array | None = None

    def __getitem__(self, rows: Array | slice) -> Values:
        return Values(self.y[rows], None if self.trials is None else self.trials[rows])

    @property
    def informative(self) -> Array:
        return np.ones(len(self.y), bool) if self.trials is None else self.trials > 0

    @property
    def observed(self) -> Array:
        """The response as observed: a proportion if there are trials."""
        return self.y if self.trials is None else self.y / self.trials

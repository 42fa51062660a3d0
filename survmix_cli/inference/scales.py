"""What a predictor's means are, and how they are taken back to the data's scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array


class Scale(NamedTuple):
    predictor: str
    k: int
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    axis: str
    words: str
    closed: bool = True  # an infinite estimate is a mean of exactly 0 or 1
    name: str = "log"
    forward: Callable[[Array], Array] = np.log
    ratio: str | None = "ratio"  # what the exponential of a contrast is a ratio of
    bounded: bool = False

    def limits(self, linked: Array, sides: Array) -> tuple[Array, Array]:
        """A (low, high) pair on the data's scale. An infinite estimate is its own limit on one side."""
        low, high = linked
        if self.closed:
            low = np.where(sides < 0, -np.inf, low)
            high = np.where(sides > 0, np.inf, high)
        if self.name in ("inverse", "sqrt"):  # no mean has a predictor below 0
            low, high = np.maximum(low, 0), np.maximum(high, 0)
        low, high = self.inverse(low), self.inverse(high)
        return (high, low) if self.name == "inverse" else (low, high)

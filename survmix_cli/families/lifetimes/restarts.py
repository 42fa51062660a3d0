"""Starts near the other local maxima that a few lifetimes may give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from survmix_cli.families.family import Predictors, Restart

if TYPE_CHECKING:
    from survmix_cli.families.lifetimes.lifetime import Lifetime

FAR_SHAPE = 4.0


def with_far_shapes(family: Lifetime, eta: Predictors) -> Iterator[Restart]:
    """At either end of its shape, a distribution has a sharp edge that a few times may favour."""
    early, late = (family.log_time(np.log(share), eta) for share in (0.97, 0.03))
    far = max(FAR_SHAPE, 3 * np.abs(eta[2]).max())
    for shape in (-far, -FAR_SHAPE / 2, far):  # each with the same range of times
        low, high = family.inverse_survival(np.log([0.97, 0.03]), np.array(shape))
        sigma = (late - early) / (high - low)
        yield Restart([early - sigma * low, np.log(sigma), shape + 0 * sigma, *eta[3:]])


def with_little_spread(family: Lifetime, eta: Predictors) -> Restart:
    """The same medians with a twelfth of the spread, the rest being put down to the groups."""
    spread = _spread(family, eta)
    # The second predictor is a scale, or a shape that narrows the distribution as it grows.
    shifts = [-2.5] if family.predictors[1] == "scale" else np.geomspace(1, 200, 12)
    options = ([eta[0], eta[1] + shift, *eta[2:]] for shift in shifts)
    narrower = min(options, key=lambda option: abs(np.log(_spread(family, option) / spread) + 2.5))
    median, moved = (family.log_time(np.log(0.5), values) for values in (eta, narrower))
    return Restart([eta[0] + median - moved, *narrower[1:]], spread)


def _spread(family: Lifetime, eta: Predictors) -> float:
    """Half the range of the middle 68% of log times, on average over the rows."""
    return ((family.log_time(np.log(0.16), eta) - family.log_time(np.log(0.84), eta)) / 2).mean()

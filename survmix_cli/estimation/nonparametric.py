"""The survival curve that assumes no distribution: Turnbull's, which includes Kaplan and Meier's."""

from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array


class StepCurve(NamedTuple):
    """Survival falls somewhere between each `start` and `stop`, which agree for exact times."""

    start: Array
    stop: Array
    survival: Array


def turnbull(lower: Array, upper: Array, entry: Array, weights: Array) -> StepCurve:
    """Share each event over the steps that it may have fallen in, apply the product limit, repeat."""
    event = upper < np.inf
    opens = np.where(lower == upper, np.nextafter(lower, 0), lower)
    start, stop = _innermost(opens, np.r_[upper[event], entry[entry > 0]])
    steps = len(stop)

    def from_step_on(times: Array, counts: Array) -> Array:
        passed = np.bincount(np.searchsorted(stop, times, "right"), counts, steps + 1)
        return np.cumsum(passed[::-1])[::-1][1:]

    others_at_risk = from_step_on(lower[~event], weights[~event]) - from_step_on(entry, weights)
    spans = np.searchsorted(stop, [opens[event], upper[event]], "right")
    keys, kind = np.unique(spans[0] * (steps + 1) + spans[1], return_inverse=True)
    (first, last), counts = np.divmod(keys, steps + 1), np.bincount(kind, weights[event])
    placed = last - first == 1
    certain = np.bincount(first[placed], counts[placed], steps)
    first, last, counts = first[~placed], last[~placed], counts[~placed]
    survival = np.linspace(1, 0.1, steps + 1)
    for _ in range(3000):
        shares = counts / np.maximum(survival[first] - survival[last], 1e-12)
        spread = np.bincount(first, shares, steps + 1) - np.bincount(last, shares, steps + 1)
        deaths = certain - np.diff(survival) * np.cumsum(spread)[:-1]
        at_risk = np.cumsum(deaths[::-1])[::-1] + others_at_risk
        hazard = np.clip(deaths / np.maximum(at_risk, 1e-12), 0, 1)
        before, survival = survival, np.r_[1, np.cumprod(1 - hazard)]
        if np.abs(survival - before).max() < 1e-6:
            break
    return StepCurve(start, stop, survival[1:])


def _innermost(opens: Array, closes: Array) -> tuple[Array, Array]:
    """The intervals that run from an opening bound to the very next closing one."""
    opens, closes = np.unique(opens), np.unique(closes)
    before = np.searchsorted(opens, closes, "left")
    inner = np.diff(before, prepend=0) > 0
    return opens[before[inner] - 1], closes[inner]

"""What a scenario's replicates say of one model, with Monte Carlo errors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.experiments.parameters import Findings

ALPHA = 0.05 + 1e-12  # a simulated p-value may be exactly that
DISTANCE = "relative_distance"


def performance_rows(
    fits: list[Findings], truth: dict[str, float], replicates: int
) -> Iterator[dict[str, Any]]:
    """A fit without a test counts as not rejecting, since the experiment would have shown nothing."""
    names = list(dict.fromkeys(name for fit in fits for name in fit))
    numbers = {
        name: np.array([fit.get(name, [np.nan] * 4) for fit in fits], float).T for name in names
    }
    for name, (estimates, low, high, p_values) in numbers.items():
        true, known = truth.get(name, np.nan), np.isfinite(estimates)
        errors, bounded = estimates[known] - true, ~np.isnan(low) | ~np.isnan(high)
        covered = ~((low > true) | (high < true))[bounded & ~np.isnan(true)]
        rejected = np.arange(replicates if np.isfinite(p_values).any() else 0) < np.count_nonzero(
            p_values <= ALPHA
        )
        row = {"parameter": name, "truth": true} | _centre(estimates[known])
        for key, values in {
            "bias": errors,
            "mse": errors**2,
            "coverage": covered,
            "rejection_rate": rejected,
        }.items():
            row |= dict(zip((key, f"{key}_mc_error"), _mean(values), strict=True))
        yield row | {
            "failed": replicates
            - int(np.count_nonzero(known if known.any() else np.isfinite(p_values)))
        }
    if (stated := [name for name in names if name in truth]) and (
        size := np.linalg.norm([truth[n] for n in stated])
    ):
        distances = (
            np.linalg.norm([numbers[name][0] - truth[name] for name in stated], axis=0) / size
        )
        distances = distances[np.isfinite(distances)]
        yield {"parameter": DISTANCE} | _centre(distances) | {"failed": replicates - len(distances)}


def _mean(values: Array) -> tuple[float, float]:
    count = len(values)
    return values.mean() if count else np.nan, values.std(ddof=1) / np.sqrt(
        count
    ) if count > 1 else np.nan


def _centre(values: Array) -> dict[str, float]:
    """The median's error is from the order statistics one binomial SD to either side."""
    if len(values) < 2:
        return {}
    low, median, high = np.quantile(values, 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(len(values)))
    return {"mean": values.mean(), "median": median, "median_mc_error": (high - low) / 2}

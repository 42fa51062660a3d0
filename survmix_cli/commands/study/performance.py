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
    """One row for each parameter. A fit without a test counts as not rejecting: it would have shown nothing."""
    names = list(dict.fromkeys(name for fit in fits for name in fit))
    missing = [np.nan] * 4
    numbers = {name: np.array([fit.get(name, missing) for fit in fits], float).T for name in names}
    for name, (estimates, low, high, p_values) in numbers.items():
        true, known = truth.get(name, np.nan), np.isfinite(estimates)
        errors, bounded = estimates[known] - true, ~np.isnan(low) | ~np.isnan(high)
        covered = ~((low > true) | (high < true))[bounded & ~np.isnan(true)]
        tests = replicates if np.isfinite(p_values).any() else 0
        rejected = np.arange(tests) < np.count_nonzero(p_values <= ALPHA)
        row = {"parameter": name, "truth": true} | _centre(estimates[known])
        row |= _mean("bias", errors) | _mean("mse", errors**2)
        row |= _mean("coverage", covered) | _mean("rejection_rate", rejected)
        succeeded = known if known.any() else np.isfinite(p_values)
        yield row | {"failed": replicates - int(succeeded.sum())}
    stated = [name for name in names if name in truth]
    if size := np.linalg.norm([truth[name] for name in stated]):
        deviations = [numbers[name][0] - truth[name] for name in stated]
        distances = np.linalg.norm(deviations, axis=0) / size
        distances = distances[np.isfinite(distances)]
        yield {"parameter": DISTANCE} | _centre(distances) | {"failed": replicates - len(distances)}


def _mean(name: str, values: Array) -> dict[str, float]:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return {name: values.mean() if len(values) else np.nan, f"{name}_mc_error": error}


def _centre(values: Array) -> dict[str, float]:
    """The mean and the median, whose error is from the order statistics one binomial SD to either side."""
    if len(values) < 2:
        return {}
    low, median, high = np.quantile(values, 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(len(values)))
    return {"mean": values.mean(), "median": median, "median_mc_error": (high - low) / 2}

"""Expected responses for the rows of a grid, on the data's scale."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.family import PINNED
from survmix_cli.inference.combinations import infinite_sides
from survmix_cli.inference.grid import Grid
from survmix_cli.model.design_df import t_critical
from survmix_cli.outcomes.values.response import transform_of
from survmix_cli.prediction.expectation import Expectation, tail_outweighs
from survmix_cli.results import Results


def has_marginal(fitted: Fitted, results: Results) -> bool:
    """Whether the mean over groups exists and differs from a typical group's."""
    spec, scale = fitted.job.spec, fitted.outcome.scale(fitted, "location")
    logged = scale.name == "log" or (spec.transform and spec.transform.name == "log")
    if logged and not scale.bounded and tail_outweighs(fitted.fit):
        results.note(
            "There is no marginal mean: the random effects have so long a tail that it is infinite, or nearly."
        )
        return False
    curved = spec.transform or (scale.name != "identity" and fitted.random.effects)
    return bool(curved) and scale.name != "inverse" and not spec.conjugate


def expected(grid: Grid, marginal: bool) -> dict[str, Array]:
    fitted, rows = grid.fitted, grid.rows()
    scale = fitted.outcome.scale(fitted, "location")
    location = fitted.combinations(0, rows.designs[0], rows.offsets[0])
    sides = [infinite_sides(fitted, k, x) for k, x in enumerate(rows.designs)]
    if not marginal and "scale" in fitted.designs:
        # The spread is then no part of the mean, and need not be known.
        k = list(fitted.designs).index("scale")
        sides[k] = np.zeros(len(sides[k]), int)
    designs = [np.where(side[:, None], 0, x) for side, x in zip(sides, rows.designs, strict=True)]
    offsets = [np.where(s, PINNED * s, x) for s, x in zip(sides, rows.offsets, strict=True)]
    pinned = rows._replace(designs=designs, offsets=offsets)
    expectation = Expectation(fitted.fit, pinned, marginal, transform_of(fitted.job.spec))
    inflation = np.where(location.testable, location.adjusted / location.error, 1)
    linked, critical = expectation.linked(), t_critical(location.df)
    interval = linked.interval(fitted.fit.covariance, (critical * inflation)[:, None])
    value, error = interval.value[:, 0], interval.error[:, 0]
    limits = np.array(interval[2:])[..., 0]

    infinite = location.sides != 0
    unmixed = set(fitted.designs) <= {"location", "scale"}
    mean = expectation.mean()
    if linked.draws is not None:
        mean = scale.inverse(value)  # the posterior median
    elif unmixed and (marginal or location.profiled):
        # The location's limits are carried over, widened for the variances, so that they keep their skew.
        location_error = np.abs(expectation.linked_after(location.error / 1000) - value) * 1000
        widening = np.fmax(error / location_error, 1)
        shifts = (location.limits(critical) - location.estimate) * widening
        limits = np.array([expectation.linked_after(shift) for shift in shifts])
    alone = unmixed and not marginal
    if alone and infinite.any():
        limits = np.where(infinite, location.limits(critical), limits)
    elif "natural_mortality" not in fitted.designs:
        limits = np.where(infinite, np.nan, limits)
    low, high = scale.limits(limits, location.sides * alone)
    mean = np.where(infinite, mean.round(12), mean)
    error = np.where(infinite & ~(error > 0), np.nan, np.abs(scale.slope(value)) * error)
    return {"mean": mean, "std_error": error, "conf_low": low, "conf_high": high}

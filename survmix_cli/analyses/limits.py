"""Infinite estimates, told by the rows that lead to them."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.analyses.failures import describe_rows
from survmix_cli.analyses.fitted import Fitted
from survmix_cli.results import Results

FINDINGS = {  # by predictor and side
    ("location", 1): "There are no events for {}, so its location is infinite.",
    (
        "location",
        -1,
    ): "There are only events before the first look for {}, so its location is infinite.",
    ("hazard", -1): "There are no events for {}, so its hazard is estimated as zero.",
    (
        "incidence",
        -1,
    ): "There are no events for {}, so its susceptible fraction is estimated as 0, and it has no timing.",
    (
        "incidence",
        1,
    ): "The best fit has all of {} susceptible, though some may be cured: see the limit in `fractions`.",
}


def warn_of_limits(fitted: Fitted, results: Results) -> None:
    for finding in _findings(fitted):
        results.warn(
            "infinite-estimate",
            f"{finding} Coefficients that depend on it have no estimate, at most a one-sided interval; the rest "
            f"hold. If it is the reference, put another level first in `factors` to compare the others.",
        )


def _findings(fitted: Fitted) -> Iterator[str]:
    prepared, designs = fitted.fit.prepared, list(fitted.designs.items())
    for k, limit in prepared.limits.items():
        name, design = designs[k]
        for side in np.unique(limit.sides[limit.rows]).tolist():
            yield FINDINGS[name, side].format(
                describe_rows(fitted.job, [design], limit.sides == side)
            )
    if (
        prepared.tiers is not None
        and (apart := (prepared.tiers > 0) & ~prepared.limits[0].rows).any()
    ):
        yield (
            f"For {describe_rows(fitted.job, [designs[0][1]], apart)}, all events come before or after those of "
            f"the rest, so the hazard ratio is infinite or zero. `describe` gives its curve."
        )

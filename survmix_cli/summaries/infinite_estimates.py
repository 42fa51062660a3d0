"""Infinite estimates, told by the rows that lead to them."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.assembly.columns import describe_rows
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.results import Results


def warn_of_limits(fitted: Fitted, results: Results) -> None:
    for code, finding in _findings(fitted):
        advice = (
            "Coefficients that depend on it have no estimate, at most a one-sided interval; the rest hold. If it "
            "is the reference, put another level first in `factors` to compare the others."
        )
        results.warn(
            code, f"{finding} {'The other estimates hold.' if code == 'boundary' else advice}"
        )


def _findings(fitted: Fitted) -> Iterator[tuple[str, str]]:
    prepared, designs = fitted.fit.prepared, list(fitted.designs.items())
    for k, limit in prepared.limits.items():
        name, design = designs[k]
        for side in np.unique(limit.sides[limit.rows]).tolist():
            code, finding = fitted.outcome.infinite_finding(name, side)
            yield code, finding.format(describe_rows(fitted.job, [design], limit.sides == side))
    if (
        prepared.tiers is not None
        and (apart := (prepared.tiers > 0) & ~prepared.limits[0].rows).any()
    ):
        yield (
            "infinite-estimate",
            (
                f"For {describe_rows(fitted.job, [designs[0][1]], apart)}, all events come before or after those of "
                f"the rest, so the hazard ratio is infinite or zero. `describe` gives its curve."
            ),
        )

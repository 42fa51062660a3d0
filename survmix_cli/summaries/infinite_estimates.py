"""Warnings of infinite estimates, which name the rows that cause them."""

from collections.abc import Iterator

import numpy as np

from survmix_cli.assembly.columns import describe_rows
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.results import Results

ADVICE = (
    "Coefficients that depend on it have no estimate, at most a one-sided interval; the rest hold. If it "
    "is the reference, put another level first in `factors` to compare the others."
)


def warn_of_limits(fitted: Fitted, results: Results) -> None:
    for code, finding in _findings(fitted):
        advice = "The other estimates hold." if code == "boundary" else ADVICE
        results.warn(code, f"{finding} {advice}")


def _findings(fitted: Fitted) -> Iterator[tuple[str, str]]:
    prepared, designs = fitted.fit.prepared, list(fitted.designs.items())
    for k, limit in prepared.limits.items():
        name, design = designs[k]
        for side in np.unique(limit.sides[limit.rows]).tolist():
            code, finding = fitted.outcome.infinite_finding(name, side)
            yield code, finding.format(describe_rows(fitted.job, [design], limit.sides == side))
    tiers = prepared.tiers
    if tiers is not None and (apart := (tiers > 0) & ~prepared.limits[0].rows).any():
        rows = describe_rows(fitted.job, [designs[0][1]], apart)
        finding = f"For {rows}, all events come before or after those of the rest"
        effect = "the hazard ratio is infinite or zero"
        yield "infinite-estimate", f"{finding}, so {effect}. `describe` gives its curve."

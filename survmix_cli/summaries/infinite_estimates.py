"""Infinite estimates, told by the rows that lead to them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from survmix_cli.estimators.failures import describe_rows
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.fitting.prepared import prepare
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


VALUE_FINDINGS = {
    (
        "location",
        -1,
    ): "Every response is 0 for {}, so its mean is estimated as 0 and its predictor is infinite.",
    (
        "location",
        1,
    ): "Every trial is a success for {}, so its mean is estimated as 1 and its predictor is infinite.",
    ("zero_inflation", 1): "Every response is 0 for {}, so all are taken as structural zeros.",
}
BOUNDARIES = {
    "scale": "There is no variation beyond the {} for {}, so its `scale` is −∞.",
    "zero_inflation": "There are no more zeros than the distribution gives for {1}, so its `zero_inflation` is −∞.",
    "natural_mortality": "Natural mortality is estimated as 0 for {1}.",
}


def warn_of_limits(fitted: Fitted, results: Results) -> None:
    for code, finding in _findings(fitted):
        advice = (
            "Coefficients that depend on it have no estimate, at most a one-sided interval; the rest hold. If it "
            "is the reference, put another level first in `factors` to compare the others."
        )
        results.warn(
            code, f"{finding} {'The other estimates hold.' if code == 'boundary' else advice}"
        )


def warn_of_open_sides(fitted: Fitted, results: Results) -> None:
    """Where maximum likelihood would be infinite, only the prior keeps a posterior from that side."""
    unaided = prepare(lambda: replace(fitted.fit.prepared.build(), always_finite=False))
    for k, (name, design) in enumerate(fitted.designs.items()):
        if name in ("location", "incidence") and k in unaided.limits:
            which = describe_rows(fitted.job, [design], unaided.limits[k].rows)
            results.warn(
                "prior",
                f"The data bound `{name}` on one side only for {which}, as when none or all respond. Its "
                f"estimate, and the far end of its interval, come from the prior.",
            )


def _findings(fitted: Fitted) -> Iterator[tuple[str, str]]:
    prepared, designs = fitted.fit.prepared, list(fitted.designs.items())
    for k, limit in prepared.limits.items():
        name, design = designs[k]
        for side in np.unique(limit.sides[limit.rows]).tolist():
            spec, which = fitted.job.spec, describe_rows(fitted.job, [design], limit.sides == side)
            if spec.natural_mortality and (name, side) == ("location", -1):
                yield "infinite-estimate", f"The response is no more than natural for {which}."
            elif finding := (FINDINGS if spec.is_lifetime else VALUE_FINDINGS).get((name, side)):
                yield "infinite-estimate", finding.format(which)
            else:
                yield (
                    "boundary",
                    BOUNDARIES[name].format(
                        "Poisson" if spec.support == "count" else "binomial", which
                    ),
                )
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

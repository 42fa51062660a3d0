"""What a predictor's means are, and how they are taken back to the data's scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.analyses.fitted import Fitted
from survmix_cli.analyses.tables import time_axis
from survmix_cli.arrays import Array
from survmix_cli.families.lifetime import Lifetime


class Scale(NamedTuple):
    predictor: str
    k: int
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    axis: str
    words: str
    closed: bool = True  # an infinite estimate is a mean of exactly 0 or 1

    @staticmethod
    def of(fitted: Fitted, predictor: str) -> Scale:
        family, place = fitted.fit.model.family, (predictor, list(fitted.designs).index(predictor))
        assert isinstance(family, Lifetime)
        typical, cure = (
            " in a typical group" * bool(fitted.random.effects),
            fitted.job.spec.incidence,
        )
        if predictor == "incidence":
            words = (
                f"For `incidence`, `mean` is the probability of being susceptible{typical}, so a high one means more "
                f"events. `estimate` is its logit, and each contrast's `ratio` is an odds ratio."
            )
            return Scale(
                *place, special.expit, _logistic_density, "Probability of being susceptible", words
            )
        whose, part = (" of the susceptible", f"For `{predictor}`, ") if cure else ("", "")
        if predictor == "hazard":
            words = (
                f"{part}`estimate` is the log hazard{whose}{typical}, less the average of all individuals. `mean` is "
                f"its exponential, so a high one means early events. Each contrast's `ratio` is a hazard ratio."
            )
            return Scale(*place, np.exp, np.exp, f"Hazard{whose}, relative to the average", words)
        words = (
            f"{part}`estimate` is the location, on the scale of log time. `mean` is its exponential: "
            f"{family.location_is} of the times{whose}{typical}, and the limits are its. "
            f"For other quantiles, use `predict`."
        )
        return Scale(
            *place,
            np.exp,
            np.exp,
            f"{time_axis(fitted.job)}: {family.location_is}{whose}",
            words,
            False,
        )


def _logistic_density(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)

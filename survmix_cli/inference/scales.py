"""What a predictor's means are, and how they are taken back to the data's scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families.glms.glm import Glm
from survmix_cli.families.lifetimes.lifetime import Lifetime
from survmix_cli.outcomes.values.response import response_name, transform_of


class Scale(NamedTuple):
    predictor: str
    k: int
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    axis: str
    words: str
    closed: bool = True  # an infinite estimate is a mean of exactly 0 or 1
    name: str = "log"
    forward: Callable[[Array], Array] = np.log
    ratio: str | None = "ratio"  # what the exponential of a contrast is a ratio of
    bounded: bool = False

    def limits(self, linked: Array, sides: Array) -> tuple[Array, Array]:
        """A (low, high) pair on the data's scale. An infinite estimate is its own limit on one side."""
        low, high = linked
        if self.closed:
            low = np.where(sides < 0, -np.inf, low)
            high = np.where(sides > 0, np.inf, high)
        if self.name in ("inverse", "sqrt"):  # no mean has a predictor below 0
            low, high = np.maximum(low, 0), np.maximum(high, 0)
        low, high = self.inverse(low), self.inverse(high)
        return (high, low) if self.name == "inverse" else (low, high)

    @staticmethod
    def of(fitted: Fitted, predictor: str) -> Scale:
        family, place = fitted.fit.model.family, (predictor, list(fitted.designs).index(predictor))
        if isinstance(family, Glm):
            return _of_values(fitted, family)
        assert isinstance(family, Lifetime)
        typical = " in a typical group" * bool(fitted.random.effects)
        cure = fitted.job.spec.incidence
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
            f"{family.location_is} of the times{whose}{typical}. The limits are those of `mean`. "
            f"For the median or another quantile, use `predict`."
        )
        return Scale(
            *place,
            np.exp,
            np.exp,
            f"{fitted.job.time_axis}: {family.location_is}{whose}",
            words,
            False,
        )


def _of_values(fitted: Fitted, family: Glm) -> Scale:
    spec, link, transform = fitted.job.spec, family.link, transform_of(fitted.job.spec)

    def inverse(eta: Array) -> Array:
        ends = np.where(eta > 0, 1 if family.bounded else np.inf, 0)
        return np.where(
            np.isinf(eta) & bool(link.open_sides), ends, transform.inverse(link.inverse(eta))
        )

    def slope(eta: Array) -> Array:
        return link.slope(eta) * np.exp(-transform.log_slope(inverse(eta)))

    name = transform.name if spec.transform else link.name
    words = f"`estimate` is on the {name} scale. `mean` and its limits are transformed back"
    if spec.transform:
        words += ", which gives a median."
    else:
        words += ", and are those of a typical group." if fitted.random.effects else "."
    if name == "identity":
        words = "Means are adjusted for the model's other terms."
    if extra := [
        own.replace("_", " ") for own in fitted.designs if own not in ("location", "scale")
    ]:
        words += f" They leave out the {' and '.join(extra)}; `predict` includes it."
    ratio = transform.ratio if spec.transform else link.ratio
    bounded = family.bounded or name in ("angular", "logit", "piepho")
    kind = "transform" if spec.transform else link.name
    return Scale(
        "location",
        0,
        inverse,
        slope,
        response_name(spec),
        words,
        True,
        kind,
        lambda mu: link.forward(transform.forward(mu)),
        ratio,
        bounded,
    )


def _logistic_density(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)

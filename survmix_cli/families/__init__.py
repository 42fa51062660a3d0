"""Distributions: each row's log-likelihood, with derivatives in its predictors.

This page is the catalogue. It imports nothing heavy, so that a spec is checked at once.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    name: str
    predictors: tuple[str, ...]
    contains: tuple[str, ...] = ()  # as special cases, with the same location and scale


ONE, TWO, THREE = ("location",), ("location", "scale"), ("location", "scale", "shape")
SHAPED, WEIBULLS = ("location", "shape"), ("exponential", "weibull")
CATALOGUE = {
    "exponential": Entry("weibull", "Weibull", ONE),
    "weibull": Entry("weibull", "Weibull", TWO, ("exponential",)),
    "weibull-mean": Entry("weibull", "WeibullMean", SHAPED, ("exponential",)),
    "lognormal": Entry("lognormal", "Lognormal", TWO),
    "loglogistic": Entry("loglogistic", "Loglogistic", TWO),
    "exponentiated-weibull": Entry(
        "exponentiated", "ExponentiatedWeibull", THREE, (*WEIBULLS, "exponentiated-exponential")
    ),
    "exponentiated-exponential": Entry(
        "exponentiated", "ExponentiatedWeibull", SHAPED, ("exponential",)
    ),
    "generalized-gamma": Entry(
        "generalized_gamma", "GeneralizedGamma", THREE, (*WEIBULLS, "lognormal")
    ),
    "cox": Entry("cox", "Cox", ("hazard",)),
}
FRAILTIES = ("gamma", "inverse-gaussian", "positive-stable", "pvf")  # that integrate out exactly

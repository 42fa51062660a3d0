"""Distributions: each row's log-likelihood, with derivatives in its predictors.

This page is the catalogue. It imports nothing heavy, so that a spec is checked at once.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    name: str
    predictors: tuple[str, ...]


CATALOGUE = {
    "exponential": Entry("weibull", "Weibull", ("location",)),
    "weibull": Entry("weibull", "Weibull", ("location", "scale")),
    "weibull-mean": Entry("weibull", "WeibullMean", ("location", "shape")),
    "lognormal": Entry("lognormal", "Lognormal", ("location", "scale")),
    "loglogistic": Entry("loglogistic", "Loglogistic", ("location", "scale")),
    "exponentiated-weibull": Entry(
        "exponentiated", "ExponentiatedWeibull", ("location", "scale", "shape")
    ),
    "exponentiated-exponential": Entry(
        "exponentiated", "ExponentiatedWeibull", ("location", "shape")
    ),
    "generalized-gamma": Entry(
        "generalized_gamma", "GeneralizedGamma", ("location", "scale", "shape")
    ),
}

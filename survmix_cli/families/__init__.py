"""Distributions: each row's log-likelihood, with derivatives in its predictors.

This page is the catalogue. It imports nothing heavy, so that a spec is checked at once.
"""

from typing import NamedTuple

LINKS = {
    **dict.fromkeys(("trials", "proportion"), ("logit", "probit", "cloglog", "log", "identity")),
    **dict.fromkeys(("count", "positive"), ("log", "identity", "inverse", "sqrt")),
    "real": ("identity", "log", "inverse", "sqrt"),
}


class Entry(NamedTuple):
    module: str
    name: str
    predictors: tuple[str, ...]
    contains: tuple[str, ...] = ()  # as special cases, with the same location and scale
    support: str = "lifetime"  # or trials, count, real, positive or proportion

    @property
    def links(self) -> tuple[str, ...]:
        """The default comes first."""
        return LINKS.get(self.support, ())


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
    "normal": Entry("measurements", "Normal", TWO, support="real"),
    "gamma": Entry("measurements", "Gamma", TWO, support="positive"),
    "poisson": Entry("counts", "Poisson", ONE, support="count"),
    "negative-binomial": Entry("counts", "NegativeBinomial", TWO, ("poisson",), "count"),
    "binomial": Entry("proportions", "Binomial", ONE, support="trials"),
    "beta-binomial": Entry("proportions", "BetaBinomial", TWO, ("binomial",), "trials"),
    "beta": Entry("proportions", "Beta", TWO, support="proportion"),
}
FRAILTIES = ("gamma", "inverse-gaussian", "positive-stable", "pvf")  # that integrate out exactly
FLEXIBLE_LAWS = ("log-gamma", "skew-normal", "mixture")  # of a parametric model's random intercepts
DISCRETE = ("count", "trials")

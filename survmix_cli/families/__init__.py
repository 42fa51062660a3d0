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
    "exponential": Entry("lifetimes.weibull", "Weibull", ONE),
    "weibull": Entry("lifetimes.weibull", "Weibull", TWO, ("exponential",)),
    "weibull-mean": Entry("lifetimes.weibull", "WeibullMean", SHAPED, ("exponential",)),
    "lognormal": Entry("lifetimes.lognormal", "Lognormal", TWO),
    "loglogistic": Entry("lifetimes.loglogistic", "Loglogistic", TWO),
    "exponentiated-weibull": Entry(
        "lifetimes.exponentiated",
        "ExponentiatedWeibull",
        THREE,
        (*WEIBULLS, "exponentiated-exponential"),
    ),
    "exponentiated-exponential": Entry(
        "lifetimes.exponentiated", "ExponentiatedWeibull", SHAPED, ("exponential",)
    ),
    "generalized-gamma": Entry(
        "lifetimes.generalized_gamma", "GeneralizedGamma", THREE, (*WEIBULLS, "lognormal")
    ),
    "cox": Entry("lifetimes.cox", "Cox", ("hazard",)),
    "normal": Entry("glms.measurements", "Normal", TWO, support="real"),
    "gamma": Entry("glms.measurements", "Gamma", TWO, support="positive"),
    "poisson": Entry("glms.counts", "Poisson", ONE, support="count"),
    "negative-binomial": Entry("glms.counts", "NegativeBinomial", TWO, ("poisson",), "count"),
    "binomial": Entry("glms.proportions", "Binomial", ONE, support="trials"),
    "beta-binomial": Entry("glms.proportions", "BetaBinomial", TWO, ("binomial",), "trials"),
    "beta": Entry("glms.proportions", "Beta", TWO, support="proportion"),
}
FRAILTIES = ("gamma", "inverse-gaussian", "positive-stable", "pvf")  # that integrate out exactly
FLEXIBLE_LAWS = ("log-gamma", "skew-normal", "mixture")  # of a parametric model's random intercepts
DISCRETE = ("count", "trials")

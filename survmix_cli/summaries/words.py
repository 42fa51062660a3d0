"""Names and phrases that several notes and sentences share."""

from survmix_cli.estimators.fitted import Fitted

NAMES = {
    "weibull-mean": "Weibull (mean-parameterised)",
    "loglogistic": "log-logistic",
    "poisson": "Poisson",
    "beta-binomial": "beta-binomial",
    "inverse-gaussian": "inverse Gaussian",
    "pvf": "power-variance",
    "mixture": "two-normal mixture",
    "cox": "no",  # as in "no frailty"
}


def in_prose(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def distribution_name(distribution: str) -> str:
    return NAMES.get(distribution, distribution.replace("-", " ").replace("weibull", "Weibull"))


ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "holm": "Holm's method",
    "simultaneous": "a joint posterior band",
}


def in_a_typical_group(fitted: Fitted) -> str:
    return " in a typical group" * bool(fitted.random.effects)


def within_a_group(fitted: Fitted) -> str:
    return " within a group" * bool(fitted.random.effects)

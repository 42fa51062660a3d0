"""The choice of method: the spec's own, or else the first that can take the model and suits it."""

from functools import cache
from pkgutil import resolve_name

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.spec.method import Method
from survmix_cli.spec.method_limits import METHODS, SMALL_SAMPLE, refusal

# In order of preference. Each Estimator says in `suits` when it is the one to use.
DEFAULTS = ("reml", "rspl", "h-likelihood", "ml", "quadrature", "laplace")


def choose_estimator(job: Job, random: RandomPart, comparable: bool = False) -> Estimator:
    """The job's estimator. With `comparable`, one whose likelihood compares with other models', if there is one."""
    spec, asked = job.spec, job.spec.method
    comparable = comparable and not spec.lacks_likelihood
    if asked:
        kind = estimator_class(asked.name)
        # Without random effects, all the ways to the likelihood are plain maximum likelihood.
        plain = kind.has_likelihood and kind.ends_without_effects and not random.effects
        if not plain and (kind.has_likelihood or not comparable):
            estimator = kind(job, random, asked, "the spec asks for it")
            estimator.check()
            return estimator
    for method in (Method(name=name) for name in DEFAULTS):
        kind = estimator_class(method.name)
        if refusal(spec, method) or ((comparable or asked) and not kind.has_likelihood):
            continue
        if why := kind.suits(job, random):
            df = asked.df if asked and asked.df not in SMALL_SAMPLE else None
            return kind(job, random, method.model_copy(update={"df": df}), why)
    raise job.loaded.source.error(("random",), "no method can fit this model. Simplify it.")


@cache
def estimator_class(name: str) -> type[Estimator]:
    return resolve_name(f"survmix_cli.estimators.{METHODS[name].estimator}")

"""The other distributions that `compare` fits to the same rows."""

from typing import Any

from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.units import has_row_effects, with_row_effects_as_needed
from survmix_cli.errors import listing
from survmix_cli.families import CATALOGUE
from survmix_cli.results import Results
from survmix_cli.spec.schema import EXTRAS, PREDICTORS, Spec

USUAL = {
    "lifetime": ("exponential", "weibull", "lognormal", "loglogistic", "generalized-gamma"),
    "count": ("poisson", "negative-binomial"),
    "trials": ("binomial", "beta-binomial"),
    "proportion": ("normal", "beta"),
    **dict.fromkeys(("real", "positive"), ("normal", "gamma")),
}


def other_distributions(job: Job, results: Results) -> dict[str, Job]:
    if effects := job.spec.compare.effects:
        return {name: job.with_spec(**job.spec.with_law(name), method=None) for name in effects}
    usual = USUAL[job.spec.support]
    names = job.spec.compare.distributions or (*usual, job.spec.distribution or usual[0])
    jobs = {name: job.with_spec(**as_distribution(job.spec, name, results)) for name in names}
    jobs = {name: with_row_effects_as_needed(candidate) for name, candidate in jobs.items()}
    for name in (name for name, candidate in jobs.items() if has_row_effects(candidate)):
        results.note(f"{name} has a random effect for each row, as it would in `fit`.")
    return jobs


def as_distribution(spec: Spec, name: str, results: Results, cure: bool = True) -> dict[str, Any]:
    """The changes that leave out the predictors which this distribution lacks."""
    kept = (*CATALOGUE[name].predictors, *EXTRAS * cure)
    lacking = dict.fromkeys(p for p in PREDICTORS if p not in kept)
    written = {p for section in (spec, *spec.random) for p in section.formulas()}
    if lost := [f"`{predictor}`" for predictor in lacking if predictor in written and cure]:
        results.note(f"{name} has no {listing(lost)}, so it is fitted without those terms.")
    entries = [entry for entry in spec.random if set(entry.varying(spec.main)) - set(lacking)]
    random = tuple(entry.model_copy(update=lacking) for entry in entries)
    changes = {"distribution": name, "random": random, **lacking}
    both_lifetimes = spec.is_lifetime and CATALOGUE[name].support == "lifetime"
    if name != spec.distribution and not both_lifetimes:
        same_links = CATALOGUE[name].links == CATALOGUE[spec.distribution or name].links
        keeps_method = spec.method and spec.method.name in ("quadrature", "laplace")
        changes["link"] = spec.link if same_links else None
        changes |= {"transform": None, "method": spec.method if keeps_method else None}
    return changes

"""A spec's settings for the sampler, and its outcome in words."""

from importlib.util import find_spec

import pandas as pd

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.start import least_squares_starts
from survmix_cli.sampling import priors
from survmix_cli.sampling.draws import LEAST_ESS, MOST_R_HAT, Draws
from survmix_cli.sampling.sampler import Sampling

MOST_NUMBERS = 50_000_000  # draws × group effects


def sampling_settings(job: Job, random: RandomPart) -> Sampling:
    method, error = job.spec.method, job.loaded.source.error
    assert method
    if not find_spec("nutpie"):
        raise error(
            ("method",),
            "`bayes` needs nutpie. In the clone of survmix, run: pip install '.[bayes]'",
        )
    if (
        method.chains
        * method.draws
        * sum(random.groupings[e.grouping].levels for e in random.effects)
        > MOST_NUMBERS
    ):
        raise error(
            ("method",),
            f"that is over {MOST_NUMBERS:,} draws of group effects. Use fewer `draws`, or `laplace`.",
        )
    stated = priors.Stated(
        tuple(map(method.priors.of, job.spec.predictors)),
        method.priors.sd.scale if method.priors.sd else None,
    )
    return Sampling(method.chains, method.draws, job.spec.seed, job.jobs, stated)


def explain_chains(draws: Draws) -> str:
    if draws.diverged:
        return (
            f"{draws.divergences} of {len(draws.theta)} draws diverged even with the shortest steps, so the sample "
            f"may miss part of the posterior. Use fewer random effects, or narrower `priors`."
        )
    return (
        f"the chains have not converged: R-hat reaches {draws.r_hat.max():.3f} and the effective sample size falls "
        f"to {draws.ess.min():.0f}, where at most {MOST_R_HAT} and at least {LEAST_ESS} are needed. Raise `draws`; "
        f"if that does not help, the data say too little for this model, so simplify it or narrow the `priors`."
    )


def sampling_table(draws: Draws) -> pd.DataFrame:
    row = dict(zip(("chains", "draws"), draws.chains.shape, strict=False)) | {
        "divergences": draws.divergences
    }
    return pd.DataFrame(
        [row | {"largest_r_hat": draws.r_hat.max(), "least_ess": int(draws.ess.min())}]
    )


def prior_words(job: Job, random: RandomPart) -> str:
    assert job.spec.method
    stated, parts = job.spec.method.priors, []
    for name in job.spec.predictors:
        spread = priors.SHAPE_SPREAD if name == "shape" else priors.SPREAD
        own = stated.of(name)
        law = (
            f"normal({own[0]:g}, SD {own[1]:g})"
            if own
            else f"Zellner's normal prior, with SD {spread:g} for each term,"
        )
        parts.append(f"{law} for the coefficients of the {name.replace('_', ' ')}")
    if random.effects:
        law = (
            f"{stated.sd.scale:g}) for each SD"
            if stated.sd
            else f"{priors.EFFECT_SPREAD:g}) for each standardised SD"
        )
        parts.append(f"half-normal({law}")
    if len({effect.block for effect in random.effects}) < len(random.effects):
        parts.append(f"LKJ({priors.LKJ:g}) for correlations")
    return f"The priors were {'; '.join(parts)}."


def overruled_by_priors(job: Job, fit: Fit) -> list[str]:
    """The predictors whose stated prior is far from a rough fit to the data alone."""
    assert job.spec.method
    rough, doubted = least_squares_starts(fit.model)[0], []
    for name, span, basis in zip(
        job.spec.predictors, fit.model.spans, fit.prepared.bases, strict=True
    ):
        prior = job.spec.method.priors.of(name)
        if (
            prior
            and (
                abs(basis.to_natural[basis.independent] @ rough[span] - prior[0]) > 3 * prior[1]
            ).any()
        ):
            doubted.append(f"`{name}`")
    return doubted

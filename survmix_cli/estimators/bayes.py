"""Bayesian estimation, by sampling the posterior of any parametric model."""

from importlib.util import find_spec

from survmix_cli.data.design import Design
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.fitting.fit import Fit
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.sampling.draws import LEAST_ESS, MOST_R_HAT, Draws, PosteriorFit
from survmix_cli.sampling.priors import Stated
from survmix_cli.sampling.sampler import NoStart, Sampling, sample

MOST_NUMBERS = 50_000_000  # draws × group effects


class Bayes(Estimator):
    inference = "posterior:PosteriorInference"
    restricted = keeps_finite = True

    @property
    def df(self) -> str:
        return "asymptotic"

    def check(self) -> None:
        error, random = self.job.loaded.source.error, self.random
        if not find_spec("nutpie"):
            message = "`bayes` needs nutpie. In the clone of survmix, run: pip install '.[bayes]'"
            raise error(("method",), message)
        groups = sum(random.groupings[effect.grouping].levels for effect in random.effects)
        if self.settings.chains * self.settings.draws * groups > MOST_NUMBERS:
            message = f"that is over {MOST_NUMBERS:,} draws of group effects."
            raise error(("method",), f"{message} Use fewer `draws`, or `laplace`.")

    def estimate(self, prepared: Prepared, designs: dict[str, Design], near: Fit | None) -> Fit:
        job, settings, stated = self.job, self.settings, self.settings.priors
        terms = (tuple(d.terms.terms.index(c.term) for c in d.columns) for d in designs.values())
        sd = stated.sd.scale if stated.sd else None
        priors = Stated(tuple(map(stated.of, designs)), sd, tuple(terms))
        sampling = Sampling(settings.chains, settings.draws, job.spec.seed, job.jobs, priors)
        try:
            draws = sample(prepared, sampling)
        except NoStart:
            mend = "Use fewer terms, or a simpler distribution."
            raise EstimationError(f"the sampler found nowhere to start. {mend}") from None
        if not draws.converged:
            raise EstimationError(_explain_chains(draws))
        return PosteriorFit(prepared, draws)

    def words(self, fitted: Fitted) -> str:
        return "Bayesian sampling with the No-U-Turn sampler"


def _explain_chains(draws: Draws) -> str:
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

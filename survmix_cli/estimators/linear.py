"""The methods that fit a linear mixed model: REML, and pseudo-likelihood on a linearised response."""

from typing import Any

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.estimators.quadrature import is_sparse
from survmix_cli.fitting.maximum import Maximum
from survmix_cli.fitting.search import with_small_effects
from survmix_cli.fitting.start import effect_sizes, with_effects
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.linear.likelihood import LinearMixed
from survmix_cli.likelihoods.linear.pseudo import PseudoLikelihood
from survmix_cli.model.model import Model

FEW_BLOCKS, SOME_BLOCKS, MANY_TRIALS = 10, 50, 40


class Linear(Estimator):
    inference = "restricted:RestrictedInference"
    restricted = True

    @property
    def df(self) -> str:
        return self.settings.df or "kenward-roger"


class Reml(Linear):
    @staticmethod
    def suits(job: Job, random: RandomPart) -> str | None:
        return "the response is normal" if job.spec.distribution else None

    def likelihood(self, model: Model) -> Likelihood:
        return LinearMixed(model, restricted=True)

    def summary(self, fitted: Fitted) -> dict[str, Any]:
        """The restricted log-likelihood is reported for the design's own columns."""
        basis = fitted.fit.prepared.bases[0]
        log_determinant = np.linalg.slogdet(basis.to_natural[basis.independent])[1]
        return {"loglik": fitted.maximised.loglik + log_determinant}

    def words(self, fitted: Fitted) -> str:
        return "restricted maximum likelihood (REML)"


class Rspl(Linear):
    variance_caveats = (
        "The variances' tests and intervals are from the last linearised model, so they are approximate.",
    )

    @staticmethod
    def suits(job: Job, random: RandomPart) -> str | None:
        """Why this is the default. For binomial and Poisson trials it follows Madden and Ojiambo (2024)."""
        if job.spec.quasi:
            return "a variance with a free multiplier has no likelihood"
        if len(job.spec.predictors) > 1 or not random.effects or is_sparse(job, random):
            return None
        fewest = min(random.groups, key=lambda group: len(group.levels))
        count, trials = len(fewest.levels), job.dataset.values.trials
        if count < FEW_BLOCKS:
            return f"with only {count} groups by {fewest.name}, maximum likelihood would shrink the variances"
        if count < SOME_BLOCKS and trials is not None and np.median(trials) >= MANY_TRIALS:
            return "the rows have many trials, which makes it accurate, and its tests suit small experiments"
        return None

    def likelihood(self, model: Model) -> Likelihood:
        return PseudoLikelihood(model, restricted=self.restricted)

    def mixed_maximum(self, model: Model, coefficients: Array, fixed: Solution) -> Maximum:
        """The first fit that converges. Each start has other working data, so their likelihoods cannot be compared."""
        first = self.maximise(model, with_effects(model, coefficients, effect_sizes(model)))
        if first.solution.converged:
            return first
        return self.maximise(model, with_small_effects(model, fixed))

    def criterion(self) -> str:
        raise self.no_likelihood("quasi", "quasi", "a distribution with a `scale`")

    def words(self, fitted: Fitted) -> str:
        if self.job.spec.quasi and not self.random.effects:
            return "quasi-likelihood, with Pearson's dispersion"
        return "restricted pseudo-likelihood (RSPL)"


class Mspl(Rspl):
    restricted = False

    @property
    def allows_for_fixed_terms(self) -> bool:
        return True

    def words(self, fitted: Fitted) -> str:
        return "maximum pseudo-likelihood (MSPL)"

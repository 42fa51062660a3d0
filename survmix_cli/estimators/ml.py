"""Maximum likelihood, where there are no random effects or they integrate out exactly."""

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model


class MaximumLikelihood(Estimator):
    has_likelihood = ends_without_effects = True

    @staticmethod
    def suits(job: Job, random: RandomPart) -> str:
        if not random.effects:
            return "there are no random effects"
        return "the random effects integrate out exactly"

    def likelihood(self, model: Model) -> Likelihood:
        likelihoods = self.job.outcome.likelihoods
        return likelihoods.exact(model) if model.effects else likelihoods.fixed(model)

    def words(self, fitted: Fitted) -> str:
        return self.job.outcome.likelihood_name + self.job.outcome.ties_words

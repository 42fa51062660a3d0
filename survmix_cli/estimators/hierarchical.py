"""Lee and Nelder's h-likelihood, the one method for conjugate random effects."""

from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.likelihoods.hierarchical import Hierarchical
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model


class HLikelihood(Estimator):
    inference = "restricted:RestrictedInference"
    restricted = True

    @staticmethod
    def suits(job: Job, random: RandomPart) -> str | None:
        return "the random effect is conjugate to the response" if job.spec.conjugate else None

    def likelihood(self, model: Model) -> Likelihood:
        return Hierarchical(model)

    def criterion(self) -> str:
        raise self.no_likelihood("random", "conjugate", "normal effects")

    def words(self, fitted: Fitted) -> str:
        return "Lee and Nelder's h-likelihood, with variances from its adjusted profile"

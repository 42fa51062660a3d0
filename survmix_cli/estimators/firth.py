"""Firth's penalised likelihood, which keeps every estimate finite."""

from survmix_cli.estimators.estimator import Estimator
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model


class FirthPenalty(Estimator):
    inference = "penalised:PenalisedInference"
    keeps_finite = ends_without_effects = True

    def likelihood(self, model: Model) -> Likelihood:
        return self.job.outcome.likelihoods.penalised(model)

    without_effects = likelihood

    def words(self, fitted: Fitted) -> str:
        outcome, normal = self.job.outcome, any(not e.fixed_law for e in self.random.effects)
        name = outcome.likelihood_name.removeprefix("maximum ") + outcome.ties_words
        return f"Firth's penalised {name}" + ", using the Laplace approximation" * normal

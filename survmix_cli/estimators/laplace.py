"""Maximum likelihood by the Laplace approximation, which takes any nested or crossed effects."""

from survmix_cli.arrays import Array
from survmix_cli.assembly.job import Job
from survmix_cli.assembly.random_part import RandomPart
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.estimators.ml import MaximumLikelihood
from survmix_cli.estimators.quadrature import obstacle
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.fitting.start import SMALL
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import NewtonResult
from survmix_cli.spec.method import Method
from survmix_cli.spec.method_limits import refusal


class LaplaceApproximation(MaximumLikelihood):
    @staticmethod
    def suits(job: Job, random: RandomPart) -> str:
        """Why quadrature was passed over, since this method is the last resort."""
        reason = refusal(job.spec, Method(name="quadrature")) or obstacle(random)
        return reason.split(". ")[0] if reason else "quadrature is slow for nested groups"

    def likelihood(self, model: Model) -> Likelihood:
        return self.job.outcome.likelihoods.laplace(model)

    def refit_without(
        self, fit: MaximumFit, dropped: tuple[int, ...], start: Array
    ) -> NewtonResult | None:
        """With many rows there is just one maximum, so one start will do."""
        reduced = fit.model.without(dropped)
        if not reduced.effects or reduced.rows <= SMALL:
            return None
        return fit.maximum.likelihood.clone(reduced).optimise(start, 1e-3)

    @property
    def approximation(self) -> str:
        return "laplace"

    def words(self, fitted: Fitted) -> str:
        return f"{super().words(fitted)}, using the Laplace approximation"

"""What the Cox likelihoods share, and the one without frailty."""

from abc import abstractmethod
from functools import cached_property

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import pooled
from survmix_cli.numerics.newton import Evaluation


class Sample:
    """A model's distinct rows, with their risk sets."""

    def __init__(self, model: Model) -> None:
        self.model = pooled(model)

    @cached_property
    def risk(self) -> RiskSets:
        return RiskSets.of(self.model)

    def partial(self, eta: Array) -> Partial:
        return Partial(self.risk, eta, self.model.family.grouped)

    @property
    def x(self) -> Array:
        return self.model.designs[0].T


class CoxLikelihood(Likelihood):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.tolerance = min(1e-15 * max(model.rows, 300) ** 2, 1e-3)  # the last step is taken too

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.model)

    def __call__(self, theta: Array) -> Evaluation:
        found = self.evaluate(theta) if self.sample.risk.size else None
        return found or Evaluation.impossible(len(theta))

    @abstractmethod
    def evaluate(self, theta: Array) -> Evaluation | None: ...

    @abstractmethod
    def time_scale(self, theta: Array) -> Baseline: ...


class PartialLikelihood(CoxLikelihood):
    def clone(self, model: Model | None = None) -> Likelihood:
        return self if model is None else PartialLikelihood(model)

    def evaluate(self, theta: Array) -> Evaluation:
        partial, x = self.time_scale(theta).partial, self.sample.model.designs[0].T
        return Evaluation(partial.value, partial.residuals @ x, -partial.information(x))

    def time_scale(self, theta: Array) -> Baseline:
        model = self.sample.model
        partial = self.sample.partial(model.fixed_part(theta)[0])
        return Baseline(model, partial, model.designs[0].T, None)

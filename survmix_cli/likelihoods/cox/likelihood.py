"""What the Cox likelihoods share, and the one without frailty."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.grouped import Grouped
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.pooling import pooled
from survmix_cli.numerics.newton import Evaluation


class Sample:
    """One replicate's distinct rows, with their risk sets."""

    def __init__(self, model: Model) -> None:
        self.model = pooled(model)

    @cached_property
    def risk(self) -> RiskSets:
        model = self.model
        return RiskSets(model.response[:, 0], model.weights[0], model.baselines, model.family.efron)

    def partial(self, eta: Array) -> Partial:
        return (Grouped if self.model.family.grouped else Partial)(self.risk, eta)

    @cached_property
    def x(self) -> Array:
        return np.ascontiguousarray(self.model.designs[0].T)


class CoxLikelihood(Likelihood):
    """Risk sets differ between replicates, so the members of a batch are taken in turn."""

    def __init__(self, model: Model, members: int = 1) -> None:
        self.model, self.samples = model, dict[int, Sample]()
        self.tolerance = min(1e-15 * max(model.rows, 300) ** 2, 1e-3)  # the last step is taken too

    def sample(self, member: int) -> Sample:
        replicate = member if self.model.replicates > 1 else 0
        if replicate not in self.samples:
            self.samples[replicate] = self._make_sample(self.model.replicate(replicate))
        return self.samples[replicate]

    def _make_sample(self, model: Model) -> Sample:
        return Sample(model)

    def __call__(self, theta: Array, members: Array) -> Evaluation:
        total = Evaluation.zeros(*theta.shape)
        total.value[:] = -np.inf
        for place, member in enumerate(members.tolist()):
            if self.sample(member).risk.size and (found := self.evaluate(theta[place], member)):
                total.value[place], total.gradient[place], total.hessian[place] = found
        return total

    @abstractmethod
    def evaluate(self, theta: Array, member: int) -> tuple[float, Array, Array] | None: ...

    @abstractmethod
    def time_scale(self, theta: Array, member: int) -> Baseline: ...


class PartialLikelihood(CoxLikelihood):
    def branch(self, members: int, model: Model | None = None) -> Likelihood:
        return self if model is None else PartialLikelihood(model)

    def evaluate(self, theta: Array, member: int) -> tuple[float, Array, Array]:
        partial, x = self.time_scale(theta, member).partial, self.sample(member).model.designs[0].T
        return partial.value, partial.residuals @ x, -partial.information(x)

    def time_scale(self, theta: Array, member: int) -> Baseline:
        sample = self.sample(member)
        partial = sample.partial(sample.model.fixed_part(theta)[0])
        return Baseline(sample.model, partial, sample.model.designs[0].T, None)

"""The proportional-hazards cure model: each row has its own Z, which is 1 if susceptible and else 0.

By the tail rule, whoever outlasts the last event is cured. Otherwise the baseline could stop short
of killing the susceptible, and nothing would tell them from the cured.
"""

from functools import cached_property

import numpy as np

from survmix_cli.families.jet import Jet
from survmix_cli.families.mixture import log_mixture
from survmix_cli.likelihoods.cox.marginal import LatentSample, MarginalLikelihood
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.likelihoods.cox.steps import in_tail
from survmix_cli.model.model import Model

NEVER = -1e4  # a log survival that is zero to the last digit


class _CureSample(LatentSample):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.codes, self.law_design = np.arange(self.model.rows), self.model.designs[1].T
        self.tail = in_tail(self.model.response, self.model.baselines)

    @cached_property
    def risk(self) -> RiskSets:
        model, (lower, upper) = self.model, self.model.response
        response = np.array([np.where(self.tail, -np.inf, lower), upper])
        return RiskSets(response, model.weights, model.baselines, model.family.efron)

    def log_moments(self, s: Jet, predictor: Jet) -> Jet:
        """A row of weight w is w individuals, each with its own Z and a w-th of s."""
        weights, offset = self.risk.weights, self.model.offsets[1]
        logit = predictor if offset is None else predictor + offset
        log_survival = s * (-1 / weights) + NEVER * self.tail
        return log_mixture(logit, log_survival, self.risk.deaths == 0) * weights


class CureLikelihood(MarginalLikelihood):
    @cached_property
    def sample(self) -> LatentSample:
        return _CureSample(self.model)

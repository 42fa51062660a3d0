"""One frailty for each group, from a law with a known Laplace transform. Its v is L²."""

from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.frailty import Frailty
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.cox.marginal import LatentSample, MarginalLikelihood
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model


class _FrailtySample(LatentSample):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        (grouping,), risk = self.model.groupings, self.risk
        assert isinstance(model.fixed_law, Frailty)
        self.codes, self.law_design = grouping.codes, np.ones((grouping.levels, 1))
        self.exposed = self.membership @ (risk.last > risk.first) > 0
        self._log_moments = model.fixed_law.log_moments(self.membership @ risk.deaths)

    def log_moments(self, s: Jet, predictor: Jet) -> Jet:
        """A group that was at risk at no death has s = 0, and adds nothing."""
        root = predictor.map(lambda part: np.ravel(part)[0])  # the same for every group
        return self._log_moments(s + ~self.exposed, root * root) * self.exposed


class SharedFrailty(MarginalLikelihood):
    @cached_property
    def sample(self) -> LatentSample:
        return _FrailtySample(self.model)

    def group_effects(self, theta: Array) -> GroupEffects:
        """log E[Z | data], and Z's coefficient of variation, which is near the SD of its log."""
        assert isinstance(self.model.fixed_law, Frailty)
        state, varies, unknown = self._solution(theta), theta[-1] != 0, self.model.fixed_law.unseen
        means = np.where(state.s > 0, np.log(state.z), unknown) if varies else 0 * state.z
        deviations = np.where(state.s > 0, state.omega[:, 0], abs(theta[-1]) + unknown) * varies
        return GroupEffects([means], [deviations])

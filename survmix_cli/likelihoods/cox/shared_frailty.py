"""One frailty for each group, from a law with a known Laplace transform. Its v is L²."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.effects.frailty import Frailty
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.cox.marginal import LatentSample, MarginalLikelihood
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import GroupEffects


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
    def _make_sample(self, model: Model) -> LatentSample:
        return _FrailtySample(model)

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        """log E[Z | data], and Z's coefficient of variation, which is near the SD of its log."""
        means, deviations = [], []
        assert isinstance(self.model.fixed_law, Frailty)
        unknown = self.model.fixed_law.unseen
        for point, member in zip(theta, members.tolist(), strict=True):
            state, varies = self._solution(point, member), point[-1] != 0
            exposed = state.s > 0
            means.append(np.where(exposed, np.log(state.z), unknown) if varies else 0 * state.z)
            prior_sd = abs(point[-1]) + unknown
            deviations.append(np.where(exposed, state.omega[:, 0], prior_sd) * varies)
        return GroupEffects([np.array(means)], [np.array(deviations)])

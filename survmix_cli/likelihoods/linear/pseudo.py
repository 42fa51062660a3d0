"""Pseudo-likelihood (Wolfinger and O'Connell 1993): linearise about the fit, refit, and repeat."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.linear.likelihood import LinearMixed, Working
from survmix_cli.model.pooling import may_pool
from survmix_cli.numerics.newton import Evaluation, NewtonResult, maximise

MOST_PASSES, PATIENCE = 150, 30
SETTLED = 1e-7  # in the location, for each unit of `tolerance` above 1e-9
LIFT = 0.03  # a variance may touch zero in one pass and leave it in the next


class PseudoLikelihood(LinearMixed):
    @property
    def settings(self) -> tuple[object, ...] | None:
        """Working data go by row, so they cannot pass between models that are pooled differently."""
        return None if may_pool(self.source) else (self.restricted,)

    @property
    def warm_start(self) -> list[Array]:
        return [*super().warm_start, *self.working]

    def set_warm_start(self, warm_start: list[Array]) -> None:
        self.last_theta, value, gradient, hessian, *working = (part.copy() for part in warm_start)
        self.last, self.working = Evaluation(value, gradient, hessian), Working(*working)

    def _optimise(self, start: Array, tolerance: float, iterations: int) -> NewtonResult:
        count, model = len(start), self.model
        eta = model.family.rough_location(model.response) + np.zeros((count, 1))
        self.working = Working(*(part + 0 * eta for part in Working.at(model, eta)))
        active, whole, close = np.arange(count), None, max(SETTLED, tolerance * 10)
        theta, change = start.astype(float), np.full(count, np.inf)
        for done in range(MOST_PASSES):
            # The objective has changed, so no secant spans the two.
            self.last.value[active] = np.nan
            accuracy = min(tolerance, 1e-9) if done > 3 else max(tolerance, 1e-3)
            cycling = done >= PATIENCE
            begin = theta[active] if cycling else self._lifted(theta[active])
            found = self._pass(begin, active, accuracy, iterations)
            whole = found if whole is None else whole
            for known, new in zip(whole, found, strict=True):
                known[active] = new
            theta[active] = found.point + np.where(found.settled[:, None], found.step, 0)
            effects = self.group_effects(theta[active], active).means
            move = model.linear_predictors(theta[active], effects)[0] - eta[active]
            change[active] = np.abs(move).max(axis=1)
            going = (change[active] > close) & np.isfinite(found.value)
            if not len(active := active[going]):
                break
            # Long steps are cut, and so are all once they might be going round in a circle.
            eta[active] += np.clip(move[going], -3, 3) * (0.5 if cycling else 1)
            working = Working.at(model, eta[active], active)
            for known, new in zip(self.working, working, strict=True):
                known[active] = new
        assert whole is not None
        return whole._replace(settled=whole.settled & (change <= close))

    def _pass(self, start: Array, members: Array, tolerance: float, steps: int) -> NewtonResult:
        def objective(theta: Array, places: Array) -> Evaluation:
            return self(theta, members[places])

        return maximise(objective, start, tolerance, steps, self.noise)

    def _lifted(self, theta: Array) -> Array:
        diagonal = theta[:, self.model.diagonal]
        theta[:, self.model.diagonal] = np.where(np.abs(diagonal) < LIFT / 30, LIFT, diagonal)
        return theta

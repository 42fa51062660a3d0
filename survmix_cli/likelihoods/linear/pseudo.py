"""Pseudo-likelihood (Wolfinger and O'Connell 1993): linearise about the fit, refit, and repeat."""

import math
from dataclasses import replace

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, begin_refit
from survmix_cli.likelihoods.likelihood import REFIT_STEPS
from survmix_cli.likelihoods.linear.likelihood import (
    Linear,
    LinearMixed,
    climb,
    end_linear_refit,
    set_design,
    solve_for_modes,
)
from survmix_cli.model.rows import RESPONSE
from survmix_cli.numerics.compiler.calls import copy
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.dense import add_scaled
from survmix_cli.numerics.newton import NewtonResult, Search, begin
from survmix_cli.numerics.secant import LastPoint, restore

MOST_PASSES, PATIENCE = 150, 30
SETTLED = 1e-7  # in the location, for each unit of `tolerance` above 1e-9
LIFT = 0.03  # a variance may touch zero in one pass and leave it in the next


class PseudoLikelihood(LinearMixed):
    def optimise(
        self, start: Array, tolerance: float | None = None, iterations: int = 200
    ) -> NewtonResult:
        """The model is left linearised about the fit."""
        search, rows = Search(len(start), self.noise), self.joint.rows
        rows.data = data = rows.data.copy()  # clones share the old one
        data[-1, : rows.count] = self.model.family.rough_location(self.model.response)
        search.trial[:] = start
        _relinearise(self.engine, search, self.last, tolerance or self.tolerance, iterations)
        self.columns = self.columns._replace(data=data)
        self.model = replace(self.model, response=data[RESPONSE:, : rows.count])
        return search.result()

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch, self.last, self.last.copy())


@kernel
def _relinearise(
    linear: Linear, search: Search, last: LastPoint, tolerance: float, iterations: int
) -> None:
    """From the search's trial. It has settled only if the location has too."""
    joint, rows, theta = linear.joint, linear.joint.rows, search.trial
    location, close = rows.data[len(rows.data) - 1], max(SETTLED, tolerance * 10)
    for done in range(MOST_PASSES):
        last.value, cycling = math.nan, done >= PATIENCE  # no secant spans two objectives
        for t in range(0 if cycling else len(rows.entries)):
            if rows.entries[t, 0] == rows.entries[t, 1] and abs(theta[len(rows.x) + t]) < LIFT / 30:
                theta[len(rows.x) + t] = LIFT
        begin(search, min(tolerance, 1e-9) if done > 3 else max(tolerance, 1e-3), iterations)
        climb(linear, search, last)
        copy(theta, search.point)
        if search.settled:
            add_scaled(theta, 1.0, search.step)
        if not math.isfinite(search.value + solve_for_modes(joint, theta)):
            break
        moves, change = joint.columns[0], 0.0
        for i in range(rows.count):
            moves[i] = rows.eta[0, i] + joint.shifts[0, 0, i] - location[i]
            change = max(change, abs(moves[i]))
        if change <= close:
            return
        # Long steps are cut, and so are all once they might be going round in a circle.
        for i in range(rows.count):
            location[i] += min(max(moves[i], -3.0), 3.0) * (0.5 if cycling else 1.0)
    search.settled = False


@kernel
def _refit_each(linear: Linear, batch: Batch, fitted: LastPoint, last: LastPoint) -> None:
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        set_design(linear)
        restore(last, fitted)
        _relinearise(linear, batch.search, last, batch.tolerance, REFIT_STEPS)
        end_linear_refit(linear, batch, number)

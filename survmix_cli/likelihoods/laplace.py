"""The Laplace approximation (Madden and Ojiambo 2024, §7.2) for any structure, with its exact gradient.

log L = ℓ(û) − û′û/2 − log|I + U′WU|/2,    W = −∂²ℓ/∂η², observed at the mode û.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, Compiled, begin_refit, end_refit
from survmix_cli.likelihoods.differences import Secant
from survmix_cli.likelihoods.joint import (
    Joint,
    add_curvature_at_zero,
    find_modes,
    forget_modes,
    mode_correction,
    remember_modes,
    set_gradient,
    set_scoring,
    term,
)
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import (
    Layout,
    add_crossprod,
    add_loading_slopes,
    invert_information,
    set_determinant_slopes,
    set_shifts,
)
from survmix_cli.model.rows import Rows, first, second
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.compiler.struct import Struct
from survmix_cli.numerics.newton import Evaluation
from survmix_cli.numerics.secant import LastPoint, advance_by_secant, is_far, restore
from survmix_cli.numerics.sparse_cholesky import solve


class AtModes[Engine: Struct](Compiled[Engine], Secant):
    """A likelihood that starts from the modes of all the effects together."""

    def __init__(self, model: Model) -> None:
        self.last = LastPoint(np.zeros(0), np.zeros((0, 0)))
        super().__init__(model)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.inherit(self.last)

    def _copy(self) -> Self:
        clone = super()._copy()
        clone.last = self.last.copy()
        return clone

    def _codes(self) -> Array:
        self.layout = Layout.of(self.model)
        return self.layout.codes

    @property
    def cost(self) -> int:
        return self.model.rows + int(self.layout.pattern.work) // 100

    def _by_effect(self, u: Array) -> list[Array]:
        return self.layout.by_effect(u)

    @property
    @abstractmethod
    def joint(self) -> Joint: ...

    @cached_property
    def kept(self) -> Array:
        """The modes of u."""
        return np.zeros(len(self.layout.pattern.starts) - 1)

    def _warm_start_from(self, other: Self) -> None:
        self.kept = other.kept.copy()

    def loosen(self, tolerance: float) -> None:
        """A last step by an old factorisation leaves more error in the modes than Newton's own does."""
        loose = tolerance / 1000 if self.joint.reuse else min(10 * tolerance, 1e-3)
        self.joint.tolerance = max(self.joint.tolerance, loose)

    def _evaluated_by(
        self, evaluate: Callable[..., float], theta: Array, scoring: bool
    ) -> Evaluation:
        """Run a kernel that returns the value, and writes the derivatives in place."""
        _, gradient, hessian = Evaluation.impossible(len(theta))
        value = evaluate(self.engine, theta, gradient, hessian, scoring)
        return Evaluation(value, gradient, hessian)

    def _find_modes(self, theta: Array) -> float:
        return find_modes(self.joint, theta)

    def group_effects(self, theta: Array) -> GroupEffects:
        """The modes of b, and their SDs from the curvature there. A group without rows keeps its prior."""
        joint, model = self.joint, self.model
        u = joint.u + 0 * np.float64(self._find_modes(theta))
        invert_information(design := joint.design)
        deviations, factor = [], model.factor(theta)
        for d, effect in enumerate(model.effects):
            grouping, used = model.groupings[effect.grouping], np.flatnonzero(factor[d])
            row = np.full(grouping.levels, -1)
            row[grouping.codes] = np.arange(model.rows)
            blocks = design.a.inverse[self.layout.codes[:, row][design.pair[np.ix_(used, used)]]]
            variances = np.einsum("e,efg,f->g", factor[d, used], blocks, factor[d, used])
            deviations.append(np.sqrt(np.where(row < 0, factor[d] @ factor[d], variances)))
        return GroupEffects(model.effects_of(theta, self.layout.by_effect(u)), deviations)


class Laplace(AtModes[Joint]):
    def _engine(self, rows: Rows) -> Joint:
        return Joint(self.model, rows, self.layout.pattern, self.kept)

    @property
    def joint(self) -> Joint:
        return self.engine

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        return self._evaluated_by(_evaluate, theta, scoring)

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch, self.last, self.last.copy())


@kernel
def set_total_gradient(gradient: Array, joint: Joint) -> float:
    """The determinant, whose slopes the design has, feels θ directly and through the modes that θ moves.

    Returns `mode_correction`.
    """
    design, adjoint, n = joint.design, joint.search.trial_step, joint.rows.count
    clear(adjoint)
    for k in range(len(design.by_eta)):
        add_crossprod(adjoint, design, k, stretch(design.by_eta, k, 0, n))
    solve(design.a, adjoint)
    set_shifts(joint.shifts, design, adjoint)
    for k in range(len(design.by_eta)):
        add_loading_slopes(design, k, term(joint, first(k)), adjoint)
        for j in range(len(design.by_eta)):
            slopes, moved, curvature = (
                design.by_eta[k],
                joint.shifts[j, 0],
                term(joint, second(k, j)),
            )
            for i in range(n):
                slopes[i] += moved[i] * curvature[i]
    set_gradient(gradient, joint)
    return mode_correction(joint, adjoint)


@kernel
def finish(
    joint: Joint, theta: Array, value: float, gradient: Array, hessian: Array, scoring: bool
) -> float:
    """What is left to do once the value and gradient are known."""
    remember_modes(joint, value)
    if scoring:
        set_scoring(hessian, joint)
        add_curvature_at_zero(hessian, gradient, theta, joint.rows)
    return value


@kernel
def _evaluate(joint: Joint, theta: Array, gradient: Array, hessian: Array, scoring: bool) -> float:
    value = find_modes(joint, theta) - joint.design.a.log_determinant / 2
    if not math.isfinite(value):
        return -math.inf
    set_determinant_slopes(joint.design, joint.terms)
    value += set_total_gradient(gradient, joint)
    return finish(joint, theta, value, gradient, hessian, scoring)


@kernel
def _refit_each(joint: Joint, batch: Batch, fitted: LastPoint, last: LastPoint) -> None:
    search = batch.search
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        forget_modes(joint)
        restore(last, fitted)
        going = True
        while going:
            theta, fresh = search.trial, is_far(last, search.trial)
            value = _evaluate(joint, theta, search.trial_gradient, search.trial_hessian, fresh)
            going = advance_by_secant(search, last, value, fresh)
        if end_refit(batch, number):
            batch.settled[number] = math.isfinite(find_modes(joint, batch.theta[number]))
            copy(batch.u[number], joint.u)

"""The likelihood of y = Xβ + Uu + e, where the variance of e follows the scale predictor.

    −2ℓ = log|V| + (y − Xβ)′V⁻¹(y − Xβ) + n log 2π,

and the restricted likelihood adds log|X′V⁻¹X| − p log 2π. Its maximum over β is the usual REML.
The Laplace approximation is exact here, and one Newton step finds the modes.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, begin_refit, end_refit
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.joint import (
    Joint,
    add_curvature_at_zero,
    factorise_at_terms,
    log_joint,
    set_gradient,
    set_score,
    set_theta,
    term,
)
from survmix_cli.likelihoods.laplace import AtModes
from survmix_cli.likelihoods.likelihood import Refits, Replicates
from survmix_cli.likelihoods.linear.elimination import Elimination, eliminate, set_products
from survmix_cli.likelihoods.linear.working import working_likelihood
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import add_by_place, set_determinant_slopes
from survmix_cli.model.rows import Rows, first, second, third
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_dots, add_product, dot, invert, scratch_for
from survmix_cli.numerics.newton import Evaluation, Search
from survmix_cli.numerics.secant import LastPoint, advance_by_secant, is_far, restore
from survmix_cli.numerics.sparse_cholesky import solve

LOG_2PI = math.log(2 * math.pi)


class Linear(Struct):
    joint: Joint
    restricted: bool
    columns: Elimination  # X, and then dV·V⁻¹e for each of the other parameters
    information: Matrix  # X′V⁻¹X
    phi: Matrix  # its inverse
    carried: Matrix
    scratch: Vector

    def __init__(self, model: Model, joint: Joint, restricted: bool) -> None:
        self.joint, self.restricted, p = joint, restricted, len(model.designs[0])
        self.columns = Elimination(joint.design, np.empty((model.rows, model.size)))
        self.information, self.phi = np.empty((2, p, p))
        self.carried, self.scratch = np.empty((max(model.rows, model.size), p)), scratch_for(p)
        set_design(self)


class LinearMixed(AtModes[Linear]):
    def __init__(self, model: Model, restricted: bool) -> None:
        self.restricted = restricted
        super().__init__(model)

    def _adopt(self, model: Model) -> None:
        """The response gains a field: the location about which it is linearised."""
        if len(model.response) == 3:
            model = replace(model, response=_with_location(model, model.response))
        super()._adopt(model)
        self.exact = len(model.designs[0])

    def _engine(self, rows: Rows) -> Linear:
        joint = Joint(self.model, rows, self.layout.pattern, self.kept, working_likelihood)
        return Linear(self.model, joint, self.restricted)

    @property
    def joint(self) -> Joint:
        return self.engine.joint

    def _find_modes(self, theta: Array) -> float:
        return solve_for_modes(self.joint, theta)

    def without(self, dropped: tuple[int, ...]) -> Self:
        """The linear model of the same working data, without these effects."""
        clone = self._copy()
        clone._adopt(self.model.without(dropped))
        return clone

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        return self._evaluated_by(evaluate, theta, scoring)

    def refits(
        self, replicates: Replicates, start: Array, tolerance: float, predict: bool
    ) -> Refits:
        responses = _with_location(replicates.model, replicates.responses)
        return super().refits(replicates._replace(responses=responses), start, tolerance, predict)

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch, self.last, self.last.copy())

    def covariance(self, solution: Solution) -> Array:
        """(X′V⁻¹X)⁻¹ for β, which is uncorrelated with the variances."""
        self.derivatives(solution.theta, True)
        return block_diag(self.engine.phi, solution.covariance[self.exact :, self.exact :])


def _with_location(model: Model, response: Array) -> Array:
    return np.concatenate([response[:3], model.family.rough_location(response)[None]])


@kernel
def set_design(linear: Linear) -> None:
    rows = linear.joint.rows
    for i in range(rows.count):
        for j in range(len(linear.phi)):
            linear.columns.columns[i, j] = rows.x[j, i]


@kernel
def solve_for_modes(joint: Joint, theta: Array) -> float:
    """As `joint.find_modes`."""
    set_theta(joint, theta)
    clear(joint.u)
    log_joint(joint, joint.in_effects, joint.u)
    set_score(joint.u, joint, joint.u)
    if not factorise_at_terms(joint, False):
        return -math.inf
    solve(joint.design.a, joint.u)
    return log_joint(joint, joint.in_full, joint.u)


@inner
def _set_variance_columns(linear: Linear) -> None:
    """dV·V⁻¹e for each parameter of the scale and each entry of L. The rows' scores are V⁻¹e."""
    joint, design, rows, columns = (
        linear.joint,
        linear.joint.design,
        linear.joint.rows,
        linear.columns.columns,
    )
    solved, curvature, sums = term(joint, first(0)), term(joint, second(0, 0)), joint.search.step
    for j in range(len(linear.phi), len(rows.x)):
        change = term(joint, third(0, 0, 1))
        for i in range(rows.count):
            columns[i, j] = solved[i] * change[i] / curvature[i] ** 2 * rows.x[j, i]
    for t in range(len(rows.entries)):
        d, e = rows.entries[t, 0], rows.entries[t, 1]
        clear(sums)
        add_by_place(sums, rows.codes[d], rows.z[d], solved)
        for i in range(rows.count):
            direct = rows.z[d, i] * joint.u[rows.codes[e, i]]
            columns[i, len(rows.x) + t] = direct + design.loadings[e, i] * sums[rows.codes[d, i]]


@inner
def _add_restriction(linear: Linear) -> None:
    """The slopes of −log|X′V⁻¹X|/2, to the design's."""
    joint, design, at, p, n = (
        linear.joint,
        linear.joint.design,
        linear.columns,
        len(linear.phi),
        linear.joint.rows.count,
    )
    clear(linear.carried)
    add_product(linear.carried[:n], at.rest[:n, :p], linear.phi)
    curvature = term(joint, second(0, 0))
    for i in range(n):
        carried = stretch(linear.carried, i, 0, p)
        for e in range(len(design.loadings)):
            design.by_loading[e, i] -= curvature[i] * dot(carried, at.modes[joint.rows.codes[e, i]])
        if len(design.by_eta) > 1:
            design.by_eta[1, i] += joint.terms[third(0, 0, 1), 0, i] * dot(carried, at.rest[i]) / 2


@inner
def _set_average_information(hessian: Array, linear: Linear) -> None:
    """Exact in β. For the variances it is ½(dV·V⁻¹e)′P(dV·V⁻¹e)."""
    products, p, size = linear.columns.products, len(linear.phi), len(hessian)
    clear(hessian)
    clear(linear.carried[: size - p])
    add_product(linear.carried[: size - p], products[p:, :p], linear.phi)
    add_dots(hessian[p:, p:], linear.carried[: size - p], products[p:, :p])
    for i in range(size):
        for j in range(p if i >= p else 0, size if i >= p else p):
            hessian[i, j] = (hessian[i, j] - products[i, j]) * (0.5 if i >= p else 1.0)


@kernel
def evaluate(linear: Linear, theta: Array, gradient: Array, hessian: Array, scoring: bool) -> float:
    joint, p = linear.joint, len(linear.phi)
    value = solve_for_modes(joint, theta) - joint.design.a.log_determinant / 2
    if not math.isfinite(value):
        return -math.inf
    set_determinant_slopes(joint.design, joint.terms)
    if linear.restricted or scoring:
        _set_variance_columns(linear)
        eliminate(linear.columns, term(joint, second(0, 0)))
        set_products(linear.columns)
        for j in range(p):
            copy(linear.information[j], stretch(linear.columns.products, j, 0, p))
        log_determinant = invert(linear.phi, 1.0, linear.information, linear.scratch)[0]
        if linear.restricted:
            value -= (log_determinant - p * LOG_2PI) / 2
            _add_restriction(linear)
    set_gradient(gradient, joint)
    if scoring:
        _set_average_information(hessian, linear)
        add_curvature_at_zero(hessian, gradient, theta, joint.rows)
    return value


@inner
def climb(linear: Linear, search: Search, last: LastPoint) -> None:
    """Take a search that has begun to its end."""
    going = True
    while going:
        theta, fresh = search.trial, is_far(last, search.trial)
        value = evaluate(linear, theta, search.trial_gradient, search.trial_hessian, fresh)
        going = advance_by_secant(search, last, value, fresh)


@inner
def end_linear_refit(linear: Linear, batch: Batch, number: int) -> None:
    if end_refit(batch, number):
        solve_for_modes(linear.joint, batch.theta[number])
        copy(batch.u[number], linear.joint.u)


@kernel
def _refit_each(linear: Linear, batch: Batch, fitted: LastPoint, last: LastPoint) -> None:
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        set_design(linear)
        restore(last, fitted)
        climb(linear, batch.search, last)
        end_linear_refit(linear, batch, number)

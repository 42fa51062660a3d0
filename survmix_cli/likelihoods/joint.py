"""The joint log-density of the data and u at fixed θ: its modes, and what follows from them."""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.differences import add_boundary_curvature
from survmix_cli.likelihoods.likelihood import WILD
from survmix_cli.likelihoods.row_terms import (
    RowFunction,
    compiled_terms,
    log_likelihood,
    up_to,
    varied,
)
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import (
    RandomDesign,
    add_crossprod,
    add_loading_slopes,
    assemble,
    set_factor_slopes,
    set_loadings,
    set_shifts,
)
from survmix_cli.model.rows import (
    Rows,
    add_curvature,
    add_score,
    first,
    room_for_terms,
    second,
    set_factor,
    set_predictors,
    set_terms,
)
from survmix_cli.numerics.compiler.calls import apply_formula, clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel, view
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.compiler.struct import Address, Cube, Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_dots, add_scaled, dot, mirror, multiply, total_of
from survmix_cli.numerics.newton import Search, advance, begin
from survmix_cli.numerics.sparse_cholesky import Pattern, factorise, solve


class Joint(Struct):
    """`terms`, `u` and the design's factorisation are at the modes, once those are found."""

    rows: Rows
    design: RandomDesign
    in_effects: Address  # the formula of what the search for the modes needs
    in_full: Address  # and of what the gradient needs
    shifts: Cube
    terms: Cube
    prior: Address  # the formula of u's log-density, or 0 if that is normal
    prior_terms: Matrix  # u and σ; then that log-density, with two derivatives
    search: Search
    tolerance: float
    reuse: bool  # a factorisation costs so much that an old one is kept while its steps shrink fast
    factored: bool
    u: Vector
    last_u: Vector  # the last good modes, where the next search starts
    last_value: float
    columns: Matrix  # room for two numbers of each row
    cross: Matrix  # (θ, u): second derivatives
    solved: Matrix

    def __init__(
        self,
        model: Model,
        rows: Rows,
        pattern: Pattern,
        start: Array,
        function: RowFunction | None = log_likelihood,
    ) -> None:
        self.rows, self.design = rows, RandomDesign(rows, pattern)
        size, every, shifted = self.design.a.size, range(len(model.designs)), varied(model)
        thirds = {
            tuple(sorted((k, j, h))) for k in shifted or [0] for j in shifted or [0] for h in every
        }
        if function:
            self.in_effects = compiled_terms(model, up_to(2, shifted or [0]), function)
            self.in_full = compiled_terms(model, (*up_to(2, every), *sorted(thirds)), function)
        self.shifts = np.zeros((len(every), 1, model.rows + LANES))
        self.terms, self.prior_terms = room_for_terms(model, 1, model.rows), np.ones((0, 0))
        self.search, self.reuse = Search(size, dense=False), pattern.work > 15 * model.rows + 1e5
        self.tolerance = max(size, 1) * (
            1e-10 if self.reuse else 1e-9
        )  # the last step is taken too
        self.u, self.last_u, self.last_value = np.zeros(size), start, -np.inf
        self.columns = np.empty((2, model.rows))
        self.cross, self.solved = np.empty((2, model.size, size))


@inner
def set_theta(joint: Joint, theta: Array) -> None:
    set_predictors(joint.rows, theta, 0, joint.rows.count)
    set_factor(joint.rows, theta)
    set_loadings(joint.design)


@view
def term(joint: Joint, place: int) -> Array:
    return stretch(joint.terms, (place, 0), 0, joint.rows.count)


@inner
def log_joint(joint: Joint, formula: int, u: Array) -> float:
    """Without the prior's constant. It sets the terms."""
    set_shifts(joint.shifts, joint.design, u)
    set_terms(joint.terms, formula, joint.rows, 0, joint.rows.count, joint.shifts, 1)
    if not joint.prior:
        return total_of(term(joint, 0)) - dot(u, u) / 2
    prior = joint.prior_terms
    for j in range(len(u)):
        prior[0, j], prior[1, j] = u[j], joint.rows.factor[0, 0]
    apply_formula(joint.prior, len(u), 1, prior, prior, prior, prior)
    return total_of(term(joint, 0)) + total_of(stretch(prior, 2, 0, len(u)))


@inner
def set_score(score: Array, joint: Joint, u: Array) -> None:
    """The joint's gradient in u."""
    for j in range(len(u)):
        score[j] = joint.prior_terms[3, j] if joint.prior else -u[j]
    for k in range(len(joint.shifts)):
        add_crossprod(score, joint.design, k, term(joint, first(k)))


@inner
def factorise_at_terms(joint: Joint, cautious: bool) -> bool:
    a = joint.design.a
    assemble(joint.design, joint.terms, cautious)
    for j in range(a.size if joint.prior else 0):
        a.values[a.starts[j]] -= joint.prior_terms[4, j] + 1
    joint.factored = factorise(a)
    return joint.factored


@inner
def begin_modes(joint: Joint, theta: Array) -> None:
    set_theta(joint, theta)
    copy(joint.search.trial, joint.last_u)
    begin(joint.search, joint.tolerance, 80)


@inner
def set_step(joint: Joint) -> float:
    """From the trial, by the last factorisation. Returns twice what it would gain."""
    search = joint.search
    copy(search.trial_step, search.trial_gradient)
    solve(joint.design.a, search.trial_step)
    return dot(search.trial_step, search.trial_gradient)


@kernel
def find_modes(joint: Joint, theta: Array) -> float:
    """Returns the joint log-density there; −∞ if there is no maximum."""
    search, going, gain = joint.search, True, math.inf
    begin_modes(joint, theta)
    while going:
        value, definite = log_joint(joint, joint.in_effects, search.trial), True
        set_score(search.trial_gradient, joint, search.trial)
        if not (joint.reuse and joint.factored and set_step(joint) < gain / 30):
            definite = factorise_at_terms(joint, False)
            if not (definite or factorise_at_terms(joint, True)):
                value = -math.inf
            joint.factored = definite
            set_step(joint)
        gain = dot(search.trial_step, search.trial_gradient)
        going = advance(search, value, definite)
    copy(joint.u, search.point)
    add_scaled(joint.u, 1.0, search.step)
    value = log_joint(joint, joint.in_full, joint.u)
    return value if search.settled and factorise_at_terms(joint, False) else -math.inf


@kernel
def remember_modes(joint: Joint, value: float) -> None:
    if math.isfinite(value) and value > joint.last_value - WILD:
        joint.last_value = value
        copy(joint.last_u, joint.u)


@inner
def forget_modes(joint: Joint) -> None:
    clear(joint.last_u)
    joint.last_value, joint.factored = -math.inf, False


@inner
def set_gradient(gradient: Array, joint: Joint) -> None:
    """Of the joint at fixed u, plus whatever has the design's slopes `by_eta` and `by_loading`."""
    design, rows = joint.design, joint.rows
    clear(gradient)
    for k in range(len(rows.eta)):
        slopes = stretch(design.by_eta, k, 0, rows.count)
        add_scaled(slopes, 1.0, term(joint, first(k)))
        add_score(gradient, rows, k, 0, slopes)
        add_loading_slopes(design, k, slopes, joint.u)
    set_factor_slopes(gradient[len(rows.x) :], design)


@inner
def mode_correction(joint: Joint, adjoint: Array) -> float:
    """What the step still left in u would add to a term whose slope in u is A times the adjoint."""
    set_score(joint.search.trial_gradient, joint, joint.u)
    return dot(adjoint, joint.search.trial_gradient)


@inner
def as_covariate(column: Array, joint: Joint, place: int) -> int:
    """Set the covariate that a parameter acts as, and return its predictor. An entry of L acts as √2·z·u."""
    rows = joint.rows
    if place < len(rows.x):
        copy(column, stretch(rows.x, place, 0, rows.count))
        k = 0
        while rows.edges[k + 1] <= place:
            k += 1
        return k
    d, e = rows.entries[place - len(rows.x), 0], rows.entries[place - len(rows.x), 1]
    for i in range(rows.count):
        column[i] = math.sqrt(2) * rows.z[d, i] * joint.u[rows.codes[e, i]]
    return rows.predictor[d]


@kernel
def set_scoring(hessian: Array, joint: Joint) -> None:
    """Nearly the Hessian: that of the joint density with u profiled out, and L's entries as covariates."""
    rows, n, p = joint.rows, joint.rows.count, len(joint.rows.x)
    column, weighted = stretch(joint.columns, 0, 0, n), stretch(joint.columns, 1, 0, n)
    clear(hessian)
    clear(joint.cross)
    add_curvature(hessian, rows, 0, n, joint.terms)
    for place in range(len(hessian)):
        k = as_covariate(column, joint, place)
        for j in range(len(rows.eta)):
            multiply(weighted, column, term(joint, second(k, j)))
            add_crossprod(joint.cross[place], joint.design, j, weighted)
            if place >= p:
                add_score(hessian[place], rows, j, 0, weighted)
        for other in range(p, place + 1):
            as_covariate(column, joint, place)
            j = as_covariate(weighted, joint, other)
            multiply(weighted, weighted, column)
            hessian[place, other] = dot(weighted, term(joint, second(k, j)))
        copy(joint.solved[place], joint.cross[place])
        solve(joint.design.a, joint.solved[place])
    add_dots(hessian[:, :], joint.cross[:, :], joint.solved[:, :])
    mirror(hessian)


@inner
def add_curvature_at_zero(hessian: Array, gradient: Array, theta: Array, rows: Rows) -> None:
    for t in range(len(rows.entries)):
        if rows.entries[t, 0] == rows.entries[t, 1]:
            add_boundary_curvature(hessian, gradient, theta, len(rows.x) + t)

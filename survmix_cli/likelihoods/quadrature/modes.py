"""One group's posterior near its mode: where that is, how wide, and how skewed."""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.quadrature.laws import PART, PRIOR, Laws, U, V, set_law_terms
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to, varied
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, first, room_for_terms, second, set_terms, third
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, summing
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.compiler.struct import Address, Cube, Matrix, Struct, Vector
from survmix_cli.numerics.dense import cholesky, invert, total_of
from survmix_cli.numerics.newton import Search, advance_by_hessian, begin

MOST_SKEW = 1.0  # as skewed as the log of an exponential


class Group(Struct):
    """The group in hand, with some values of its u."""

    rows: Rows
    start: int
    stop: int
    laws: Laws
    formula: Address
    shifts: Cube
    terms: Cube

    def __init__(self, model: Model, rows: Rows, formula: int, nodes: int) -> None:
        width = int(np.bincount(model.groupings[0].codes).max())
        self.rows, self.laws, self.formula = rows, Laws(model, nodes), formula
        self.shifts = np.zeros((len(model.designs), nodes, width + LANES))
        self.terms = room_for_terms(model, nodes, width)


@inner
def set_group_terms(group: Group, nodes: int) -> None:
    """At the first so many values of v among its laws' inputs."""
    rows, n = group.rows, group.stop - group.start
    set_law_terms(group.laws, nodes)
    for d in range(len(rows.z)):
        k, z, kept = rows.predictor[d], stretch(rows.z, d, group.start, group.stop), False
        for c in range(d):
            kept |= rows.predictor[c] == k
        for node in range(nodes):
            shift, b = stretch(group.shifts, (k, node), 0, n), 0.0
            for e in range(d + 1):
                b += rows.factor[d, e] * group.laws.terms[e, U, node]
            for i in range(n):
                shift[i] = shift[i] + b * z[i] if kept else b * z[i]
    set_terms(group.terms, group.formula, rows, group.start, group.stop, group.shifts, nodes)


class Mode(Struct):
    group: Group
    search: Search
    tolerance: float
    by_u: Vector  # the derivatives of the rows' log-likelihood
    by_u_u: Matrix
    mode: Vector
    root: Matrix  # the Cholesky root C of the covariance there
    skews: Cube  # third derivatives in w, where v = mode + Cw
    spare: Cube

    def __init__(self, model: Model, rows: Rows, tolerance: float) -> None:
        formula, q = compiled_terms(model, up_to(3, varied(model)), rough=True), len(model.effects)
        self.group, self.search, self.tolerance = (
            Group(model, rows, formula, 1),
            Search(q),
            tolerance,
        )
        self.by_u, self.by_u_u = np.zeros(q), np.zeros((q, q))
        self.mode, self.root = np.zeros(q), np.eye(q)
        self.skews, self.spare = np.zeros((2, q, q, q))


@summing
def _summed(group: Group, place: int, d: int, c: int, e: int) -> float:
    """A term's sum over the rows, times the covariates of up to three effects; −1 is none."""
    start, stop, total = group.start, group.stop, 0.0
    term, one = (
        stretch(group.terms, (place, 0), 0, stop - start),
        stretch(group.rows.z, d, start, stop),
    )
    two, three = (
        stretch(group.rows.z, max(c, 0), start, stop),
        stretch(group.rows.z, max(e, 0), start, stop),
    )
    for i in range(len(term)):
        total += term[i] * one[i] * (two[i] if c >= 0 else 1.0) * (three[i] if e >= 0 else 1.0)
    return total


@inner
def _log_joint(at: Mode) -> float:
    """Of the group's rows and its v, at the search's trial, where it sets the gradient and Hessian."""
    group, search, q = at.group, at.search, len(at.mode)
    law, factor, predictor = group.laws.terms, group.rows.factor, group.rows.predictor
    for d in range(q):
        group.laws.inputs[d, V, 0] = search.trial[d]
    set_group_terms(group, 1)
    clear(at.by_u)
    clear(at.by_u_u)
    for d in range(q):
        slope = _summed(group, first(predictor[d]), d, -1, -1)
        for e in range(d + 1):
            at.by_u[e] += factor[d, e] * slope
        for c in range(q):
            curvature = _summed(group, second(predictor[d], predictor[c]), d, c, -1)
            for e in range(d + 1):
                for f in range(c + 1):
                    at.by_u_u[e, f] += factor[d, e] * factor[c, f] * curvature
    value = total_of(stretch(group.terms, (0, 0), 0, group.stop - group.start))
    for e in range(q):
        value += law[e, PRIOR, 0]
        search.trial_gradient[e] = at.by_u[e] * law[e, U + 1, 0] + law[e, PRIOR + 1, 0]
        for f in range(q):
            search.trial_hessian[e, f] = at.by_u_u[e, f] * law[e, U + 1, 0] * law[f, U + 1, 0]
        search.trial_hessian[e, e] += at.by_u[e] * law[e, U + 2, 0] + law[e, PRIOR + 2, 0]
    return value


@inner
def set_rough_mode(at: Mode) -> None:
    """With the location's intercept at a weighted mean: from zero, narrow posteriors overflow."""
    group, rows, n = at.group, at.group.rows, at.group.stop - at.group.start
    set_group_terms(group, 1)
    score = total_of(stretch(group.terms, (len(group.terms) - 2, 0), 0, n))
    precision = total_of(stretch(group.terms, (len(group.terms) - 1, 0), 0, n))
    clear(at.mode)
    for d in range(len(at.mode)):
        intercept, variance = rows.predictor[d] == 0, 0.0
        for i in range(group.start, group.stop):
            intercept &= rows.z[d, i] == 1
        for e in range(d + 1):
            variance += rows.factor[d, e] ** 2
        shrunk = score / (1 + precision * variance)
        for e in range(d + 1 if intercept and math.isfinite(shrunk) else 0):
            at.mode[e] += shrunk * rows.factor[d, e]


@inner
def _move_to_best_start(at: Mode) -> None:
    """A start far up an exponential wall may overflow: try zero, and three SDs out along each axis."""
    search, best = at.search, at.search.value
    copy(at.mode, search.point)
    for other in range(2 * len(at.mode) + 1):
        clear(search.trial)
        if other:
            search.trial[(other - 1) // 2] = 3 if other % 2 else -3
        value = _log_joint(at)
        if value > best:
            best = value
            copy(at.mode, search.trial)


@inner
def find_mode(at: Mode, part: int) -> None:
    """From `mode`. One that was missed by far is NaN, since it gives no usable integral."""
    search, laws = at.search, at.group.laws
    for d in range(len(at.mode)):
        laws.inputs[d, PART, 0] = laws.parts[part, d]
    for attempt in range(2):
        if attempt:
            _move_to_best_start(at)
        copy(search.trial, at.mode)
        begin(search, at.tolerance, 30 + 10 * attempt)
        going = True
        while going:
            going = advance_by_hessian(search, _log_joint(at))
        if search.settled:
            break
    else:
        copy(search.trial, search.point)
        _log_joint(at)
        invert(search.inverse, -1.0, search.hessian, search.scratch)
    copy(at.root, search.inverse)
    near = cholesky(at.root) and search.gain < 0.5 and search.value > -math.inf
    for d in range(len(at.mode)):
        at.mode[d] = search.point[d] + search.step[d] * search.settled if near else math.nan


@inner
def _carry(target: Array, cube: Array, lower: Array) -> None:
    """Third derivatives, through the linear map of a lower triangular matrix."""
    q = len(lower)
    clear(target)
    for d in range(q):
        for c in range(q):
            for e in range(q):
                for f in range(d + 1):
                    for g in range(c + 1):
                        for h in range(e + 1):
                            target[f, g, h] += (
                                cube[d, c, e] * lower[d, f] * lower[c, g] * lower[e, h]
                            )


@inner
def set_skews(at: Mode) -> None:
    """After `find_mode`: from b to u, to v, and then to w."""
    group, q, cube = at.group, len(at.mode), at.spare
    law, predictor = group.laws.terms, group.rows.predictor
    for d in range(q):
        for c in range(q):
            for e in range(q):
                place = third(predictor[d], predictor[c], predictor[e])
                at.skews[d, c, e] = _summed(group, place, d, c, e)
    _carry(cube, at.skews, group.rows.factor)
    for d in range(q):
        for c in range(q):
            for e in range(q):
                cube[d, c, e] *= law[d, U + 1, 0] * law[c, U + 1, 0] * law[e, U + 1, 0]
    for d in range(q):
        cube[d, d, d] += at.by_u[d] * law[d, U + 3, 0] + law[d, PRIOR + 3, 0]
        for c in range(q):
            bend = at.by_u_u[d, c] * law[d, U + 2, 0] * law[c, U + 1, 0]
            cube[d, d, c] += bend
            cube[d, c, d] += bend
            cube[c, d, d] += bend
    _carry(at.skews, cube, at.root)
    for d in range(q):
        for c in range(q):
            for e in range(q):
                skew = at.skews[d, c, e]
                at.skews[d, c, e] = (
                    min(max(skew, -MOST_SKEW), MOST_SKEW) if math.isfinite(skew) else 0
                )

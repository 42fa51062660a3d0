"""The derivatives of a group's marginal log-likelihood, from its quadrature nodes (Louis 1982).

The gradient is the posterior mean of the joint score, and the Hessian is the joint Hessian's
mean plus the score's variance. Where data pin a group's effect down, those two nearly cancel and
quadrature error swamps the rest. So the nodes drift with θ. That change of variable leaves the
integral as it is, but takes the cancelling part out beforehand: a node keeps its b = Lu where the
data decide b, and its u where the prior does.

A drift is affine in u, and is held as coefficients of ū = (1, u). The index a·q + d stands for
element a of ū with effect d.
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.quadrature.laws import RATIO, U
from survmix_cli.likelihoods.quadrature.nodes import Nodes
from survmix_cli.model.model import Model
from survmix_cli.model.rows import first, room_for_terms, second
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, view
from survmix_cli.numerics.compiler.struct import Cube, Indices, Matrix, Struct, Vector
from survmix_cli.numerics.dense import (
    PLAIN,
    TRANSPOSED,
    add_dots,
    add_product,
    add_scaled,
    dot,
    gemm,
    invert,
    multiply,
    scratch_for,
    total_of,
)

NO_MASS = 1e-30
STACKED = 128  # outer products that are added to the Hessian together


class Louis(Struct):
    nodes: Nodes
    pair: Indices  # for ūₐ and ū꜀, their row in `weights`; those with a = 0 come first
    weights: Matrix  # each node's mass times ūₐū꜀
    moments: Matrix  # E[ūū′]
    averaged: Matrix  # each row's second derivative, summed by `weights`
    along: Matrix
    row_curvature: Cube  # E[second derivatives], for all the model's rows
    beta_b: Matrix  # (a·q + d, θ): E[ūₐ ∂²ℓ/∂b∂β]
    b_b: Matrix  # E[ūₐū꜀ ∂²ℓ/∂b∂b]
    score_b: Matrix  # (effects, nodes)
    score_u: Matrix
    small: Cube  # three matrices of effects by effects
    response: Matrix  # (u, b): the move in u that answers a unit shift of b
    slopes: Matrix  # E[score in b · ū]
    drift: Matrix  # (a·q + e, θ): ∂u/∂θ
    by_drift: Matrix  # (nodes, a·q + e): the score's slope in it
    left: Matrix  # the Hessian gains the symmetric part of left′·right
    right: Matrix
    top: int  # rows of those in use
    mean: Vector
    scratch: Vector

    def __init__(self, model: Model, nodes: Nodes) -> None:
        q, count, width = len(model.effects), len(nodes.masses), nodes.group.shifts.shape[2]
        self.nodes, upper, m = nodes, np.triu_indices(q + 1), (q + 1) * q
        self.pair = np.zeros((q + 1, q + 1))
        self.pair[upper] = self.pair.T[upper] = np.arange(len(upper[0]))
        self.weights, self.moments = np.zeros((len(upper[0]), count)), np.zeros((q + 1, q + 1))
        self.averaged, self.along = np.zeros((2, len(upper[0]), width))
        self.row_curvature = room_for_terms(model, 1, model.rows)
        (self.beta_b, self.drift), self.b_b = np.zeros((2, m, model.size)), np.zeros((m, m))
        (self.score_b, self.score_u), self.by_drift = np.zeros((2, q, count)), np.zeros((count, m))
        self.small, self.response, self.slopes = (
            np.zeros((3, q, q)),
            np.zeros((q, q)),
            np.zeros((q, q + 1)),
        )
        self.left, self.right = np.zeros((2, STACKED + count + 2 * m, model.size))
        self.mean, self.scratch = np.zeros(model.size), scratch_for(q)


@inner
def add_group(gradient: Array, hessian: Array, louis: Louis) -> None:
    """For the group in hand. The Hessian is whole only after `flush`, and with `row_curvature`."""
    count, m = len(louis.nodes.masses), len(louis.drift)
    if louis.top > STACKED:
        flush(hessian, louis)
    clear(louis.left[louis.top : louis.top + count + 2 * m])
    clear(louis.right[louis.top : louis.top + count + 2 * m])
    _clear_massless(louis.nodes)
    _set_moments(louis)
    _set_curvature(louis)
    score = louis.right[louis.top : louis.top + count]
    _set_scores(score, louis)
    if louis.nodes.adaptive:
        _set_drift(louis)
        _add_drift(score, louis)
    _stack_variance(louis)
    add_scaled(gradient, 1.0, louis.mean)
    _stack_mean_hessian(louis)
    _stack_drift_terms(hessian, louis)


@inner
def flush(hessian: Array, louis: Louis) -> None:
    gemm(hessian, louis.left[: louis.top], louis.right[: louis.top], TRANSPOSED, PLAIN)
    louis.top = 0


@inner
def _clear_massless(nodes: Nodes) -> None:
    """A node of next to no weight may have overflowed."""
    group, laws = nodes.group, nodes.group.laws
    for node in range(len(nodes.masses)):
        if nodes.masses[node] > NO_MASS:
            continue
        for k in range(len(group.shifts)):
            for j in range(-1, k + 1):
                clear(stretch(group.terms, (second(k, j), node), 0, group.stop - group.start))
        for d in range(len(laws.terms)):
            for place in range(laws.terms.shape[1]):
                laws.terms[d, place, node] = 0


@view
def _u(louis: Louis, e: int) -> Array:
    return stretch(louis.nodes.group.laws.terms, (e, U), 0, len(louis.nodes.masses))


@view
def _ratio(louis: Louis, d: int, i: int, j: int) -> Array:
    """A derivative of effect d's log ratio at the nodes: 0 is u, then come its shapes, and −1 is none."""
    place = RATIO + second(i, j)
    return stretch(louis.nodes.group.laws.terms, (d, place), 0, len(louis.nodes.masses))


@inner
def _set_moments(louis: Louis) -> None:
    weights, pair = louis.weights, louis.pair
    copy(weights[0], louis.nodes.masses)
    for a in range(len(pair)):
        for c in range(a, len(pair)):
            if c:
                multiply(weights[pair[a, c]], weights[a], _u(louis, c - 1))
            louis.moments[a, c] = louis.moments[c, a] = total_of(weights[pair[a, c]])


@inner
def _set_curvature(louis: Louis) -> None:
    group, rows = louis.nodes.group, louis.nodes.group.rows
    q, start, stop = len(rows.z), group.start, group.stop
    clear(louis.beta_b)
    for k in range(len(rows.eta)):
        for j in range(k + 1):
            on_k = on_j = False
            for d in range(q):
                on_k, on_j = on_k or rows.predictor[d] == k, on_j or rows.predictor[d] == j
            wanted = len(louis.weights) if on_k and on_j else q + 1 if on_k or on_j else 1
            clear(louis.averaged[:wanted])
            terms = group.terms[second(k, j), :, : stop - start]
            add_product(louis.averaged[:wanted, : stop - start], louis.weights[:wanted], terms)
            mean = stretch(louis.averaged, 0, 0, stop - start)
            copy(stretch(louis.row_curvature, (second(k, j), 0), start, stop), mean)
            for d in range(q):
                if rows.predictor[d] in (k, j):
                    _set_curvature_with(louis, d, k + j - rows.predictor[d], wanted)


@inner
def _set_curvature_with(louis: Louis, d: int, other: int, wanted: int) -> None:
    """Between effect d, and the coefficients and effects of another predictor."""
    rows, start, stop = louis.nodes.group.rows, louis.nodes.group.start, louis.nodes.group.stop
    q, n = len(rows.z), stop - start
    for t in range(wanted):
        multiply(stretch(louis.along, t, 0, n), louis.averaged[t], stretch(rows.z, d, start, stop))
    span = slice(rows.edges[other], rows.edges[other + 1])
    add_dots(louis.beta_b[d::q, span], louis.along[: q + 1, :n], rows.x[span, start:stop])
    for c in range(q):
        for a in range(q + 1 if rows.predictor[c] == other else 0):
            for e in range(a + 1):
                total = dot(stretch(rows.z, c, start, stop), louis.along[louis.pair[a, e]])
                louis.b_b[a * q + c, e * q + d] = louis.b_b[e * q + c, a * q + d] = total


@inner
def _set_scores(score: Array, louis: Louis) -> None:
    """At each node, with u held. Entry (d, e) of L acts as the coefficient of uₑ in effect d."""
    group, rows, edges = louis.nodes.group, louis.nodes.group.rows, louis.nodes.group.laws.edges
    start, stop = group.start, group.stop
    for k in range(len(rows.eta)):
        span = slice(rows.edges[k], rows.edges[k + 1])
        add_dots(score[:, span], group.terms[first(k), :, : stop - start], rows.x[span, start:stop])
    for d in range(len(rows.z)):
        z, place = stretch(rows.z, d, start, stop), first(rows.predictor[d])
        for node in range(len(score)):
            louis.score_b[d, node] = dot(z, stretch(group.terms, (place, node), 0, len(z)))
        for j in range(edges[d], edges[d + 1]):
            slopes = _ratio(louis, d, 1 + j - edges[d], -1)
            for node in range(len(score)):
                score[node, j] = slopes[node]
    for t in range(len(rows.entries)):
        score_b, u = louis.score_b[rows.entries[t, 0]], _u(louis, rows.entries[t, 1])
        for node in range(len(score)):
            score[node, len(rows.x) + t] = score_b[node] * u[node]


@inner
def _set_response(louis: Louis) -> None:
    """Also `score_u`, and in the last of `small` the inverse of u's information."""
    factor, masses, q = louis.nodes.group.rows.factor, louis.nodes.masses, len(louis.response)
    cross, information, inverse = louis.small[0], louis.small[1], louis.small[2]
    clear(louis.small)
    for e in range(q):
        score_u, u, ratio = louis.score_u[e], _u(louis, e), _ratio(louis, e, 0, -1)
        for node in range(len(masses)):
            score_u[node] = ratio[node] - u[node]
        information[e, e] = 1 - dot(masses, _ratio(louis, e, 0, 0))
        for c in range(q):
            add_scaled(score_u, factor[c, e], louis.score_b[c])
            for d in range(q):
                cross[e, d] += factor[c, e] * louis.b_b[c, d]
        for d in range(q):
            for f in range(q):
                information[e, f] -= cross[e, d] * factor[d, f]
    invert(inverse, 1.0, information, louis.scratch)
    clear(louis.response)
    for e in range(q):
        for f in range(q):
            for d in range(q):
                louis.response[e, d] += inverse[e, f] * cross[f, d]


@inner
def _set_drift(louis: Louis) -> None:
    _set_response(louis)
    rows, response, inverse, q = (
        louis.nodes.group.rows,
        louis.response,
        louis.small[2],
        len(louis.response),
    )
    clear(louis.drift)
    for d in range(q):
        for a in range(q + 1):
            # Less the multiple of E[score in u · ū] that is only quadrature error.
            slope = dot(louis.weights[a], louis.score_b[d]) + (response[a - 1, d] if a else 0.0)
            for e in range(q):
                slope += response[e, d] * dot(louis.weights[a], louis.score_u[e])
            louis.slopes[d, a] = slope
        for e in range(q):
            for f in range(d + 1):
                add_scaled(louis.drift[e], inverse[e, f] * rows.factor[d, f], louis.beta_b[d])
    for t in range(len(rows.entries)):
        d, c, place = rows.entries[t, 0], rows.entries[t, 1], len(rows.x) + t
        for e in range(q):
            louis.drift[e, place] = inverse[e, c] * louis.slopes[d, 0]
            louis.drift[(1 + c) * q + e, place] = response[e, d]


@inner
def _add_drift(score: Array, louis: Louis) -> None:
    rows, q = louis.nodes.group.rows, len(louis.response)
    for node in range(len(score)):
        for a in range(q + 1):
            one_u = _u(louis, a - 1)[node] if a else 1.0
            for e in range(q):
                louis.by_drift[node, a * q + e] = one_u * louis.score_u[e, node]
        for t in range(len(rows.entries)):  # the drift's Jacobian
            score[node, len(rows.x) + t] += louis.response[rows.entries[t, 1], rows.entries[t, 0]]
    add_product(score, louis.by_drift, louis.drift)


@inner
def _stack_variance(louis: Louis) -> None:
    """Of the scores, which stand in `right` already. Their mean is left in `mean`."""
    masses, mean, top = louis.nodes.masses, louis.mean, louis.top
    clear(mean)
    for node in range(len(masses)):
        add_scaled(mean, masses[node], louis.right[top + node])
    for node in range(len(masses)):
        left, right = louis.left[top + node], louis.right[top + node]
        for j in range(len(mean)):
            right[j] -= mean[j]
            left[j] = masses[node] * right[j]
    louis.top += len(masses)


@inner
def _stack_mean_hessian(louis: Louis) -> None:
    """The chain rule from (β, b) to θ, where b moves with L and with the drift."""
    rows, q, m = louis.nodes.group.rows, len(louis.response), len(louis.drift)
    move, right = louis.left[louis.top : louis.top + m], louis.right[louis.top : louis.top + m]
    for a in range(q + 1):
        for d in range(q):
            add_scaled(right[a * q + d], 2.0, louis.beta_b[a * q + d])
            for e in range(d + 1):
                add_scaled(move[a * q + d], rows.factor[d, e], louis.drift[a * q + e])
    for t in range(len(rows.entries)):
        move[(1 + rows.entries[t, 1]) * q + rows.entries[t, 0], len(rows.x) + t] += 1
    add_product(right, louis.b_b, move)
    louis.top += m


@inner
def _stack_drift_terms(hessian: Array, louis: Louis) -> None:
    """What the drift adds through the prior, its Jacobian and the product Lu; and the shapes' curvature."""
    rows, edges, q = louis.nodes.group.rows, louis.nodes.group.laws.edges, len(louis.response)
    drift, weights = louis.drift, louis.weights
    copy(louis.left[louis.top :], drift)
    for e in range(q):
        shapes = edges[e + 1] - edges[e]
        for a in range(q + 1):
            right = louis.right[louis.top + a * q + e]
            for c in range(q + 1):
                beyond_normal = (
                    dot(weights[louis.pair[a, c]], _ratio(louis, e, 0, 0)) if shapes else 0.0
                )
                add_scaled(right, beyond_normal - louis.moments[a, c], drift[c * q + e])
            if a:
                add_scaled(right, -1.0, drift[(1 + e) * q + a - 1])
            for t in range(len(rows.entries)):
                if rows.entries[t, 1] == e:
                    right[len(rows.x) + t] += 2 * louis.slopes[rows.entries[t, 0], a]
            for j in range(shapes):
                right[edges[e] + j] += 2 * dot(weights[a], _ratio(louis, e, 0, 1 + j))
        for j in range(shapes):
            for i in range(shapes):
                hessian[edges[e] + i, edges[e] + j] += dot(
                    weights[0], _ratio(louis, e, 1 + i, 1 + j)
                )
    louis.top += len(drift)

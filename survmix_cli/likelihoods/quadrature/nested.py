"""Adaptive Gauss–Hermite quadrature over nested groups that each have one effect.

A group's integral is taken at each node of the groups around it, on nodes placed by the normal
approximation to its effect given theirs. That is a column of the sparse factorisation, whose entries
are the groups around it, nearest first. A group's nodes are numbered with its own running fastest.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, begin_refit, end_refit
from survmix_cli.likelihoods.joint import Joint, find_modes, forget_modes
from survmix_cli.likelihoods.laplace import AtModes, finish
from survmix_cli.likelihoods.quadrature.rules import hermite_rule
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, first, room_for_terms, set_terms
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.lanes import LANES
from survmix_cli.numerics.compiler.struct import Address, Cube, Index, Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_dots, add_scaled, dot, total_of
from survmix_cli.numerics.newton import Evaluation
from survmix_cli.numerics.secant import LastPoint, advance_by_secant, is_far, restore


class Grid(Struct):
    joint: Joint
    z: Vector
    log_weights: Vector
    finest: int  # the number of the finest groups, which come first in u
    parent: Index  # the group around each; around the outermost is one last, with a single node
    starts: Index  # of each group's nodes
    u: Vector  # at each node
    logs: Vector  # its term of the integral, and then its share given the nodes around it
    score: Matrix  # of the finest group in hand, and then of each node of the others
    formula: Address
    shifts: Cube
    terms: Cube

    def __init__(self, model: Model, joint: Joint, points: int) -> None:
        z, self.log_weights = hermite_rule(points)
        a, finest = joint.design.a, max(model.groupings, key=lambda grouping: grouping.levels)
        self.joint, self.z, self.finest, depths = joint, z, finest.levels, np.diff(a.starts)
        self.parent = np.where(depths > 1, np.append(a.below, 0)[a.starts[:-1] + 1], a.size)
        self.starts = np.cumsum([0, *points**depths, 1])
        self.u, self.logs = np.zeros((2, self.starts[-1]))
        nodes, width = points ** len(model.effects), int(np.bincount(finest.codes).max())
        self.score = np.zeros((nodes + self.starts[-1] - self.starts[self.finest], model.size))
        self.formula = compiled_terms(model, up_to(1, range(len(model.designs))))
        self.shifts = np.zeros((len(model.designs), nodes, width + LANES))
        self.terms = room_for_terms(model, nodes, width)


class NestedQuadrature(AtModes[Grid]):
    # The gradient is the integral's, which the value only approximates.
    noise = 0.05
    least_tolerance = 1e-8

    def __init__(self, model: Model, points: int) -> None:
        self.points = points
        super().__init__(model)

    def _sorted_by(self, model: Model) -> Array:
        return max(model.groupings, key=lambda grouping: grouping.levels).codes

    def _engine(self, rows: Rows) -> Grid:
        return Grid(
            self.model, Joint(self.model, rows, self.layout.pattern, self.kept), self.points
        )

    @property
    def joint(self) -> Joint:
        return self.engine.joint

    def with_points(self, points: int) -> NestedQuadrature:
        clone = self.clone()
        clone.points = points
        return clone

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        return self._evaluated_by(_evaluate, theta, scoring)

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch, self.last, self.last.copy())

    def group_effects(self, theta: Array) -> GroupEffects:
        means, variances = np.zeros((2, len(self.joint.u)))
        _set_moments(means, variances, self.engine, theta)
        sds = self.model.effects_of(np.abs(theta), self.layout.by_effect(np.sqrt(variances)))
        return GroupEffects(self.model.effects_of(theta, self.layout.by_effect(means)), sds)


@inner
def _place_nodes(grid: Grid) -> None:
    a, modes, starts, points = grid.joint.design.a, grid.joint.u, grid.starts, len(grid.z)
    grid.logs[len(grid.logs) - 1] = 0
    for j in range(a.size - 1, -1, -1):
        sd, outer = 1 / math.sqrt(a.values[a.starts[j]]), (starts[j + 1] - starts[j]) // points
        log_sd = math.log(sd)
        for t in range(outer):
            centre, node = modes[j], t
            for e in range(a.starts[j] + 1, a.starts[j + 1]):
                centre -= a.values[e] * (grid.u[starts[a.below[e]] + node] - modes[a.below[e]])
                node //= points
            for k in range(points):
                u = grid.u[starts[j] + t * points + k] = centre + sd * grid.z[k]
                grid.logs[starts[j] + t * points + k] = grid.log_weights[k] + log_sd - u * u / 2


@inner
def _add_rows(grid: Grid, j: int, start: int, stop: int) -> None:
    """The log-likelihood and score of one of the finest groups, at each of its nodes."""
    rows, n, nodes = grid.joint.rows, stop - start, grid.shifts.shape[1]
    clear(grid.shifts)
    for d in range(len(rows.z)):
        group, z = rows.codes[d, start], stretch(rows.z, d, start, stop)
        each = nodes // (grid.starts[group + 1] - grid.starts[group])
        for node in range(nodes):
            b = rows.factor[d, d] * grid.u[grid.starts[group] + node // each]
            add_scaled(stretch(grid.shifts, (rows.predictor[d], node), 0, n), b, z)
    set_terms(grid.terms, grid.formula, rows, start, stop, grid.shifts, nodes)
    for node in range(nodes):
        grid.logs[grid.starts[j] + node] += total_of(stretch(grid.terms, (0, node), 0, n))
    for k in range(len(rows.eta)):
        span = slice(rows.edges[k], rows.edges[k + 1])
        add_dots(grid.score[:nodes, span], grid.terms[first(k), :, :n], rows.x[span, start:stop])
    for d in range(len(rows.z)):
        group, z = rows.codes[d, start], stretch(rows.z, d, start, stop)
        each = nodes // (grid.starts[group + 1] - grid.starts[group])
        for node in range(nodes):
            slope = dot(z, stretch(grid.terms, (first(rows.predictor[d]), node), 0, n))
            grid.score[node, len(rows.x) + d] = slope * grid.u[grid.starts[group] + node // each]


@inner
def _first_score(grid: Grid, j: int) -> int:
    return (
        0 if j < grid.finest else grid.shifts.shape[1] + grid.starts[j] - grid.starts[grid.finest]
    )


@inner
def _integrate_out(grid: Grid, j: int) -> None:
    """Hand this group's integral, and its posterior mean score, to each node of the group around it."""
    points, parent = len(grid.z), grid.parent[j]
    for t in range((grid.starts[j + 1] - grid.starts[j]) // points):
        logs = grid.logs[grid.starts[j] + t * points : grid.starts[j] + (t + 1) * points]
        largest, total = -1e300, 0.0
        for k in range(points):
            largest = logs[k] if logs[k] > largest else largest
        for k in range(points):
            logs[k] = math.exp(logs[k] - largest) if logs[k] > -math.inf else 0.0
            total += logs[k]
        grid.logs[grid.starts[parent] + t] += largest + math.log(total)
        score = grid.score[_first_score(grid, parent) + t]
        for k in range(points):
            if logs[k] > 0:  # a node of no weight may have overflowed
                logs[k] /= total
                add_scaled(score, logs[k], grid.score[_first_score(grid, j) + t * points + k])


@inner
def _integrate(grid: Grid, theta: Array) -> float:
    """The log-likelihood. Its gradient is the last row of `score`."""
    if find_modes(grid.joint, theta) == -math.inf:
        return -math.inf
    rows, start = grid.joint.rows, 0
    _place_nodes(grid)
    clear(grid.score)
    for j in range(len(grid.parent)):
        stop = start
        while j < grid.finest and stop < rows.count and _finest_group(rows, stop) == j:
            stop += 1
        if j < grid.finest:
            clear(grid.score[: grid.shifts.shape[1]])
        if stop > start:
            _add_rows(grid, j, start, stop)
        _integrate_out(grid, j)
        start = stop
    return grid.logs[len(grid.logs) - 1]


@inner
def _finest_group(rows: Rows, i: int) -> int:
    group = rows.codes[0, i]
    for d in range(1, len(rows.z)):
        group = min(group, rows.codes[d, i])
    return group


@kernel
def _evaluate(grid: Grid, theta: Array, gradient: Array, hessian: Array, scoring: bool) -> float:
    value = _integrate(grid, theta)
    if not math.isfinite(value):
        return -math.inf
    copy(gradient, grid.score[len(grid.score) - 1])
    return finish(grid.joint, theta, value, gradient, hessian, scoring)


@kernel
def _set_moments(means: Array, variances: Array, grid: Grid, theta: Array) -> bool:
    """Of each u, given the data. False if there is no integral."""
    value, starts, shares = _integrate(grid, theta), grid.starts, grid.logs
    shares[len(shares) - 1] = 1 + 0 * value
    for j in range(len(means) - 1, -1, -1):
        mean = variance = 0.0
        for node in range(starts[j], starts[j + 1]):
            shares[node] *= shares[starts[grid.parent[j]] + (node - starts[j]) // len(grid.z)]
            mean += shares[node] * grid.u[node]
        for node in range(starts[j], starts[j + 1]):
            variance += shares[node] * (grid.u[node] - mean) ** 2
        means[j], variances[j] = mean, variance
    return math.isfinite(value)


@kernel
def _refit_each(grid: Grid, batch: Batch, fitted: LastPoint, last: LastPoint) -> None:
    search = batch.search
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        forget_modes(grid.joint)
        restore(last, fitted)
        going = True
        while going:
            theta, fresh = search.trial, is_far(last, search.trial)
            value = _evaluate(grid, theta, search.trial_gradient, search.trial_hessian, fresh)
            going = advance_by_secant(search, last, value, fresh)
        if end_refit(batch, number):
            spare = grid.joint.search.trial_step
            batch.settled[number] = _set_moments(batch.u[number], spare, grid, batch.theta[number])

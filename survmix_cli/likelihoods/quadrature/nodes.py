"""Where quadrature puts each group's nodes: around the mode of its u, and bent to its posterior.

A Gauss–Hermite rule is exact for a normal posterior. Real ones are skewed, and with an effect on
the spread they are funnels. The third derivatives at the mode give a change of variable that takes
both out, to first order, so that a few points do the work of dozens.
"""

import math

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.quadrature.laws import PART, PRIOR, V, law_parts, set_shapes
from survmix_cli.likelihoods.quadrature.modes import (
    Group,
    Mode,
    find_mode,
    set_group_terms,
    set_rough_mode,
    set_skews,
)
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, set_factor, set_predictors
from survmix_cli.numerics.compiler.calls import copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Cube, Matrix, Struct, Vector
from survmix_cli.numerics.dense import total_of

REACH = 6.0  # in SDs; further out, an axis bends the later ones no more


class Nodes(Struct):
    z: Matrix
    log_weights: Vector
    adaptive: bool
    bent: bool
    at: Mode
    cold: bool  # `modes` are no start
    modes: Cube  # (groups, parts, effects)
    group: Group  # with the nodes of each part in turn
    w: Vector
    masses: Vector  # each node's share of the group's posterior
    logs: Vector

    def __init__(self, model: Model, rows: Rows, rule: tuple[Array, Array], order: int) -> None:
        """The rows' terms at the nodes are worked out to this `order`."""
        (self.z, self.log_weights), (parts, q) = rule, law_parts(model).shape
        formula = compiled_terms(model, up_to(order, range(len(model.designs))))
        self.at, self.group = (
            Mode(model, rows, 1e-9),
            Group(model, rows, formula, parts * len(self.z)),
        )
        self.adaptive = self.bent = self.cold = True
        self.modes, self.w = np.zeros((model.groupings[0].levels, parts, q)), np.zeros(q)
        self.masses, self.logs = np.zeros((2, parts * len(self.z)))


@kernel
def set_parameters(nodes: Nodes, theta: Array, start: int, stop: int) -> None:
    rows = nodes.group.rows
    set_predictors(rows, theta, start, stop)
    set_factor(rows, theta)
    set_shapes(nodes.group.laws, theta)
    set_shapes(nodes.at.group.laws, theta)


@inner
def _place(nodes: Nodes, part: int) -> None:
    """Move the rule to this part's posterior. Coordinate e depends on z up to e."""
    at, w, third, laws, q = nodes.at, nodes.w, nodes.at.skews, nodes.group.laws, len(nodes.w)
    for k in range(len(nodes.z)):
        node, jacobian = part * len(nodes.z) + k, 1.0
        for e in range(q):
            z, centre, log_width = nodes.z[k, e], 0.0, 0.0
            for h in range(e + 1, q):
                centre += third[e, h, h] / 2
            for f in range(e):
                near = min(max(w[f], -REACH), REACH)
                log_width += third[f, e, e] * near / 2
                for g in range(e):
                    centre += third[f, g, e] * near * min(max(w[g], -REACH), REACH) / 2
            width = math.exp(log_width) if e else 1.0
            skew = (
                third[e, e, e] * z / 6
            )  # the series of a log-gamma's quantile, which always rises
            w[e], v = centre + width * z * (1 + skew + skew * skew), at.mode[e]
            for f in range(e + 1):
                v += at.root[e, f] * w[f]
            laws.inputs[e, V, node], laws.inputs[e, PART, node] = v, laws.parts[part, e]
            jacobian *= at.root[e, e] * width * (1 + skew * (2 + 3 * skew))
        nodes.masses[node], nodes.logs[node] = jacobian, nodes.log_weights[k]


@inner
def _weigh(nodes: Nodes) -> float:
    """Turn the nodes' Jacobians into their masses. Returns the group's log-likelihood."""
    group, logs, masses, largest = nodes.group, nodes.logs, nodes.masses, -math.inf
    for node in range(len(logs)):
        log = logs[node] + total_of(stretch(group.terms, (0, node), 0, group.stop - group.start))
        for d in range(len(nodes.w)):
            log += group.laws.terms[d, PRIOR, node]
        logs[node] = -math.inf if math.isnan(log) else log
        largest = max(largest, logs[node])
    for node in range(len(logs)):
        masses[node] *= math.exp(logs[node] - largest)
    total = total_of(masses)
    for node in range(len(logs)):
        masses[node] *= 1 / total
    return largest + math.log(total)


@inner
def integrate_group(nodes: Nodes, start: int) -> float:
    """The log-likelihood of the group whose rows begin here. It is then the group in hand."""
    at, codes, stop = nodes.at, nodes.group.rows.codes[0], start
    while stop < nodes.group.rows.count and codes[stop] == codes[start]:
        stop += 1
    nodes.group.start, nodes.group.stop, at.group.start, at.group.stop = start, stop, start, stop
    for part in range(nodes.modes.shape[1]):
        if nodes.adaptive:
            copy(at.mode, nodes.modes[codes[start], part])
            if not nodes.cold:
                find_mode(at, part)
            if nodes.cold or math.isnan(at.mode[0]):  # a mode at a distant θ may be a bad start
                set_rough_mode(at)
                find_mode(at, part)
            copy(nodes.modes[codes[start], part], at.mode)
        if nodes.adaptive and nodes.bent:
            set_skews(at)
        _place(nodes, part)
    set_group_terms(nodes.group, len(nodes.masses))
    return _weigh(nodes)

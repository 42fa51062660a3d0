"""Adaptive Gauss–Hermite quadrature over nested groups that each have one effect.

A group's integral is taken at each node of the groups around it, on nodes placed by the normal
approximation to its effect given theirs. Arrays have an axis of nodes for each depth, outermost
first, and then (members, groups).
"""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.laplace import Joint, Laplace
from survmix_cli.likelihoods.quadrature.louis import normalised
from survmix_cli.likelihoods.quadrature.nodes import hermite_rule
from survmix_cli.model.model import Model, flat_response, of_members
from survmix_cli.model.random_design import GroupEffects, joined
from survmix_cli.numerics.block_matrix import Factored, SparsePattern
from survmix_cli.numerics.nesting import Nested


class NestedQuadrature(Laplace):
    # The gradient is the integral's, which the value only approximates.
    noise = 0.05
    tolerance = 1e-8

    def __init__(self, model: Model, points: int) -> None:
        self.points = points
        super().__init__(model)

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.points,)

    def with_points(self, points: int) -> NestedQuadrature:
        clone = self.branch(1)
        assert isinstance(clone, NestedQuadrature)
        clone.points = points
        return clone

    @property
    def _cost(self) -> int:
        return max(self.model.rows * self.points ** len(self.model.effects) // 4, 1)

    def _integrate(self, joint: Joint) -> tuple[Array, Array]:
        grid = _Grid(joint, self.points)
        return np.where(joint.factored.definite, grid.value, -np.inf), grid.gradient()

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        parts = self._each(lambda joint: _Grid(joint, self.points).group_effects(), theta, members)
        return joined(parts)


def _stages(
    layout: SparsePattern | None, factored: Factored, effects: Array
) -> list[tuple[Nested, Factored, Array]]:
    """From the outermost in: each stage of the elimination, and which effects it still holds."""
    assert isinstance(layout, Nested)
    outer = _stages(layout.outer, factored.parts[2], effects[layout.rest]) if layout.outer else []
    return [*outer, (layout, factored, effects)]


class _Grid:
    def __init__(self, joint: Joint, points: int) -> None:
        self.joint, self.model, depth = joint, joint.model, len(joint.model.effects)
        self.stages = _stages(joint.layout, joint.factored, np.arange(depth))
        self.effects = [int(effects[stage.inner[0]]) for stage, _, effects in self.stages]
        self.u: dict[int, Array] = {}  # by effect, on its own groups
        log_weights = [self._place_nodes(level, points) for level in range(depth)]
        self.terms = self._terms()
        inner, self.shares = joint.design.cells(self.terms.value), list[Array]()
        for level in reversed(range(depth)):
            logs = np.nan_to_num(inner, nan=-np.inf) + log_weights[level]
            inner, shares = normalised(logs, level)
            self.shares.insert(0, shares)
            inner = self.stages[level - 1][0].into_levels(inner) if level else inner
        self.value = inner.sum(axis=-1).ravel()
        # From each node's share given those around it, to its share of all.
        for level in range(1, depth):
            outer = self.stages[level - 1][0].into_levels.spread(self.shares[level - 1])
            self.shares[level] = self.shares[level] * outer

    def _on_groups(self, level: int, outer: int, values: Array) -> Array:
        """Values by the groups of an outer level, on those of this one."""
        for between in range(outer, level):
            values = self.stages[between][0].into_levels.spread(values)
        return values

    def _place_nodes(self, level: int, points: int) -> Array:
        stage, factored, effects = self.stages[level]
        d = self.effects[level]
        joint = self.joint
        shape = (1,) * level + (-1,) + (1,) * (len(self.stages) - level + 1)
        z, log_weights = (part.reshape(shape) for part in hermite_rule(points))
        inverse, coupling, _ = factored.parts
        sd, centre = np.sqrt(inverse[:, 0, 0]), joint.u[:, joint.layout.of_level[d]]
        for place, e in enumerate(effects[stage.rest].tolist()):
            away = self.u[e] - joint.u[:, joint.layout.of_level[e]]
            away = self._on_groups(level, self.effects.index(e), away)
            centre = centre - coupling[:, 0, place] * away
        self.u[d] = centre + sd * z
        return log_weights + np.log(sd) - self.u[d] ** 2 / 2

    def _on_rows(self, level: int, values: Array) -> Array:
        return self.joint.design.cells.spread(self._on_groups(len(self.stages) - 1, level, values))

    def _terms(self) -> Jet:
        joint, model, eta = self.joint, self.model, list(self.joint.fixed)
        for level, d in enumerate(self.effects):
            effect = model.effects[d]
            b = self._on_rows(level, joint.factor[:, d, d, None] * self.u[d])
            eta[effect.predictor] = eta[effect.predictor] + b * effect.covariate
        jets = [Jet.variable(e.reshape(*e.shape[:-2], -1), k) for k, e in enumerate(eta)]
        terms = model.family.log_likelihood(flat_response(model.response, joint.members), jets)
        weights = of_members(model.weights, joint.members)
        return Jet(terms.value, terms.first).map(
            lambda part: part.reshape(*part.shape[:-1], len(joint.members), -1) * weights
        )

    def gradient(self) -> Array:
        """The posterior mean of the joint score."""
        model, nodes = self.model, tuple(range(len(self.stages)))
        shares = self.joint.design.cells.spread(self.shares[-1])
        scores = {
            k: np.where(shares > 0, shares * slope, 0) for k, slope in self.terms.first.items()
        }
        by_beta = [scores[k].sum(axis=nodes) @ x.T for k, x in enumerate(model.designs)]
        by_factor = np.empty((len(self.value), len(self.effects)))
        for level, d in enumerate(self.effects):
            score = scores[model.effects[d].predictor].sum(axis=nodes[level + 1 :], keepdims=True)
            by_row = (score * self._on_rows(level, self.u[d])).sum(axis=nodes)
            by_factor[:, d] = by_row @ model.effects[d].covariate
        return np.concatenate([*by_beta, by_factor], axis=1)

    def group_effects(self) -> GroupEffects:
        found, nodes = GroupEffects([], []), tuple(range(len(self.stages)))
        for d in range(len(self.effects)):
            shares = self.shares[self.effects.index(d)]
            b = self.joint.factor[:, d, d, None] * self.u[d]
            found.means.append((shares * b).sum(axis=nodes))
            found.deviations.append(np.sqrt((shares * (b - found.means[d]) ** 2).sum(axis=nodes)))
        return found

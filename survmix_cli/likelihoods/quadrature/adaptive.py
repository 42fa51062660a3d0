"""Gauss–Hermite quadrature over the effects of one grouping, adapted to each group."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, Compiled, begin_refit, end_refit
from survmix_cli.likelihoods.convergence import FLAT
from survmix_cli.likelihoods.likelihood import WILD, WeightedNodes
from survmix_cli.likelihoods.quadrature.laws import ON_BOUND, U, law_parts
from survmix_cli.likelihoods.quadrature.louis import Louis, add_group, flush
from survmix_cli.likelihoods.quadrature.nodes import Nodes, integrate_group, set_parameters
from survmix_cli.likelihoods.quadrature.rules import lattice_rule, product_rule
from survmix_cli.model.group_effects import GroupEffects
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, add_curvature
from survmix_cli.numerics.compiler.calls import clear, copy, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Cube, Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_scaled, dot, mirror, symmetrise, total_of
from survmix_cli.numerics.newton import Evaluation, advance_by_hessian

MOST_LISTED = 200_000  # nodes of `posterior_nodes` at once


class Posteriors(Struct):
    """Each group's u, given the data, at one θ. A group without rows keeps its prior."""

    theta: Vector
    value: float  # −∞ if these are no start
    modes: Cube
    mean: Matrix
    covariance: Cube
    drift: Cube  # of the mean, for each unit of θ

    def __init__(self, value: float, *arrays: Array) -> None:
        self.value, (self.theta, self.modes, self.mean, self.covariance, self.drift) = value, arrays

    @staticmethod
    def blank(model: Model) -> Posteriors:
        (parts, q), groups = law_parts(model).shape, model.groupings[0].levels
        modes, drift = np.zeros((groups, parts, q)), np.zeros((groups, q, model.size))
        prior = np.zeros((groups, q)), np.zeros((groups, q, q)) + np.eye(q)
        return Posteriors(-np.inf, np.full(model.size, np.nan), modes, *prior, drift)

    def copy(self) -> Posteriors:
        """A start that any trial may replace."""
        arrays = self.theta, self.modes, self.mean, self.covariance, self.drift
        return Posteriors(min(self.value, -1e300), *map(np.copy, arrays))


class Integral(Struct):
    louis: Louis
    latest: Posteriors
    kept: Posteriors  # the last that were no wild trial's
    step: Vector

    def __init__(self, model: Model, nodes: Nodes, latest: Posteriors, kept: Posteriors) -> None:
        self.louis, self.step = Louis(model, nodes), np.zeros(model.size)
        self.latest, self.kept = latest, kept
        nodes.modes = self.latest.modes


class Quadrature(Compiled[Integral]):
    noise = 0.3  # the derivatives are those of the integral, which the value only approximates
    tolerance = 1e-8

    def __init__(
        self, model: Model, points: int, adaptive: bool = True, textbook: bool = False
    ) -> None:
        """The `textbook` rule is the one that other programs have: its nodes are not bent."""
        self.points, self.adaptive, self.textbook = points, adaptive, textbook
        super().__init__(model)

    @property
    def cost(self) -> int:
        return self.model.rows * max(self.points ** len(self.model.effects) // 5, 1)

    def _sorted_by(self, model: Model) -> Array:
        return model.groupings[0].codes

    def _codes(self) -> Array:
        return self.model.groupings[0].codes[None]

    def _nodes(self, rows: Rows, rule: tuple[Array, Array], order: int) -> Nodes:
        nodes = Nodes(self.model, rows, rule, order)
        nodes.adaptive, nodes.bent = self.adaptive, not self.textbook
        # A fine rule is used for hard posteriors, whose integrals feel any slack in the mode.
        nodes.at.tolerance = 1e-12 if self.textbook else 1e-3 if self.points <= 9 else 1e-9
        return nodes

    def _engine(self, rows: Rows) -> Integral:
        rule = product_rule(self.points, len(self.model.effects))
        return Integral(self.model, self._nodes(rows, rule, 2), *self.kept)

    @cached_property
    def kept(self) -> tuple[Posteriors, Posteriors]:
        """Room for the latest, and the last good ones."""
        return Posteriors.blank(self.model), Posteriors.blank(self.model)

    def _warm_start_from(self, other: Self) -> None:
        self.kept = Posteriors.blank(self.model), other.kept[1].copy()

    def with_points(self, points: int) -> Quadrature:
        clone = self.clone()
        clone.points = points
        return clone

    def __call__(self, theta: Array) -> Evaluation:
        value, gradient, hessian = self._sum_of_shares(_sum_groups, theta)
        return Evaluation(
            _conclude(self.engine, theta, value, gradient, hessian), gradient, hessian
        )

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch)

    def _by_effect(self, u: Array) -> list[Array]:
        q = len(self.model.effects)
        return [u[..., e::q] for e in range(q)]

    def _posteriors(self, theta: Array) -> Posteriors:
        if not np.abs(theta - self.kept[1].theta).max() <= 1e-3:
            self(theta)
        return self.kept[1]

    def group_effects(self, theta: Array) -> GroupEffects:
        kept, factor = self._posteriors(theta), self.model.factor(theta)
        means = (kept.mean + kept.drift @ (theta - kept.theta)) @ factor.T
        variances = ((factor @ kept.covariance) * factor).sum(axis=-1)
        return GroupEffects(list(means.T), list(variances.T**0.5))

    def posterior_nodes(self, theta: Array, detail: float) -> Iterator[WeightedNodes]:
        kept, q, start = self._posteriors(theta), len(self.model.effects), 0
        widest = np.clip(np.nan_to_num(kept.covariance).max() ** 0.5 / detail, 2, 10)
        rule = lattice_rule(int(26 * widest) if q == 1 else 610 * (q - 1), q)
        nodes = self._nodes(Rows(self.model, self.columns), rule, 0)
        nodes.modes[:], nodes.cold = kept.modes, False
        set_parameters(nodes, theta, 0, self.model.rows)
        while start < self.model.rows:
            listed = np.empty((max(MOST_LISTED // len(nodes.masses), 1), 1 + q, len(nodes.masses)))
            listed = listed[: _list_nodes(listed, nodes, start)]
            for d, b in enumerate((self.model.factor(theta) @ listed[:, 1:]).swapaxes(0, 1)):
                yield WeightedNodes(d, b, listed[:, 0])
            start = nodes.group.stop


@kernel
def _list_nodes(listed: Array, nodes: Nodes, start: int) -> int:
    """The masses and u of the groups from this row on. Returns how many there were, or room for."""
    count = 0
    while count < len(listed) and start < nodes.group.rows.count:
        integrate_group(nodes, start)
        copy(listed[count, 0], nodes.masses)
        for e in range(len(nodes.w)):
            copy(
                listed[count, 1 + e], stretch(nodes.group.laws.terms, (e, U), 0, len(nodes.masses))
            )
        count, start = count + 1, nodes.group.stop
    return count


@inner
def _set_start(engine: Integral, g: int) -> None:
    """The group's last mode, moved along its drift."""
    kept, modes = engine.kept, engine.latest.modes
    for e in range(modes.shape[2]):
        move = min(max(dot(kept.drift[g, e], engine.step), -3.0), 3.0)
        for part in range(modes.shape[1]):
            modes[g, part, e] = kept.modes[g, part, e] + move


@inner
def _record(latest: Posteriors, g: int, louis: Louis) -> None:
    q, moments = len(louis.response), louis.moments
    clear(latest.drift[g])
    for e in range(q):
        latest.mean[g, e] = moments[0, 1 + e]
        for a in range(q + 1):
            add_scaled(latest.drift[g, e], moments[0, a], louis.drift[a * q + e])
        for f in range(q):
            latest.covariance[g, e, f] = (
                moments[1 + e, 1 + f] - moments[0, 1 + e] * moments[0, 1 + f]
            )
        latest.covariance[g, e, e] = max(latest.covariance[g, e, e], 0.0)


@inner
def _hold_idle_shapes(gradient: Array, hessian: Array, nodes: Nodes) -> None:
    """Where a shape makes next to no difference, its derivatives are mostly the rule's error."""
    laws, middle = nodes.group.laws, len(nodes.z) // 2
    for d in range(len(nodes.w)):
        for j in range(laws.edges[d], laws.edges[d + 1]):
            level = (
                abs(gradient[j]) < 3e-3 or laws.terms[d, ON_BOUND + j - laws.edges[d], middle] > 0
            )
            if (level and abs(hessian[j, j]) < 0.04) or abs(nodes.group.rows.factor[d, d]) < 1e-3:
                for i in range(len(gradient)):
                    hessian[i, j] = hessian[j, i] = 0
                gradient[j], hessian[j, j] = 0, -FLAT


@kernel
def _sum_groups(
    engine: Integral, low: int, high: int, theta: Array, gradient: Array, hessian: Array
) -> float:
    """Over those with these rows."""
    louis, nodes, rows, value, start = (
        engine.louis,
        engine.louis.nodes,
        engine.louis.nodes.group.rows,
        0.0,
        low,
    )
    set_parameters(nodes, theta, low, high)
    nodes.cold = engine.kept.value == -math.inf
    copy(engine.step, theta)
    add_scaled(engine.step, -1.0, engine.kept.theta)
    clear(gradient)
    clear(hessian)
    while start < high and math.isfinite(value):
        _set_start(engine, rows.codes[0, start])
        value += integrate_group(nodes, start)
        add_group(gradient, hessian, louis)
        _record(engine.latest, rows.codes[0, start], louis)
        start = nodes.group.stop
    flush(hessian, louis)
    symmetrise(hessian)
    add_curvature(hessian, rows, low, start, louis.row_curvature[:, :, low:])
    mirror(hessian)
    return value


@kernel
def _conclude(
    engine: Integral, theta: Array, value: float, gradient: Array, hessian: Array
) -> float:
    nodes, latest, kept = engine.louis.nodes, engine.latest, engine.kept
    _hold_idle_shapes(gradient, hessian, nodes)
    if math.isfinite(value + total_of(gradient)) and value > kept.value - WILD:
        kept.value = value
        copy(kept.theta, theta)
        copy(kept.modes, latest.modes)
        copy(kept.mean, latest.mean)
        copy(kept.covariance, latest.covariance)
        copy(kept.drift, latest.drift)
    return value if math.isfinite(value) else -math.inf


@kernel
def _refit_each(engine: Integral, batch: Batch) -> None:
    search, kept, q = batch.search, engine.kept, engine.kept.mean.shape[1]
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        kept.value, going = -math.inf, True
        while going:
            theta, gradient, hessian = search.trial, search.trial_gradient, search.trial_hessian
            value = _sum_groups(engine, 0, batch.rows.count, theta, gradient, hessian)
            going = advance_by_hessian(search, _conclude(engine, theta, value, gradient, hessian))
        if end_refit(batch, number):
            copy(engine.step, batch.theta[number])
            add_scaled(engine.step, -1.0, kept.theta)
            for g in range(len(kept.mean)):
                for e in range(q):
                    batch.u[number, g * q + e] = kept.mean[g, e] + dot(
                        kept.drift[g, e], engine.step
                    )

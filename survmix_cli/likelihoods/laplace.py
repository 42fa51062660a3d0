"""The Laplace approximation (Madden and Ojiambo 2024, §7.2) for any structure, with its exact gradient.

log L = ℓ(û) − û′û/2 − log|I + U′WU|/2,    W = −∂²ℓ/∂η², observed at the mode û.
"""

from collections.abc import Callable, Collection
from copy import copy

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.differences import Secant, with_boundary_curvature
from survmix_cli.likelihoods.likelihood import ModeMemory
from survmix_cli.model.model import Model, flat_response, of_members
from survmix_cli.model.pooling import pooled
from survmix_cli.model.random_design import ByPair, ByPredictor, GroupEffects, RandomDesign, joined
from survmix_cli.numerics.block_matrix import Factored
from survmix_cli.numerics.newton import Evaluation, maximise
from survmix_cli.numerics.threads import in_threads

TILE = 30_000


class Laplace(Secant):
    def __init__(self, model: Model, members: int = 1) -> None:
        self.source, self.model = model, pooled(model)
        self.design = RandomDesign(self.model)
        self.memory = ModeMemory.blank(members, self.design.layout.size)
        self.recent: Factored | None = None
        super().__init__(members)

    @property
    def settings(self) -> tuple[object, ...]:
        return ()

    @property
    def warm_start(self) -> list[Array]:
        return [*super().warm_start, self.memory.modes, self.memory.value]

    def branch(self, members: int, model: Model | None = None) -> Laplace:
        clone = copy(self)
        if model is not None:
            clone.source, clone.model = model, pooled(model)
            clone.design, clone.recent = RandomDesign(clone.model), None
        clone.memory = ModeMemory.blank(members, clone.design.layout.size)
        if model is None:
            clone.memory.modes[:] = self.memory.modes[0]
        clone.inherit(self, members)
        return clone

    def _each[Result](
        self, task: Callable[[Joint], Result], theta: Array, members: Array
    ) -> list[Result]:
        """The task, on one part of the batch after another, with the modes found."""
        alone = self._cost > TILE // 2

        def on(some: slice) -> tuple[Result, Factored | None]:
            joint = self._joint(theta[some], members[some])
            joint.find_modes(self.memory.modes[members[some]], self.recent if alone else None)
            return task(joint), joint.factored if alone and some.start == 0 else None

        found = in_threads(on, list(slices(len(members), TILE // self._cost)), self._cost)
        self.recent = found[0][1]
        return [result for result, _ in found]

    def _joint(self, theta: Array, members: Array) -> Joint:
        return Joint(self.design, theta, members)

    @property
    def _cost(self) -> int:
        return max(self.model.rows, self.design.layout.cost // 8)

    def _integrate(self, joint: Joint) -> tuple[Array, Array]:
        return joint.laplace()

    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        def evaluate(joint: Joint) -> tuple[Array, ...]:
            rough = joint.scoring() if scoring else np.zeros((len(joint.u), *(theta.shape[1],) * 2))
            return *self._integrate(joint), rough, joint.u

        *parts, modes = map(np.concatenate, zip(*self._each(evaluate, theta, members), strict=True))
        total = Evaluation(*parts)
        self.memory.keep(members, total.value, modes)
        return with_boundary_curvature(self.model, theta, total) if scoring else total

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        return joined(self._each(Joint.group_effects, theta, members))


class Joint:
    """The joint log-density of the data and u, at fixed θ. All else is at the modes `u`."""

    u: Array
    eta: list[Array]
    terms: Jet
    curvature: Array  # Z′(∂²ℓ/∂η²)Z by cell
    factored: Factored

    def __init__(self, design: RandomDesign, theta: Array, members: Array) -> None:
        self.design = design
        self.model = design.model
        self.layout = design.layout
        self.members = members
        self.fixed, self.factor = self.model.fixed_part(theta), self.model.factor(theta)
        self.everyone = np.arange(len(theta))

    def find_modes(self, start: Array, recent: Factored | None) -> None:
        """For one large problem, a recent factorisation serves for as long as its steps shrink fast."""
        last_gain = np.inf

        def direction(gradient: Array, _: Array) -> tuple[Array, Array]:
            nonlocal recent, last_gain
            if recent:
                step = self.layout.solve(recent, gradient[:, None])[:, 0]
                before, last_gain = last_gain, float(np.vdot(step, gradient))
                if last_gain < before / 30 and recent.definite.all():
                    return step, recent.definite
            factored = self.layout.factorise(self._information(*self.latest))
            recent = factored if recent else None
            return self.layout.solve(factored, gradient[:, None])[:, 0], factored.definite

        found = maximise(self, start, 1e-9 * start.shape[1], iterations=80, direction=direction)
        self.u = np.where(found.settled[:, None], found.point + found.step, np.nan)
        self.eta = self._eta(self.u, self.everyone)
        self.terms = self._terms(self.eta, self.everyone, range(len(self.eta)))
        information = self._information(self.factor, self.terms.second, self.u)
        self.factored = self.layout.factorise(information)

    def log_prior(self, factor: Array, u: Array) -> tuple[Array, Array]:
        """With its gradient, and without the constant."""
        return -np.vecdot(u, u) / 2, -u

    def _information(self, factor: Array, second: ByPair, u: Array) -> Array:
        """Each cell's, without the normal prior's."""
        self.curvature = self.design.curvature(second)
        information = self.design.sandwich(factor.mT, self.curvature)
        return np.negative(information, out=information)

    def __call__(self, u: Array, some: Array) -> Evaluation:
        """The Hessian is left in `latest`, to be assembled if it is wanted."""
        factor, design = self.factor[some], self.design
        terms = self._terms(self._eta(u, some), some, design.predictors)
        self.latest = factor, terms.second, u
        prior, prior_score = self.log_prior(factor, u)
        gradient = design.crossprod(factor, terms.first) + prior_score
        return Evaluation(terms.value.sum(axis=1) + prior, gradient, np.zeros(len(u)))

    def group_effects(self) -> GroupEffects:
        return self.design.group_effects(self.factor, self.u, self.factored)

    def laplace(self, penalty: tuple[Array, list[Array]] | None = None) -> tuple[Array, Array]:
        """A penalty is a function of η at the modes, given with its slopes."""
        design, factor, terms, u = self.design, self.factor, self.terms, self.u
        value = terms.value.sum(axis=1) - (np.vecdot(u, u) + self.factored.log_determinant) / 2
        inverse = self.layout.inverse_by_row(self.factored)
        # The determinant feels θ through η directly, and through the mode that θ moves.
        by_eta = self._determinant_slopes(design.leverages(design.sandwich(factor, inverse)))
        if penalty:
            value = value + penalty[0]
            by_eta = {k: slope + penalty[1][k] for k, slope in by_eta.items()}
        by_u = design.crossprod(factor, by_eta)
        adjoint = design.by_cell(self.layout.solve(self.factored, by_u[:, None])[:, 0])
        slopes = {k: terms.first[k] + by_eta[k] for k in by_eta}
        for j, moved in design.shifts(design.mix(factor, adjoint)).items():
            for k in slopes:
                slopes[k] += moved * terms.second[min(j, k), max(j, k)]
        by_factor = design.sums(slopes) @ design.by_cell(u).mT
        by_factor += design.sums(terms.first) @ adjoint.mT
        by_factor += design.traces(self.curvature, factor, inverse)
        by_beta = [slopes[k] @ x.T for k, x in enumerate(self.model.designs)]
        gradient = np.concatenate([*by_beta, by_factor[:, *self.model.entries]], axis=1)
        return np.where(self.factored.definite, value, -np.inf), gradient

    def _determinant_slopes(self, leverages: ByPair) -> ByPredictor:
        """∂(−log|H|/2)/∂η for each row. Third derivatives are differences of second ones."""
        eta, second, every = self.eta, self.terms.second, range(len(self.eta))
        slopes = {k: np.zeros(self.terms.value.shape) for k in every}
        for i in set(self.design.predictors):
            step = 2e-6 / np.sqrt(1 + np.abs(second[i, i]))
            stepped = [*eta[:i], eta[i] + step, *eta[i + 1 :]]
            moved = self._terms(stepped, self.everyone, every).second
            for j in set(self.design.predictors):
                weight = leverages[i, j] / (2 * step)
                for k in every:
                    pair = min(j, k), max(j, k)
                    slopes[k] += weight * (moved[pair] - second[pair])
        return slopes

    def scoring(self) -> Array:
        """Nearly the Hessian: that of the joint density with u profiled out, and L's entries as covariates."""
        second, varied = self.terms.second, set(self.design.predictors)
        blocks = [(k, x[None]) for k, x in enumerate(self.model.designs)]
        blocks += [(k, np.sqrt(2) * zu[:, None]) for k, zu in self.design.entry_columns(self.u)]
        edges = np.cumsum([0, *(x.shape[1] for _, x in blocks)])
        hessian, crosses = np.zeros((len(self.u), edges[-1], edges[-1])), []
        for a, (k, x) in enumerate(blocks):
            weighted = {j: second[min(j, k), max(j, k)][:, None] * x for j in range(len(self.eta))}
            crosses.append(self.design.crossprod(self.factor, {j: weighted[j] for j in varied}))
            for b, (j, z) in enumerate(blocks):
                hessian[:, slice(*edges[a : a + 2]), slice(*edges[b : b + 2])] = weighted[j] @ z.mT
        cross = np.concatenate(crosses, axis=1)
        return hessian + cross @ self.layout.solve(self.factored, cross).mT

    def _eta(self, u: Array, some: Array) -> list[Array]:
        shifts = self.design.product(self.factor[some], u)
        whole = len(some) == len(self.everyone)
        fixed = self.fixed if whole else [part[some] for part in self.fixed]
        return [part + shifts[k] if k in shifts else part for k, part in enumerate(fixed)]

    def _terms(self, eta: list[Array], some: Array, wanted: Collection[int]) -> Jet:
        flat = [part.ravel() for part in eta]
        jets = [Jet.variable(e, k) if k in wanted else Jet(e) for k, e in enumerate(flat)]
        response = flat_response(self.model.response, self.members[some])
        terms = self.model.family.log_likelihood(response, jets)
        terms = terms.map(lambda part: np.broadcast_to(part, flat[0].shape).reshape(len(some), -1))
        weights = of_members(self.model.weights, self.members[some])
        return terms * weights if self.model.weighted else terms

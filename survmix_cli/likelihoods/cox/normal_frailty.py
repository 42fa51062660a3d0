"""Normal effects on the log hazard, nested or crossed, by the Laplace approximation.

    log L = PL(û) − û′û/2 − log|H|/2,    H = I + U′KU,

where η = Xβ + Uu, and K is minus the Hessian of the partial likelihood PL in η. The risk sets tie
every group to every other, so H is dense.
"""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.likelihood import PartialLikelihood, Sample
from survmix_cli.likelihoods.cox.partial import Partial
from survmix_cli.likelihoods.cox.risk_set_kernels import (
    Channels,
    Coupling,
    absorbed_half,
    risk_set_terms,
)
from survmix_cli.likelihoods.differences import Secant, with_boundary_curvature
from survmix_cli.likelihoods.likelihood import ModeMemory
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import GroupEffects
from survmix_cli.numerics.conjugate_gradients import solve
from survmix_cli.numerics.newton import Evaluation, maximise, positive_inverse

FEW = 150  # effects, for which forming H is quicker than conjugate gradients


class NormalFrailty(Secant):
    def __init__(self, model: Model, members: int = 1) -> None:
        self.model, self.plain = model, PartialLikelihood(model)
        self.edges = np.cumsum([0, *(model.groupings[e.grouping].levels for e in model.effects)])
        self.memory = ModeMemory.blank(members, self.edges[-1])
        super().__init__(members)

    def branch(self, members: int, model: Model | None = None) -> NormalFrailty:
        clone = copy(self) if model is None else NormalFrailty(model, members)
        clone.memory = ModeMemory.blank(members, clone.edges[-1])
        if model is None:
            clone.memory.modes[:] = self.memory.modes[0]
        clone.inherit(self, members)
        return clone

    def _at_mode(self, theta: Array, member: int) -> _Joint:
        joint = _Joint(self.plain.sample(member), self.edges, theta)
        joint.optimise(self.memory.modes[member])
        return joint

    def derivatives(self, theta: Array, members: Array, scoring: bool) -> Evaluation:
        value, gradient, hessian = total = Evaluation.zeros(*theta.shape)
        value[:] = -np.inf
        for place, member in enumerate(members.tolist()):
            if not self.plain.sample(member).risk.size:
                continue
            joint = self._at_mode(theta[place], member)
            value[place], gradient[place] = joint.laplace()
            if scoring:
                hessian[place] = joint.scoring()
            self.memory.keep(members[[place]], value[[place]], joint.u[None])
        return with_boundary_curvature(self.model, theta, total) if scoring else total

    def group_effects(self, theta: Array, members: Array) -> GroupEffects:
        """The modes of b, and their SDs from the curvature there."""
        parts = [self._at_mode(*pair).effects() for pair in zip(theta, members, strict=True)]
        means, deviations = (np.split(x, self.edges[1:-1], 1) for x in np.swapaxes(parts, 0, 1))
        return GroupEffects(means, deviations)

    def time_scale(self, theta: Array, member: int) -> Baseline:
        return self._at_mode(theta, member).baseline()


class _Joint:
    """The joint log-density of one sample and u, at fixed θ."""

    u: Array
    partial: Partial

    def __init__(self, sample: Sample, edges: Array, theta: Array) -> None:
        model = self.model = sample.model
        self.sample, self.edges, self.size = sample, edges, int(edges[-1])
        self.fixed, self.factor = model.fixed_part(theta)[0], model.factor(theta)
        # Each row has one entry of U for each effect: (rows, effects).
        self.z = np.column_stack([effect.covariate for effect in model.effects])
        self.places = np.column_stack([model.groupings[e.grouping].codes for e in model.effects])
        self.places = self.places + edges[:-1]
        self.entries = self.z @ self.factor
        self.loadings = self._matrix(self.entries)
        self.transposed = self.loadings.T

    def _matrix(self, entries: Array) -> sparse.csr_array:
        ends = np.arange(0, entries.size + 1, entries.shape[1])
        parts = entries.ravel(), self.places.ravel(), ends
        return sparse.csr_array(parts, shape=(len(entries), self.size))

    def _move_to(self, u: Array) -> None:
        self.u, self.partial = u, self.sample.partial(self.fixed + self.loadings @ u)
        self.__dict__.pop("changes", None)

    @cached_property
    def changes(self) -> sparse.csc_array:
        """Channels by effects."""
        return self.partial.incidence @ self.loadings.tocsc()

    def optimise(self, start: Array) -> None:
        inverse, gain = np.zeros(0), np.inf

        def objective(u: Array, _: Array) -> Evaluation:
            self._move_to(u[0])
            gradient = self.transposed @ self.partial.residuals - u[0]
            value = self.partial.value - u[0] @ u[0] / 2
            return Evaluation(np.array([value]), gradient[None], np.zeros(1))

        def direction(gradient: Array, _: Array) -> tuple[Array, Array]:
            nonlocal inverse, gain
            if self.size > FEW:
                return self._solve(gradient.T).T, np.ones(1, bool)
            # The last Hessian serves for as long as its steps shrink fast.
            if not len(inverse) or not np.vdot(gradient @ inverse, gradient) < gain / 100:
                inverse = positive_inverse(self._hessian())[0]
            gain = float(np.vdot(gradient @ inverse, gradient))
            return gradient @ inverse, np.ones(1, bool)

        found = maximise(objective, start[None], 1e-12, iterations=80, direction=direction)
        self._move_to(found.point[0] + found.step[0] if found.settled[0] else start * np.nan)

    def _solve(self, targets: Array) -> Array:
        diagonal = self._matrix(self.entries**2).T @ self.partial.expected
        scale = 1 / np.sqrt(1 + diagonal)[:, None]

        def multiply(y: Array) -> Array:
            u = scale * y
            return scale * (u + self.transposed @ self.partial.curvature(self.loadings @ u))

        return scale * solve(multiply, scale * targets)

    def _coupling(self) -> Coupling:
        risk, (plain, cross, square) = self.partial.risk, self.partial.coupling
        by_channel = (np.append(np.zeros(risk.size), part) for part in (cross, square))
        return Coupling(np.cumsum(plain), risk.tied_channel[1:], *by_channel)

    def _at_fixed_baseline(self) -> Array:
        weighted = self._matrix(self.entries * self.partial.expected[:, None])
        return (self.transposed @ weighted).toarray() + np.eye(self.size)

    def _hessian(self) -> Array:
        half = np.zeros((self.size, self.size))
        absorbed_half(Channels.of(self.changes), self._coupling(), half)
        return self._at_fixed_baseline() - half - half.T

    @cached_property
    def inverse(self) -> tuple[Array, Array]:
        """Of H at the mode, and its log-determinant."""
        return positive_inverse(self._hessian())[:2]

    def _as_covariates(self, weight: float = 1.0) -> Array:
        """X, and then z·u for each entry of L."""
        rows, columns = self.model.entries
        zu = weight * self.z[:, rows] * self.u[self.places[:, columns]]
        return np.hstack([self.sample.x, zu])

    def scoring(self) -> Array:
        x = self._as_covariates(np.sqrt(2))
        kx = self.partial.curvature(x)
        cross = self.transposed @ kx
        return cross.T @ self.inverse[0] @ cross - x.T @ kx

    def laplace(self) -> tuple[float, Array]:
        partial, model = self.partial, self.model
        inverse, log_determinant = self.inverse
        value = partial.value - (self.u @ self.u + log_determinant) / 2
        by_eta, by_entry = self._determinant_slopes(inverse)
        # The determinant feels θ through η directly, and through the mode that θ moves.
        adjoint = inverse @ (self.transposed @ by_eta)
        by_mode = partial.curvature((self.loadings @ adjoint)[:, None])[:, 0]
        slopes = partial.residuals + by_eta - by_mode
        by_entry += slopes[:, None] * self.u[self.places]
        by_entry += partial.residuals[:, None] * adjoint[self.places]
        return value, np.r_[slopes @ self.sample.x, (self.z.T @ by_entry)[model.entries]]

    def _determinant_slopes(self, inverse: Array) -> tuple[Array, Array]:
        """∂(−log|H|/2) in each row's η, and in each of its entries of U."""
        partial, risk = self.partial, self.partial.risk
        solved = self._row_products(inverse)
        absorbed, squares = self._risk_set_terms(inverse)
        leverage = np.vecdot(solved, self.entries)
        by_jump = 2 * squares / partial.totals**2 - partial.means(leverage[:, None])[:, 0]
        trace = partial.expected * leverage - 2 * np.vecdot(absorbed, self.entries)
        trace += partial.rates * risk.exposure(partial.jumps * by_jump)
        if self.model.family.grouped:
            trace += partial.beyond_breslow(self._distances(inverse, leverage))
        return -trace / 2, absorbed - partial.expected[:, None] * solved

    def _distances(self, inverse: Array, leverage: Array) -> Array:
        """(u − ū)′H⁻¹(u − ū) for each row of U, with ū its mean at that row's last step."""
        partial, step = self.partial, self.partial.risk.last - 1
        means = partial.risk.backwards(self.changes.toarray()) / partial.totals[:, None]
        solved = means @ inverse
        cross = np.vecdot(solved[step[:, None], self.places], self.entries)
        return leverage - 2 * cross + np.vecdot(solved, means)[step]

    def _row_products(self, matrix: Array) -> Array:
        """U times this matrix, at each row's own effects."""
        blocks = matrix[self.places[:, :, None], self.places[:, None, :]]
        return np.einsum("nef,nf->ne", blocks, self.entries)

    def _risk_set_terms(self, inverse: Array) -> tuple[Array, Array]:
        """What the baseline absorbs of UH⁻¹ at each row's own effects; and t′H⁻¹t for each jump,
        where t is the total of U over its risk set.
        """
        changes, incidence = Channels.of(self.changes), Channels.of(self.partial.incidence)
        absorbed, squares = risk_set_terms(
            changes, self._coupling(), incidence, self.places, inverse
        )
        (plain, cross, tied), spared = squares[:, self.partial.risk.step], self.partial.risk.spared
        return absorbed, plain - 2 * spared * cross + spared**2 * tied

    def effects(self) -> tuple[Array, Array]:
        inverse, levels = self.inverse[0], np.diff(self.edges)
        means, variances = np.zeros((2, self.size))
        for d, row in enumerate(self.factor):
            used, span = np.flatnonzero(row), slice(*self.edges[d : d + 2])
            places = np.arange(levels[d])[:, None] + self.edges[used]
            means[span] = self.u[places] @ row[used]
            variances[span] = inverse[places[:, :, None], places[:, None]] @ row[used] @ row[used]
        return means, np.sqrt(variances)

    def _mean_beyond_mode(self) -> Array:
        """log E[exp(b) | data] less the mode of b, to first order in its variance.

        Modes alone would make the baseline too high when groups are small.
        """
        solved = self._row_products(positive_inverse(self._at_fixed_baseline())[0])
        half = np.vecdot(solved, self.entries)[:, None] / 2
        return (half - self._latent(self.partial.curvature(half)))[:, 0]

    def _latent(self, by_row: Array) -> Array:
        """UH⁻¹U′ times these columns."""
        return self.loadings @ (self.inverse[0] @ (self.transposed @ by_row))

    def baseline(self) -> Baseline:
        partial, (rows, columns) = self.partial, self.model.entries
        inverse, direct = self.inverse[0], self._as_covariates()
        cross = -(self.transposed @ partial.curvature(direct))
        for j, (d, e) in enumerate(zip(rows, columns, strict=True), self.model.coefficients):
            scores = self.z[:, d] * partial.residuals
            cross[:, j] += np.bincount(self.places[:, e], scores, self.size)

        eta = self.fixed + self.loadings @ self.u + self._mean_beyond_mode()
        drift = direct + self.loadings @ (inverse @ cross)
        return Baseline(self.model, self.sample.partial(eta), drift, self._latent)

"""Normal effects on the log hazard, nested or crossed, by the Laplace approximation.

    log L = PL(û) − û′û/2 − log|H|/2,    H = I + U′KU,

where η = Xβ + Uu, and K is minus the Hessian of the partial likelihood PL in η. The risk sets tie
every group to every other, so H is dense.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.cox.absorption import (
    Absorption,
    set_absorbed_half,
    set_absorbed_slopes,
)
from survmix_cli.likelihoods.cox.baseline import Baseline
from survmix_cli.likelihoods.cox.partial import (
    Partial,
    add_borne,
    beyond_breslow,
    set_curvature,
    set_partial,
    sum_at_risk,
)
from survmix_cli.likelihoods.cox.risk_sets import RiskSets, changes_at
from survmix_cli.likelihoods.joint import (
    Joint,
    add_curvature_at_zero,
    as_covariate,
    begin_modes,
    mode_correction,
    remember_modes,
    set_gradient,
    set_score,
    set_step,
    term,
)
from survmix_cli.likelihoods.laplace import AtModes
from survmix_cli.likelihoods.likelihood import Likelihood
from survmix_cli.likelihoods.linear.covariance import ResponseCovariance
from survmix_cli.model.random_design import (
    Layout,
    add_crossprod,
    add_loading_slopes,
    assemble,
    set_determinant_slopes,
    set_shifts,
)
from survmix_cli.model.rows import Rows, first, second, slot
from survmix_cli.numerics.compiler.calls import clear, copy
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct, Vector
from survmix_cli.numerics.dense import add_dots, add_scaled, dot, mirror
from survmix_cli.numerics.newton import Evaluation, advance
from survmix_cli.numerics.sparse_cholesky import factorise, solve


class Frailties(Struct):
    """The joint's terms are those at a fixed baseline, and its factorisation is of H."""

    joint: Joint
    partial: Partial
    absorption: Absorption
    inverse: Matrix  # the factorisation's, as a whole matrix
    eta: Vector

    def __init__(self, joint: Joint, partial: Partial) -> None:
        self.joint, self.partial, self.absorption = (
            joint,
            partial,
            Absorption(partial, joint.design),
        )
        self.inverse, self.eta = (
            joint.design.a.inverse.reshape(len(joint.u), -1),
            np.empty(len(partial.rates)),
        )
        joint.terms[slot(0, 0, 0)] = (
            2  # so that the determinant's slope in η is first each row's leverage
        )
        joint.reuse, joint.tolerance = True, 1e-12


class NormalFrailty(AtModes[Frailties]):
    refits = Likelihood.refits  # each replicate has risk sets of its own

    def _codes(self) -> Array:
        self.layout, self.risk = Layout.of(self.model, dense=True), RiskSets.of(self.model)
        return self.layout.codes

    def _partial(self, eta: Array) -> Partial:
        return Partial(self.risk, eta, self.model.family.grouped)

    def _engine(self, rows: Rows) -> Frailties:
        joint = Joint(self.model, rows, self.layout.pattern, self.kept, None)
        return Frailties(joint, self._partial(np.zeros(rows.count)))

    @property
    def joint(self) -> Joint:
        return self.engine.joint

    def _find_modes(self, theta: Array) -> float:
        return _find_modes(self.engine, theta)

    def derivatives(self, theta: Array, scoring: bool) -> Evaluation:
        if not self.risk.size:
            return Evaluation.impossible(len(theta))
        return self._evaluated_by(_evaluate, theta, scoring)

    def time_scale(self, theta: Array) -> Baseline:
        model, joint, (rows, columns) = self.model, self.joint, self.model.entries
        u = joint.u + 0 * np.float64(self._find_modes(theta))
        places, z, partial = (
            self.layout.codes[: len(model.effects)],
            joint.rows.z,
            self.engine.partial,
        )
        entries = (
            joint.design.loadings.T.flatten(),
            places.T.ravel(),
            np.arange(model.rows + 1) * len(z),
        )
        latent = _Latent(
            sparse.csr_array(entries, (model.rows, len(u))), joint.design.a.values.copy()
        )
        direct = np.vstack([model.designs[0], z[rows] * u[places[columns]]]).T
        cross = -(latent.loadings.T @ partial.curvature(direct))
        for j, (d, e) in enumerate(zip(rows, columns, strict=True), model.coefficients):
            cross[:, j] += np.bincount(places[e], z[d] * partial.residuals, len(u))
        eta = self.engine.eta + self._mean_beyond_mode(theta, latent)
        return Baseline(model, self._partial(eta), direct + latent.from_effects(cross), latent)

    def _mean_beyond_mode(self, theta: Array, latent: _Latent) -> Array:
        """log E[exp(b) | data] less the mode of b, to first order in its variance at a fixed baseline.

        Modes alone would make the baseline too high when groups are small.
        """
        model, partial = self.model, self.engine.partial
        v = ResponseCovariance(model, Layout.of(model))
        half = v.set(model.factor(theta), model.weights / partial.expected).leverages()[:, None] / 2
        return (half - latent(partial.curvature(half)))[:, 0]


@dataclass(frozen=True)
class _Latent:
    """Multiplies by UH⁻¹U′."""

    loadings: sparse.csr_array
    root: Array

    def from_effects(self, columns: Array) -> Array:
        upper = self.root.reshape(len(columns), -1)
        return self.loadings @ cho_solve((upper.T, True), columns, check_finite=False)

    def __call__(self, by_row: Array) -> Array:
        return self.from_effects(self.loadings.T @ by_row)


@inner
def _log_joint(at: Frailties, u: Array) -> float:
    joint, partial = at.joint, at.partial
    set_shifts(joint.shifts, joint.design, u)
    scores, curvatures = term(joint, first(0)), term(joint, second(0, 0))
    for row in range(len(at.eta)):
        at.eta[row] = joint.rows.eta[0, row] + joint.shifts[0, 0, row]
    set_partial(partial, at.eta)
    for row in range(len(at.eta)):
        scores[row], curvatures[row] = partial.residuals[row], -partial.expected[row]
    return partial.value - dot(u, u) / 2


@inner
def _factorise(at: Frailties) -> bool:
    a, half = at.joint.design.a, at.inverse
    assemble(at.joint.design, at.joint.terms, False)
    set_absorbed_half(half, at.absorption)
    for i in range(a.size):
        for j in range(i, a.size):
            a.values[i * a.size + j] -= half[i, j] + half[j, i]
    at.joint.factored = factorise(a)
    return at.joint.factored


@kernel
def _find_modes(at: Frailties, theta: Array) -> float:
    """As `joint.find_modes`."""
    joint, search, going, gain = at.joint, at.joint.search, True, math.inf
    begin_modes(joint, theta)
    while going:
        value = _log_joint(at, search.trial)
        set_score(search.trial_gradient, joint, search.trial)
        if not (joint.factored and set_step(joint) < gain / 30):
            value = value if _factorise(at) else -math.inf
            set_step(joint)
        gain = dot(search.trial_step, search.trial_gradient)
        going = advance(search, value, True)
    copy(joint.u, search.point)
    add_scaled(joint.u, 1.0, search.step)
    value = _log_joint(at, joint.u)
    return value if search.settled and _factorise(at) else -math.inf


@inner
def _set_determinant_slopes(at: Frailties) -> None:
    """∂(−log|H|/2) in each row's η, and in each of its loadings."""
    design, partial, parts, by_jump = (
        at.joint.design,
        at.partial,
        at.absorption,
        at.partial.by_jump,
    )
    set_determinant_slopes(design, at.joint.terms)
    mirror(at.inverse.T)
    set_absorbed_slopes(parts, at.inverse)
    trace, leverage = design.by_eta[0], at.joint.columns[0]
    copy(leverage, trace)
    for row in range(len(trace)):
        trace[row] *= partial.expected[row]
        for m in range(len(design.loadings)):
            trace[row] -= 2 * parts.absorbed[m, row] * design.loadings[m, row]
            design.by_loading[m, row] += parts.absorbed[m, row]
    sum_at_risk(by_jump, partial, partial.rates, leverage)
    for jump in range(len(by_jump)):
        total = partial.totals[jump]
        by_jump[jump] = (
            partial.jumps[jump] * (2 * parts.squares[jump] / total - by_jump[jump]) / total
        )
    add_borne(trace, partial, partial.rates, by_jump)
    if partial.grouped:
        _to_distances(leverage, at)
        beyond_breslow(trace, partial, leverage)
    for row in range(len(trace)):
        trace[row] *= -0.5


@inner
def _to_distances(leverage: Array, at: Frailties) -> None:
    """(u − ū)′H⁻¹(u − ū) for each row u of U, with ū its mean at that row's last step."""
    risk, parts = at.partial.risk, at.absorption
    for step in range(risk.size):
        for row in changes_at(parts.changes, step):
            if row >= 0:
                leverage[row] += (
                    parts.squares[step] / at.partial.totals[step] ** 2 - 2 * parts.towards_mean[row]
                )


@inner
def _set_scoring(hessian: Array, at: Frailties) -> None:
    """As `joint.set_scoring`."""
    joint, column, curved = at.joint, at.joint.columns[0], at.joint.columns[1]
    clear(joint.cross)
    for place in range(len(hessian)):
        as_covariate(column, joint, place)
        set_curvature(curved, at.partial, column)
        add_crossprod(joint.cross[place], joint.design, 0, curved)
        copy(joint.solved[place], joint.cross[place])
        solve(joint.design.a, joint.solved[place])
        for other in range(place + 1):
            as_covariate(column, joint, other)
            hessian[place, other] = -dot(column, curved)
    add_dots(hessian[:, :], joint.cross[:, :], joint.solved[:, :])
    mirror(hessian)


@kernel
def _evaluate(at: Frailties, theta: Array, gradient: Array, hessian: Array, scoring: bool) -> float:
    joint, design, adjoint = at.joint, at.joint.design, at.joint.search.trial_step
    value = _find_modes(at, theta) - design.a.log_determinant / 2
    if not math.isfinite(value):
        return -math.inf
    _set_determinant_slopes(at)
    # The determinant feels θ through η directly, and through the mode that θ moves.
    clear(adjoint)
    add_crossprod(adjoint, design, 0, design.by_eta[0])
    solve(design.a, adjoint)
    set_shifts(joint.shifts, design, adjoint)
    set_curvature(joint.columns[1], at.partial, joint.shifts[0, 0, : len(at.eta)])
    add_scaled(design.by_eta[0], -1.0, joint.columns[1])
    add_loading_slopes(design, 0, at.partial.residuals, adjoint)
    set_gradient(gradient, joint)
    value += mode_correction(joint, adjoint)
    remember_modes(joint, value)
    if scoring:
        _set_scoring(hessian, at)
        add_curvature_at_zero(hessian, gradient, theta, joint.rows)
    return value

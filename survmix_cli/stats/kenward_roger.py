"""Degrees of freedom from the uncertainty of the variances: Kenward and Roger's (1997), or Satterthwaite's.

V is taken as linear in its parameters, V = Σ σᵢVᵢ near the estimate. With Φ = (X′V⁻¹X)⁻¹ and Y = V⁻¹X,

    Pᵢ = −Y′VᵢY,    Qᵢⱼ = Y′VᵢV⁻¹VⱼY,    and W is the covariance of the estimates of σ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.linalg import block_diag

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet
from survmix_cli.fitting.fit import MaximumFit
from survmix_cli.likelihoods.convergence import Solution
from survmix_cli.likelihoods.linear.covariance import ResponseCovariance
from survmix_cli.likelihoods.linear.likelihood import LinearMixed
from survmix_cli.likelihoods.linear.working import Working
from survmix_cli.numerics.basis import triangle
from survmix_cli.numerics.dense import positive_inverse
from survmix_cli.numerics.threads import in_threads

STEP = 2e-4
MOST_DF = 1e9


class Direction(NamedTuple):
    """One Vᵢ: it adds `rows` to each residual variance, or the square of `effects` to their covariance."""

    rows: Array | None
    effects: Array | None
    held: bool = False  # on the boundary


class SmallSample:
    def __init__(
        self,
        likelihood: LinearMixed,
        solution: Solution,
        kenward_roger: bool,
        most_df: float,
    ) -> None:
        theta, held, model = solution.theta, solution.held, likelihood.model
        self.model, self.kenward_roger, self.most_df = model, kenward_roger, most_df
        x, eta = model.designs[0], model.fixed_part(theta)
        variables = [Jet.variable(part, k, 1) for k, part in enumerate(eta)]
        working = Working.of(model.family, model.response, variables)
        variances = np.exp(working.log_variance.value) + 0 * eta[0]
        self.by_scale = variances * working.log_variance.derivative(1)
        self.layout, self.cost = likelihood.layout, likelihood.cost
        self.v = ResponseCovariance(model, self.layout).set(model.factor(theta), variances)
        both = self.v.solve(np.vstack([x, working.y - eta[0]]))
        y, self.solved = self.y, _ = both[:-1], both[-1:]
        self.beta, self.phi = theta[: len(x)], positive_inverse(y @ x.T)[0]
        directions = [d for d in self._directions(held) if kenward_roger or not d.held]
        shape = len(directions), *self.phi.shape
        self.p, q = np.empty(shape), np.empty((len(directions), *shape))
        for j, other in enumerate(directions):
            moved = self._times(other, y)
            self.p[j], solved = -moved @ y.T, self.v.solve(moved)
            for i, direction in enumerate(directions[: j + 1]):
                q[i, j] = self._between(direction, y, solved)
                q[j, i] = q[i, j].T
        bent = q - self.p[:, None] @ self.phi @ self.p[None]
        observed = None if kenward_roger else self._observed(directions)
        expected = self._traces(directions) / 2
        if likelihood.restricted or kenward_roger:
            expected -= np.einsum("ab,ijba->ij", self.phi, q + bent) / 2
        self.w = _inverse(expected if observed is None else observed - expected)
        extra = self.phi @ np.einsum("ij,ijab->ab", self.w, bent) @ self.phi
        self.covariance = self.phi + (extra + extra.T) * kenward_roger

    def _directions(self, held: Array) -> Iterator[Direction]:
        """Each Vᵢ. Kenward and Roger's method does not depend on which linear parameters are used."""
        model = self.model
        for column in model.designs[1] if len(model.designs) > 1 else ():
            yield Direction(self.by_scale * column, None)
        each = np.eye(len(model.effects))
        for d, e, fixed in zip(*model.entries, held[model.coefficients :], strict=True):
            yield Direction(None, each[d] + each[e] * (d != e), bool(fixed))

    @cached_property
    def _z(self) -> list[sparse.csr_array]:
        """Each effect's groups by rows."""
        model, rows = self.model, np.arange(self.model.rows + 1)
        groupings = [model.groupings[effect.grouping] for effect in model.effects]
        return [
            sparse.csc_array(
                (effect.covariate, grouping.codes, rows), (grouping.levels, model.rows)
            )
            for effect, grouping in zip(model.effects, groupings, strict=True)
        ]

    def _mixed(self, direction: Direction, columns: Array) -> Array:
        assert direction.effects is not None
        return sum((self._z[d] @ columns.T for d in np.flatnonzero(direction.effects)), np.zeros(1))

    def _times(self, direction: Direction, solved: Array) -> Array:
        """Vᵢ times columns that are summed over each row's copies."""
        if direction.effects is None:
            return solved * (direction.rows / self.v.frequencies)
        by_group, effects = self._mixed(direction, solved), np.flatnonzero(direction.effects)
        return sum((self._z[d].T @ by_group for d in effects), np.zeros(1)).T

    def _between(self, direction: Direction, left: Array, right: Array) -> Array:
        if direction.rows is not None:
            return self._times(direction, left) @ right.T
        return self._mixed(direction, left).T @ self._mixed(direction, right)

    def _traces(self, directions: list[Direction]) -> Array:
        """tr(V⁻¹VᵢV⁻¹Vⱼ), which is minus the derivative of tr(V⁻¹Vᵢ) in σⱼ, by a one-sided difference."""
        model, factor, variances = self.model, self.v.factor, self.v.variances

        def first(v: ResponseCovariance) -> Array:
            traces = v.traces()
            return np.array([_trace(d, *traces) for d in directions])

        def column(j: int) -> Array:
            (rows, effects, _), v = directions[j], ResponseCovariance(model, self.layout)

            def moved(step: float) -> Array:
                if rows is not None:
                    return first(v.set(factor, variances + step * rows))
                root = triangle(np.vstack([factor.T, np.sqrt(step) * np.asarray(effects)])).T
                return first(v.set(root, variances))

            if effects is None:
                step = STEP / np.abs(rows / variances).max()
            else:  # the variance of a typical group's estimate
                step = (
                    STEP
                    * model.groupings[model.effects[effects.argmax()].grouping].levels
                    / here[j]
                )
            return (3 * here - 4 * moved(step) + moved(2 * step)) / (2 * step)

        here = first(self.v)
        columns = in_threads(column, range(len(directions)), self.cost)
        traces = np.reshape(columns, (len(columns), len(columns)))
        return (traces + traces.T) / 2

    def _observed(self, directions: list[Direction]) -> Array:
        """The observed information plus the expected."""
        moved = np.reshape([self._times(d, self.solved) for d in directions], (-1, self.model.rows))
        cross = self.y @ moved.T
        return self.v.information(moved) - cross.T @ self.phi @ cross

    def df(self, contrasts: Array) -> Array:
        """The degrees of freedom of each combination of β on its own, where the two methods' formulas agree."""
        left = contrasts @ self.phi
        slopes = np.einsum("ika,ka->ki", left @ self.p, left)
        variance = np.maximum(np.vecdot(slopes @ self.w, slopes), 1e-300)
        return np.minimum(2 * np.vecdot(left, contrasts) ** 2 / variance, self.most_df)

    def test(self, hypothesis: Array) -> tuple[float, int, float, float]:
        """F, its two degrees of freedom and p, that these combinations of β are all zero."""
        estimate, q = hypothesis @ self.beta, len(hypothesis)
        covariance = hypothesis @ self.covariance @ hypothesis.T
        statistic = estimate @ np.linalg.solve(covariance, estimate) / q
        if self.kenward_roger:
            scale, df_den = self._kenward_roger(hypothesis)
        else:
            scale, df_den = 1, self._satterthwaite(hypothesis)
        df_den = min(df_den, self.most_df)
        return scale * statistic, q, df_den, special.fdtrc(q, df_den, scale * statistic)

    def _satterthwaite(self, hypothesis: Array) -> float:
        """Fai and Cornelius's degrees of freedom, which match the mean of a sum of independent squared t's."""
        each = self.df(np.linalg.eigh(hypothesis @ self.phi @ hypothesis.T)[1].T @ hypothesis)
        if (each <= 2).any():
            return float(each.min())
        mean = (each / (each - 2)).sum()
        return 2 * mean / (mean - len(each))

    def _kenward_roger(self, hypothesis: Array) -> tuple[float, float]:
        q, left = len(hypothesis), hypothesis @ self.phi
        parts = np.linalg.solve(left @ hypothesis.T, left @ self.p @ left.T)
        traces = np.trace(parts, axis1=1, axis2=2)
        a1 = traces @ self.w @ traces
        a2 = np.einsum("ij,iab,jba->", self.w, parts, parts)
        if not a2 > 2 * q / MOST_DF:
            return 1.0, MOST_DF
        # One stratum, where F is exact; or too few df for F to have a mean.
        if a1 > q * a2 * (1 - 1e-6) or a2 >= q:
            return 1.0, 2 * q / a2
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        mean = 1 / (1 - a2 / q)
        variance = 2 / q * (1 + c1 * b) / ((1 - c2 * b) ** 2 * (1 - c3 * b))
        df_den = 4 + (q + 2) / (q * variance / (2 * mean**2) - 1)
        return (df_den / (mean * (df_den - 2)), df_den) if df_den > 2 else (1.0, 2 * q / a2)


def _trace(direction: Direction, diagonal: Array, by_effects: Array) -> float:
    """tr(V⁻¹Vᵢ), from the diagonal of V⁻¹ and the traces of Z′V⁻¹Z for each pair of effects."""
    if direction.effects is None:
        return np.vdot(diagonal, direction.rows)
    return direction.effects @ by_effects @ direction.effects


def _inverse(information: Array) -> Array:
    scale = np.sqrt(np.abs(np.diag(information)))
    inverse = np.linalg.pinv(information / scale / scale[:, None], 1e-9, hermitian=True)
    return inverse / scale / scale[:, None]


@dataclass(frozen=True, kw_only=True)
class SmallSampleFit(MaximumFit):
    """A linear model's fit, with the errors and degrees of freedom of either method."""

    kenward_roger: bool
    most_df: float

    @cached_property
    def small_sample(self) -> SmallSample:
        solution, likelihood, *_ = self.maximum
        assert isinstance(likelihood, LinearMixed)
        return SmallSample(likelihood, solution, self.kenward_roger, self.most_df)

    @cached_property
    def covariance(self) -> Array:
        beta = self.small_sample.covariance
        return block_diag(beta, self.maximum.solution.covariance[len(beta) :, len(beta) :])

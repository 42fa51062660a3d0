"""The partial likelihood at one set of log hazards η, and all that its derivatives are made of."""

import math
from copy import copy

import numpy as np

from survmix_cli.arrays import Array, slices
from survmix_cli.likelihoods.cox.grouped import add_beyond_breslow, fit_intervals
from survmix_cli.likelihoods.cox.risk_sets import NONE, Changes, RiskSets, add_exposure, set_sums
from survmix_cli.numerics.compiler.calls import clear
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Matrix, Struct, Vector
from survmix_cli.numerics.dense import positive_inverse


class Partial(Struct):
    risk: RiskSets
    grouped: bool  # events were found at inspections: see `grouped`
    changes: Changes  # only if so
    value: float
    rates: Vector
    totals: Vector  # of the rates, at each jump
    jumps: Vector  # of the baseline that fits best
    exposure: Vector
    expected: Vector
    residuals: Vector  # the gradient in η
    excess: Vector  # of each row's third derivative over Breslow's
    by_jump: Vector  # working space
    by_step: Matrix

    def __init__(self, risk: RiskSets, eta: Array, grouped: bool = False) -> None:
        self.risk, self.grouped = copy(risk) if grouped else risk, grouped
        if grouped:  # `fit_intervals` rewrites the first three
            own = self.risk
            own.deaths, own.forgone, own.counts = map(
                np.copy, (risk.deaths, risk.forgone, risk.counts)
            )
            own.spared, own.tied, self.changes = np.ones(risk.size), True, risk.changes
        self.rates, self.exposure, self.expected, self.residuals = np.empty((4, len(eta)))
        self.totals, self.jumps = np.empty((2, len(risk.step)))
        self.excess, self.by_jump = (
            risk.deaths * 1 if grouped else NONE[0],
            np.empty(len(risk.step)),
        )
        self.by_step = np.empty((2, risk.size + 1))
        set_partial(self, np.ascontiguousarray(eta))

    def absorbed(
        self, x: Array, codes: Array = NONE[1], into: Array = NONE[1], count: int = 0
    ) -> Array:
        """The part of a change x in η that the baseline undoes, in expected deaths.

        x may be given by `codes`, and the rows' parts added up `into` so many groups.
        """
        sums = self.risk.sums(x, self.rates, codes)
        sums *= (self.jumps / self.totals)[:, None]
        return self.risk.exposure(sums, self.rates, into, count)

    def information(self, x: Array) -> Array:
        """Minus the Hessian in the coefficients of these covariates."""
        sums = self.risk.sums(x, self.rates)
        return _squares(x, self.expected) - _squares(sums, self.jumps / self.totals)

    def jeffreys(self, x: Array) -> tuple[float, Array]:
        """Half the log-determinant of the information, and its gradient."""
        inverse, log_determinant, definite = positive_inverse(self.information(x))
        means, squares = self.means(x), np.vecdot(x @ inverse, x)
        solved = means @ inverse
        rest = 2 * np.vecdot(solved, means) - self.means(squares[:, None])[:, 0]
        exposed = self.risk.exposure(self.jumps[:, None] * np.c_[solved, rest])
        by_row = squares * self.exposure - 2 * np.vecdot(x, exposed[:, :-1]) + exposed[:, -1]
        by_row *= self.rates
        if self.grouped:
            centred = x - means[self.risk.last - 1]
            beyond_breslow(by_row, self, np.vecdot(centred @ inverse, centred))
        return log_determinant / 2 if definite else -np.inf, by_row @ x / 2

    def curvature(self, x: Array) -> Array:
        """Minus the Hessian in η, times these columns."""
        return self.expected[:, None] * x - self.absorbed(x)

    def means(self, x: Array) -> Array:
        """Of these covariates, among those at risk at each jump."""
        return self.risk.sums(x, self.rates) / self.totals[:, None]

    def integrals(self, values: Array) -> Array:
        """∫ values dM for each row, where M is its deaths less those expected so far."""
        return self.risk.at_death(values) - self.risk.exposure(
            self.jumps[:, None] * values, self.rates
        )

    def scores(self, x: Array, weights: Array | float = 1.0) -> Array:
        """Each row's share of the score, for covariates that are x times a weight at each jump."""
        column = np.broadcast_to(weights, self.jumps.shape)[:, None]
        return x * self.integrals(column) - self.integrals(column * self.means(x))


def _squares(x: Array, weights: Array) -> Array:
    """X′·diag(weights)·X, a cache's worth of rows at a time."""
    parts = ((x[rows].T * weights[rows]) @ x[rows] for rows in slices(len(x), 2048))
    return sum(parts, np.zeros((x.shape[1],) * 2))


@inner
def sum_at_risk(out: Array, at: Partial, rates: Array, x: Array) -> None:
    set_sums(out, at.risk, rates, at.risk.step[:0], x, at.by_step)


@inner
def add_borne(out: Array, at: Partial, rates: Array, x: Array) -> None:
    add_exposure(out, at.risk, rates, at.risk.step[:0], x, at.by_step)


@kernel
def set_partial(at: Partial, eta: Array) -> None:
    risk, ones, value = at.risk, at.rates[:0], 0.0
    for row in range(len(eta)):
        at.rates[row] = risk.weights[row] * math.exp(eta[row])
    if at.grouped:
        value = fit_intervals(risk, at.changes, at.rates, at.jumps, at.excess)
    sum_at_risk(at.totals, at, ones, at.rates)
    for jump in range(len(at.jumps)):
        if not at.grouped:
            at.jumps[jump] = risk.counts[jump] / at.totals[jump]
            value -= risk.counts[jump] * math.log(at.totals[jump])
        elif risk.counts[jump] == 0:  # nobody outlived it
            at.totals[jump] = math.inf
    clear(at.exposure)
    add_borne(at.exposure, at, ones, at.jumps)
    for row in range(len(eta)):
        at.expected[row] = at.rates[row] * at.exposure[row]
        at.residuals[row] = risk.deaths[row] - at.expected[row]
        value += 0.0 if at.grouped else risk.deaths[row] * eta[row]
    at.value = value if math.isfinite(value) else -math.inf


@inner
def set_curvature(out: Array, at: Partial, x: Array) -> None:
    """`Partial.curvature`, of one column."""
    by_jump = at.by_jump
    sum_at_risk(by_jump, at, at.rates, x)
    for jump in range(len(by_jump)):
        by_jump[jump] *= -at.jumps[jump] / at.totals[jump]
    for row in range(len(x)):
        out[row] = at.expected[row] * x[row]
    add_borne(out, at, at.rates, by_jump)


@kernel
def beyond_breslow(slopes: Array, at: Partial, distances: Array) -> None:
    """Add what grouped times add to the slope of a log-determinant in each row's η.

    `distances` are squared, from each row's covariates to their mean at its last step.
    """
    add_beyond_breslow(slopes, at.by_jump, at.risk, at.changes, at.excess, distances)
    for step in range(at.risk.size):
        at.by_jump[step] /= -at.totals[step]
    add_borne(slopes, at, at.rates, at.by_jump)

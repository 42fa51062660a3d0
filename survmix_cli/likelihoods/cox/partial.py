"""The partial likelihood at one set of log hazards η, and all that its derivatives are made of."""

from functools import cached_property

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array, slices
from survmix_cli.likelihoods.cox.risk_sets import RiskSets
from survmix_cli.numerics.newton import positive_inverse


class Partial:
    def __init__(self, risk: RiskSets, eta: Array) -> None:
        self.risk, self.rates = risk, risk.weights * np.exp(eta)
        self.totals = risk.sums(self.rates)
        self.jumps = risk.counts / self.totals  # of the baseline that fits best
        self.exposure = risk.exposure(self.jumps)
        self.expected = self.rates * self.exposure
        self.residuals = risk.deaths - self.expected  # the gradient in η
        value = risk.deaths @ eta - risk.counts @ np.log(self.totals)
        self.value = value if np.isfinite(value) else -np.inf

    @cached_property
    def incidence(self) -> sparse.csc_array:
        return self.risk.weighted(self.rates)

    @cached_property
    def coupling(self) -> tuple[Array, Array, Array]:
        """Σ deaths/total² over each step's jumps, times the spared share to the powers 0, 1 and 2."""
        risk, weights = self.risk, self.jumps / self.totals
        plain, spared = risk.shares @ weights, risk.shares @ (weights * risk.spared)
        return plain[: risk.size, None], plain[risk.size :, None], -spared[risk.size :, None]

    def _couple(self, totals: Array) -> Array:
        """M·t, where t′Mt sums the squared mean of a covariate over the deaths' risk sets."""
        (plain, cross, square), size, tied = self.coupling, self.risk.size, self.risk.tied
        coupled = np.empty_like(totals)
        np.multiply(totals[:size], plain, out=coupled[:size])
        if len(tied):
            coupled[tied] += cross * totals[size:]
            coupled[size:] = cross * totals[tied] + square * totals[size:]
        return coupled

    def absorbed(self, changes: Array) -> Array:
        """`incidence`′ of this is the part of a change in the expected deaths that the baseline undoes."""
        return self.risk.forwards(self._couple(self.risk.backwards(changes)))

    def information(self, x: Array) -> Array:
        """Minus the Hessian in the coefficients of these covariates."""
        totals = np.empty((self.incidence.shape[0], x.shape[1]), order="F")
        for total, column in zip(totals.T, x.T, strict=True):  # a long column alone stays in cache
            total[:] = self.risk.backwards(self.incidence @ column)
        (plain, cross, square), (whole, spared) = self.coupling, np.split(totals, [self.risk.size])
        mixed = _products(whole[self.risk.tied], cross, spared)
        means = _products(whole, plain, whole) + mixed + mixed.T + _products(spared, square, spared)
        return _products(x, self.expected[:, None], x) - means

    def jeffreys(self, x: Array) -> tuple[float, Array]:
        """Half the log-determinant of the information, and its gradient."""
        inverse, log_determinant, definite = positive_inverse(self.information(x))
        means, squares = self.means(x), np.vecdot(x @ inverse, x)
        solved = means @ inverse
        rest = 2 * np.vecdot(solved, means) - self.means(squares[:, None])[:, 0]
        exposed = self.risk.exposure(self.jumps[:, None] * np.c_[solved, rest])
        by_row = squares * self.exposure - 2 * np.vecdot(x, exposed[:, :-1]) + exposed[:, -1]
        centred = x - means[self.risk.last - 1]
        by_row = self.rates * by_row + self.beyond_breslow(np.vecdot(centred @ inverse, centred))
        return float(log_determinant) / 2 if definite else -np.inf, by_row @ x / 2

    def beyond_breslow(self, distances: Array) -> Array:
        """What another third derivative adds to the slope of a log-determinant in each row's η.

        `distances` are squared, from each row's covariates to their mean at its last step.
        """
        return np.zeros(1)

    def curvature(self, x: Array) -> Array:
        """Minus the Hessian in η, times these columns."""
        return self.expected[:, None] * x - self.incidence.T @ self.absorbed(self.incidence @ x)

    def means(self, x: Array) -> Array:
        """Of these covariates, among those at risk at each jump."""
        return self.risk.sums(self.rates[:, None] * x) / self.totals[:, None]

    def integrals(self, values: Array) -> Array:
        """∫ values dM for each row, where M is its deaths less those expected so far."""
        expected = self.rates[:, None] * self.risk.exposure(self.jumps[:, None] * values)
        return self.risk.at_death(values) - expected

    def scores(self, x: Array, weights: Array | float = 1.0) -> Array:
        """Each row's share of the score, for covariates that are x times a weight at each jump."""
        column = np.broadcast_to(weights, self.jumps.shape)[:, None]
        return x * self.integrals(column) - self.integrals(column * self.means(x))


def _products(left: Array, weights: Array, right: Array) -> Array:
    """left′·diag(weights)·right, a cache's worth of rows at a time."""
    parts = ((left[rows] * weights[rows]).T @ right[rows] for rows in slices(len(left), 2048))
    return sum(parts, np.zeros((left.shape[1], right.shape[1])))

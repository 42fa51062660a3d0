"""Linear combinations of one predictor's coefficients, with their errors and limits."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array, slices
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.model.design_df import Stratum, t_critical
from survmix_cli.stats.multiplicity import Adjusted, dunnett, holm, tukey, unadjusted
from survmix_cli.stats.one_sided import one_sided_intervals, ratios_against
from survmix_cli.stats.profile import End, find_ends, linear_end, trace_profiles

if TYPE_CHECKING:
    from survmix_cli.inference.scales import Scale

MOST_ONE_SIDED, MOST_PROFILED = 40, 500
TILE = 2_000_000  # rows × coefficients that are worked on at once

ANGLES = np.linspace(0, 2 * np.pi, 1440, endpoint=False)


class FamilyTests(NamedTuple):
    """The tests and limits of contrasts that are adjusted together."""

    p_value: Array
    low: Array
    high: Array
    doubt: Array  # under 0.05 if the contrast is shown to differ from zero; NaN if it is untested
    adjust: str


class Combinations:
    """Estimates and limits by Wald's method, or by the profile likelihood where needed. An infinite one is NaN."""

    open_beyond = 12  # an interval that reaches this far from its estimate has no end

    def __init__(self, fitted: Fitted, k: int, rows: Array, offset: Array) -> None:
        self.fitted, self.k, self.rows, self.offset = fitted, k, rows, offset
        self.estimate, self.error = offset.astype(float), np.empty(len(rows))
        self.strata: list[Stratum] = []
        for some in slices(len(rows), TILE // max(rows.shape[1], 1)):
            estimate, root = fitted.fit.linear(k, rows[some])
            self.estimate[some] += estimate
            self.error[some] = np.linalg.norm(root, axis=1)
            self.strata += fitted.inference.strata_of({k: rows[some]})
        self.df, self.inflation = np.reshape([(s.df, s.inflation) for s in self.strata], (-1, 2)).T
        self.adjusted = self.error * np.sqrt(self.inflation)
        self.testable = (self.error > 0) & (self.df >= 1)

    @cached_property
    def root(self) -> Array:
        """R, where RR′ is the covariance of the estimates."""
        return self.fitted.fit.linear(self.k, self.rows)[1]

    def columns(self) -> dict[str, Array]:
        designed = self.testable & np.isfinite(self.df)
        adjusted, df = np.where(designed, [self.adjusted, self.df], np.nan)
        estimates = {"estimate": self.estimate, "std_error": self.error}
        return estimates | {"adjusted_std_error": adjusted, "df": df}

    @cached_property
    def sides(self) -> Array:
        return infinite_sides(self.fitted, self.k, self.rows)

    @property
    def values(self) -> Array:
        """The estimates, with the infinite ones at ±∞."""
        return np.where(self.sides, self.sides * np.inf, self.estimate)

    @property
    def middle(self) -> Array:
        """The value that is carried to the data's scale."""
        return self.values

    @cached_property
    def infinite(self) -> Array:
        """The rows whose estimates are infinite. They have no standard error, so they are profiled."""
        rows = np.flatnonzero((np.abs(self.sides) == 1) & ~(self.df < 1))
        return rows if len(rows) <= MOST_ONE_SIDED else rows[:0]

    @cached_property
    def _by_likelihood(self) -> Combinations | None:
        """The infinite combinations, in a fit that can be profiled."""
        try:
            fitted = self.fitted.inference.by_likelihood
        except EstimationError:
            return None
        known = fitted.estimator.has_likelihood and self.k in fitted.fit.prepared.limits
        rows, offset = self.rows[self.infinite], self.offset[self.infinite]
        return fitted.combinations(self.k, rows, offset) if known else None

    @property
    def profiled(self) -> bool:
        return self.fitted.inference.is_profiled(self.k) and len(self.rows) <= MOST_PROFILED

    @cached_property
    def statistics(self) -> Array:
        """Each estimate over its error; or, if profiled, the signed root of its likelihood ratio."""
        statistics = np.where(self.testable, self.estimate / self.adjusted, np.nan)
        rows = np.flatnonzero(np.abs(statistics) > 0.05)
        if self.profiled and len(rows):
            ends = [self._end(row, -self.estimate[row] / self.error[row]) for row in rows.tolist()]
            ends = [replace(end, scale=end.scale / 10) for end in ends]  # to stop close to zero
            psi, ratios = np.array(trace_profiles(self.fitted.maximised.maximum, ends)).T
            ratios += [2 * e.stiffness * (x - e.guess) ** 2 for e, x in zip(ends, psi, strict=True)]
            statistics[rows] = np.copysign(np.sqrt(ratios), statistics[rows])
        return statistics

    @property
    def t_values(self) -> Array:
        """The t values that have the same p-values as the statistics."""
        if not self.profiled:
            return self.statistics
        return np.array([s.as_t(z * z) for s, z in zip(self.strata, self.statistics, strict=True)])

    def limits(self, critical: Array, alpha: float = 0.05) -> Array:

        if self.profiled:
            return self.profile_limits(critical)
        return self._plain_limits(critical, alpha)

    def _plain_limits(self, critical: Array, alpha: float = 0.05) -> Array:
        limits, rows = self.estimate + np.outer([-1, 1], critical * self.adjusted), self.infinite
        if len(rows) and (refitted := self._by_likelihood):
            ratios = [stratum.critical_ratio(alpha) for stratum in refitted.strata]
            ends = one_sided_intervals(refitted.fitted.maximised, self.k, refitted.rows, ratios)
            limits[:, rows] = ends.T + refitted.offset
        return limits

    def _end(self, row: int, errors: float) -> End:
        fit, contrast = self.fitted.fit, np.zeros(self.fitted.fit.model.size)
        contrast[fit.model.spans[self.k]] = self.rows[row] @ fit.prepared.bases[self.k].to_natural
        return linear_end(contrast, fit.theta, fit.covariance, errors)

    def profile_limits(self, critical: Array) -> Array:
        """Profile-likelihood limits of the finite combinations; Wald's where the profile fails."""
        fit, limits = self.fitted.maximised, self._plain_limits(critical)
        rows, ends = np.flatnonzero(self.testable & np.isfinite(critical)), []
        for row in rows.tolist():
            root = np.sqrt(self.strata[row].as_ratio(critical[row]))
            for side in (-1, 1):
                end = self._end(row, side * min(root, 2 / self.error[row]))
                limit = end.inside + side * self.open_beyond
                ends.append(replace(end, root=root, scale=min(end.scale, 1), limit=limit))
        if ends:
            profiled = np.reshape(find_ends(fit.maximum, ends), (-1, 2)).T + self.offset[rows]
            limits[:, rows] = np.where(np.isnan(profiled), limits[:, rows], profiled)
        return limits

    def infinite_p_values(self) -> Array:
        if (refitted := self._by_likelihood) is None:
            return np.full(len(self.infinite), np.nan)
        ratios = ratios_against(refitted.fitted.maximised, self.k, refitted.rows, -refitted.offset)
        return np.array([s.p_value(lr, 1) for s, lr in zip(refitted.strata, ratios, strict=True)])

    def further_columns(self) -> dict[str, Array]:
        return {}

    def on_scale(self, scale: Scale) -> tuple[Array, Array]:
        """The estimates and their standard errors, on the data's scale."""
        mean = scale.inverse(self.values if scale.closed else self.estimate)
        return mean, np.abs(scale.slope(self.estimate)) * self.error

    def contrasts(self, weights: sparse.csr_array) -> Combinations:
        rows, rounding = weights @ self.rows, 1e-12 * np.abs(self.rows).max(axis=0)
        rows[(rows < rounding) & (rows > -rounding)] = 0
        return self.fitted.combinations(self.k, rows, weights @ self.offset)

    def adjusted_tests(self, adjust: str, weights: sparse.csr_array) -> FamilyTests:
        """Tests of these contrasts, which have `weights` on the means. Infinite ones get Bonferroni's adjustment."""
        (p_value, critical), tested = np.full((2, len(self.rows)), np.nan), self.testable
        if tested.any():
            p_value[tested], critical[tested] = self._adjusted(adjust, weights)
        bonferroni = 1 if adjust == "none" else len(self.rows)
        if len(self.infinite):
            p_value[self.infinite] = np.minimum(bonferroni * self.infinite_p_values(), 1)
        low, high = self.limits(critical, 0.05 / bonferroni)
        return FamilyTests(p_value, low, high, p_value, adjust)

    def _adjusted(self, method: str, weights: sparse.csr_array) -> Adjusted:
        """Adjust the finite contrasts. Infinite ones are tested apart, but count among the family."""
        tested, infinite = np.flatnonzero(self.testable), len(self.infinite)
        statistics, df = self.t_values[tested], self.df[tested]
        if method == "none" or len(tested) + infinite == 1:
            return unadjusted(statistics, df)
        if method == "tukey":
            return tukey(
                statistics, df, len(np.unique(weights[np.r_[tested, self.infinite]].indices))
            )
        if method == "dunnett":
            return dunnett(statistics, df, self.root[tested] / self.error[tested, None], infinite)
        padded = holm(np.pad(statistics, (0, infinite)), np.pad(df, (0, infinite), "edge"))
        return Adjusted(*(part[: len(tested)] for part in padded))

    def _critical_with(self, other: Self) -> Array:
        """The number of standard errors to a 95% limit, in the coarser stratum of the two."""
        inflation = np.maximum(self.inflation, other.inflation)
        return t_critical(np.minimum(self.df, other.df)) * np.sqrt(inflation)

    def over(self, denominator: Self) -> tuple[Array, Array]:
        """The ratios, with Fieller's limits, which are NaN where the denominator may be zero."""
        square = self._critical_with(denominator) ** 2
        a = denominator.estimate**2 - square * denominator.error**2
        b = self.estimate * denominator.estimate - square * np.vecdot(self.root, denominator.root)
        c = self.estimate**2 - square * self.error**2
        root = np.sqrt(np.where(a > 0, b * b - a * c, np.nan))
        return self.estimate / denominator.estimate, np.array([b - root, b + root]) / a

    def relative_limits(self, denominator: Self, transform: Callable[[Array], Array]) -> Array:
        """Delta-method limits of the first transformed ratio over each other."""
        x, (low, _) = self.over(denominator)
        steepness = np.log(transform(x + 1e-6) / transform(x - 1e-6)) / 2e-6
        scale = (steepness / denominator.estimate)[:, None]
        roots = (self.root - x[:, None] * denominator.root) * scale
        margin = self._critical_with(denominator) * np.linalg.norm(roots[0] - roots, axis=1)
        limits = transform(x[:1]) / transform(x) * np.exp(np.outer([-1, 1], margin))
        return np.where(np.isnan(low) | np.isnan(low[0]), np.nan, limits)

    def of_pairs(self, function: Callable[[Array], Array], rows: Array, base: Array) -> Array:
        """A function of each of `rows` and its `base`, with its range over their joint 95% ellipse.

        For a ratio, that gives Fieller's limits. A profiled contrast keeps its own, about the base's estimate.
        """
        difference = self.rows[rows] - self.rows[base]
        gap = self.fitted.combinations(self.k, difference, self.offset[rows] - self.offset[base])
        radius = gap._critical_with(gap)[:, None]
        shared = np.vecdot(self.root[rows], self.root[base]) / self.error[base]
        apart = np.sqrt(np.maximum(self.error[rows] ** 2 - shared**2, 0))
        second = self.estimate[base, None] + radius * np.outer(self.error[base], np.cos(ANGLES))
        around = np.outer(shared, np.cos(ANGLES)) + np.outer(apart, np.sin(ANGLES))
        first = self.estimate[rows, None] + radius * around
        if len(profiled := np.arange(len(rows)) if gap.profiled else gap.infinite):
            ends = gap.limits(t_critical(gap.df))[:, profiled]
            ends = np.resize(ends, (len(ANGLES), len(profiled))).T
            second[profiled] = self.estimate[base[profiled], None]
            open_ends = gap.sides[profiled, None] * np.inf
            first[profiled] = second[profiled] + np.where(np.isnan(ends), open_ends, ends)
        values, estimates = function(np.array([first, second])), function(self.values[[rows, base]])
        return np.array([estimates, values.min(axis=1), values.max(axis=1)])


def infinite_sides(fitted: Fitted, k: int, rows: Array) -> Array:
    """For combinations of a predictor's coefficients: 0 if finite, ±1 if infinite, NaN if unknown."""
    prepared, sides = fitted.fit.prepared, np.zeros(len(rows))
    if prepared.limits:
        sides[~prepared.bases[k].estimable(rows)] = np.nan
    if limit := prepared.limits.get(k):
        known: dict[bytes, float] = {}
        for row in np.flatnonzero(sides):
            contrast = rows[row] @ prepared.whole_bases[k].to_natural
            if (key := (contrast @ limit.free).round(8).tobytes()) not in known:
                known[key] = limit.side(contrast) or np.nan
            sides[row] = known[key]
    return sides

"""Linear combinations of one predictor's coefficients, with their errors and limits."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from survmix_cli.analyses.fitted import Fitted
from survmix_cli.analyses.grid import infinite_sides, strata_of
from survmix_cli.arrays import Array
from survmix_cli.errors import EstimationError
from survmix_cli.estimation.design_df import Stratum
from survmix_cli.estimation.infinite import one_sided_intervals, ratios_against
from survmix_cli.estimation.multiplicity import t_critical
from survmix_cli.estimation.profile import find_ends, linear_end

MOST_ONE_SIDED = 40
OPEN = 12  # an interval that reaches this far from its estimate has no end


class Combinations:
    """An infinite one is NaN."""

    def __init__(self, fitted: Fitted, k: int, rows: Array, offset: Array) -> None:
        self.fitted, self.k, self.rows, self.offset = fitted, k, rows, offset
        estimate, self.root = fitted.fit.linear(k, rows)
        self.estimate, self.error = estimate + offset, np.linalg.norm(self.root, axis=1)
        self.strata: list[Stratum] = strata_of(fitted, {k: rows})
        self.df, self.inflation = np.reshape([(s.df, s.inflation) for s in self.strata], (-1, 2)).T
        self.adjusted = self.error * np.sqrt(self.inflation)
        self.testable = (self.error > 0) & (self.df >= 1)

    def columns(self) -> dict[str, Array]:
        designed = self.testable & np.isfinite(self.df)
        adjusted, df = np.where(designed, [self.adjusted, self.df], np.nan)
        return {
            "estimate": self.estimate,
            "std_error": self.error,
            "adjusted_std_error": adjusted,
            "df": df,
        }

    @cached_property
    def sides(self) -> Array:
        return infinite_sides(self.fitted, self.k, self.rows)

    @property
    def values(self) -> Array:
        """The estimates, with the infinite ones at ±∞."""
        return np.where(self.sides, self.sides * np.inf, self.estimate)

    @cached_property
    def infinite(self) -> Array:
        """Those that are profiled, having no standard error."""
        rows = np.flatnonzero((np.abs(self.sides) == 1) & ~(self.df < 1))
        return rows if len(rows) <= MOST_ONE_SIDED else rows[:0]

    @cached_property
    def _by_likelihood(self) -> Combinations | None:
        """The infinite ones, in a fit that can be profiled."""
        try:
            fitted = self.fitted.by_likelihood
        except EstimationError:
            return None
        known = fitted.fit.has_likelihood and self.k in fitted.fit.prepared.limits
        return (
            Combinations(fitted, self.k, self.rows[self.infinite], self.offset[self.infinite])
            if known
            else None
        )

    def limits(self, critical: Array, alpha: float = 0.05) -> Array:
        limits, rows = self.estimate + np.outer([-1, 1], critical * self.adjusted), self.infinite
        if len(rows) and (own := self._by_likelihood):
            ratios = [stratum.critical_ratio(alpha) for stratum in own.strata]
            limits[:, rows] = (
                one_sided_intervals(own.fitted.fit, self.k, own.rows, ratios).T + own.offset
            )
        return limits

    def profile_limits(self) -> Array:
        """95% limits of the finite ones from the profile likelihood; Wald's where that fails."""
        fit, limits = self.fitted.fit, self.limits(t_critical(self.df))
        rows, ends = np.flatnonzero(self.testable), []
        for row in rows:
            contrast = np.zeros(fit.model.size)
            contrast[fit.model.spans[self.k]] = (
                self.rows[row] @ fit.prepared.bases[self.k].to_natural
            )
            root = np.sqrt(self.strata[row].critical_ratio())
            for side in (-1, 1):
                end = linear_end(
                    contrast, fit.theta, fit.covariance, side * min(root, 2 / self.error[row])
                )
                ends.append(
                    replace(end, root=root, scale=min(end.scale, 1), limit=end.inside + side * OPEN)
                )
        if ends:
            reached = find_ends(fit.maximum.working, fit.maximum.working_peak, ends)
            found = np.reshape(reached, (-1, 2)).T + self.offset[rows]
            limits[:, rows] = np.where(np.isnan(found), limits[:, rows], found)
        return limits

    def infinite_p_values(self) -> Array:
        if (own := self._by_likelihood) is None:
            return np.full(len(self.infinite), np.nan)
        ratios = ratios_against(own.fitted.fit, self.k, own.rows, -own.offset)
        return np.array(
            [stratum.p_value(ratio, 1) for stratum, ratio in zip(own.strata, ratios, strict=True)]
        )

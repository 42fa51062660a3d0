"""Linear combinations of one predictor's coefficients, with their errors and limits."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.inference.grid import infinite_sides, strata_of
from survmix_cli.model.design_df import Stratum
from survmix_cli.sampling.draws import TAILS
from survmix_cli.stats.one_sided import one_sided_intervals, ratios_against
from survmix_cli.stats.profile import End, find_ends, linear_end, trace_profiles

MOST_ONE_SIDED, MOST_PROFILED = 40, 500
MOST_DRAWN = 10_000_000  # combinations × draws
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

    @property
    def middle(self) -> Array:
        """What is carried to the data's scale. Of a posterior that is the median, which any scale keeps."""
        return self.values if self.draws is None else np.median(self.draws, axis=1)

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

    @cached_property
    def draws(self) -> Array | None:
        """From a posterior: (combinations, draws)."""
        if not (fit := self.fitted.fit).draws:
            return None
        theta = fit.draws.thinned(max(MOST_DRAWN // len(self.rows), 1000))[
            :, fit.model.spans[self.k]
        ]
        return self.rows @ fit.prepared.bases[self.k].to_natural @ theta.T + self.offset[:, None]

    @property
    def profiled(self) -> bool:
        return self.fitted.is_profiled(self.k) and len(self.rows) <= MOST_PROFILED

    @cached_property
    def statistics(self) -> Array:
        """Each estimate over its error; or, if profiled, the signed root of its likelihood ratio."""
        fit = self.fitted.fit
        statistics = np.where(self.testable, self.estimate / self.adjusted, np.nan)
        rows = np.flatnonzero(np.abs(statistics) > 0.05)
        if self.profiled and len(rows):
            ends = [self._end(row, -self.estimate[row] / self.error[row]) for row in rows.tolist()]
            ends = [replace(end, scale=end.scale / 10) for end in ends]  # to stop close to zero
            psi, ratios = np.array(
                trace_profiles(fit.maximum.working, fit.maximum.working_loglik, ends)
            ).T
            ratios += [
                2 * end.stiffness * (own - end.guess) ** 2
                for end, own in zip(ends, psi, strict=True)
            ]
            statistics[rows] = np.copysign(np.sqrt(ratios), statistics[rows])
        return statistics * (np.nan if fit.draws else 1)

    @property
    def t_values(self) -> Array:
        """With the p-values of the statistics."""
        if not self.profiled:
            return self.statistics
        return np.array(
            [own.as_t(z * z) for own, z in zip(self.strata, self.statistics, strict=True)]
        )

    def limits(self, critical: Array, alpha: float = 0.05) -> Array:
        if self.draws is not None:
            return np.quantile(self.draws, TAILS, axis=1)
        return (
            self.profile_limits(critical) if self.profiled else self._plain_limits(critical, alpha)
        )

    def _plain_limits(self, critical: Array, alpha: float = 0.05) -> Array:
        limits, rows = self.estimate + np.outer([-1, 1], critical * self.adjusted), self.infinite
        if len(rows) and (own := self._by_likelihood):
            ratios = [stratum.critical_ratio(alpha) for stratum in own.strata]
            limits[:, rows] = (
                one_sided_intervals(own.fitted.fit, self.k, own.rows, ratios).T + own.offset
            )
        return limits

    def _end(self, row: int, errors: float) -> End:
        fit, contrast = self.fitted.fit, np.zeros(self.fitted.fit.model.size)
        contrast[fit.model.spans[self.k]] = self.rows[row] @ fit.prepared.bases[self.k].to_natural
        return linear_end(contrast, fit.theta, fit.covariance, errors)

    def profile_limits(self, critical: Array) -> Array:
        """Limits of the finite ones from the profile likelihood; Wald's where that fails."""
        fit, limits = self.fitted.fit, self._plain_limits(critical)
        rows, ends = np.flatnonzero(self.testable & np.isfinite(critical)), []
        for row in rows.tolist():
            root = np.sqrt(self.strata[row].as_ratio(critical[row]))
            for side in (-1, 1):
                end = self._end(row, side * min(root, 2 / self.error[row]))
                reach = side * OPEN * (4 if fit.model.penalised else 1)
                ends.append(
                    replace(end, root=root, scale=min(end.scale, 1), limit=end.inside + reach)
                )
        if ends:
            reached = find_ends(fit.maximum.working, fit.maximum.working_loglik, ends)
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

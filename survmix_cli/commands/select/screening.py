"""The largest p-value that each drop could have, from the current fit alone.

A refit's likelihood ratio is close to Wald's statistic, unless the likelihood flattens on the way
to the null. A drop that cannot reach the best p-value even then need not be fitted.
"""

from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.commands.select.moves import Move
from survmix_cli.data.terms import Term
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.model.design_df import ASYMPTOTIC, Stratum

# The root of the ratio is taken to be at least z / (1 + FLATTENING·z), where z is Wald's. A rate
# that rests on a single event needs 1/6; more events need less.
FLATTENING = 0.25
NOISE = 0.005  # in a likelihood ratio, from the tolerances of two fits
ROWS_PER_PARAMETER = 10
MOST_LEVERAGE = 0.1  # one row's share of a term's sum of squares
FEWEST_DF = 3


def least_ratio(wald: float) -> float:
    return wald / (1 + FLATTENING * wald**0.5) ** 2 - NOISE


class Screen:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.fit = fitted, fitted.fit

    def floor(self, move: Move) -> float:
        """The least likelihood ratio that this move could have; 0 if only a refit can tell."""
        if not (move.dropped and self._is_regular and self._removes_columns(move)):
            return 0.0
        rows = self._hypothesis(move)
        estimate, cross = rows @ self.fit.theta, rows @ self.fit.covariance
        multipliers = np.linalg.lstsq(cross @ rows.T, estimate)[0]
        if self._rests_on_few_rows(move, multipliers @ cross):
            return 0.0
        return max(least_ratio(estimate @ multipliers), 0.0)

    def ceiling(self, move: Move, floor: float) -> float:
        """The p-value of that ratio, in whichever stratum makes it largest."""
        if not floor:
            return 1.0
        df = sum(self.fitted.designs[name].of_term(term).sum() for name, term in move.dropped)
        strata = (stratum for name, _ in move.dropped for stratum in self._strata[name])
        return max(float(stratum.p_value(floor, df)) for stratum in strata)

    @cached_property
    def _strata(self) -> dict[str, list[Stratum]]:
        strata, names = self.fitted.inference.strata, enumerate(self.fitted.designs)
        return {name: strata.possible(k) if strata else [ASYMPTOTIC] for k, name in names}

    @cached_property
    def _is_regular(self) -> bool:
        """Whether the fit is an ordinary maximum inside the parameter space, with data to spare."""
        fitted, prepared = self.fitted, self.fit.prepared
        mixture = not set(fitted.designs) <= {"location", "scale", "shape", "hazard"}
        ridged = mixture or fitted.outcome.is_skewed or fitted.delta or self.fit.model.laws
        if ridged or prepared.limits or not fitted.estimator.has_likelihood:
            return False
        return bool(
            self.fit.model.rows >= ROWS_PER_PARAMETER * self.fit.parameters
            and all(basis.independent.all() for basis in prepared.bases)
            and (np.diag(self.fit.covariance) > 0).all()  # none is held on its boundary
            and all(s.df >= FEWEST_DF for strata in self._strata.values() for s in strata)
        )

    def _removes_columns(self, move: Move) -> bool:
        """Whether the move only sets coefficients to zero. A dispersion that may vanish has no parabola."""
        vanishing = "scale" if self.fit.model.family.vanishing_scale else None
        return all(name != vanishing and self._is_pure(name, term) for name, term in move.dropped)

    def _is_pure(self, name: str, term: Term) -> bool:
        """A term that stands in for a missing margin hands it on to another when it goes."""
        design = self.fitted.designs[name]
        parts = [design.columns[j].parts for j in np.flatnonzero(design.of_term(term))]
        reduced = all(level is None or reduced for part in parts for _, level, reduced in part)
        return reduced and {len(part) for part in parts} == {len(term)}

    def _hypothesis(self, move: Move) -> Array:
        """The dropped coefficients, as combinations of θ of unit length."""
        blocks, model = [], self.fit.model
        for name, term in move.dropped:
            k, tested = self._place(name), self.fitted.designs[name].of_term(term)
            blocks.append(np.zeros((tested.sum(), model.size)))
            blocks[-1][:, model.spans[k]] = self.fit.prepared.bases[k].to_natural[tested]
        rows = np.vstack(blocks)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def _rests_on_few_rows(self, move: Move, step: Array) -> bool:
        """Whether Wald's step to the null moves one row so far that it could bend the likelihood alone."""
        moved = self.fit.model.fixed_part(self.fit.theta - step)
        places = (self._place(name) for name, _ in move.dropped)
        squares = ((moved[k] - self._predictors[k]) ** 2 for k in places)
        return any(each.max() > MOST_LEVERAGE * each.sum() for each in squares)

    @cached_property
    def _predictors(self) -> list[Array]:
        return self.fit.model.fixed_part(self.fit.theta)

    def _place(self, name: str) -> int:
        return list(self.fitted.designs).index(name)

"""Denominator degrees of freedom from the design, as an analysis of variance would count them.

A random effect is a stratum, with as many degrees of freedom as it adds to the fixed terms and to
the effects that it is nested in. A fixed term belongs to a stratum if any part of it is constant
within that effect's groups. It takes the fewest of those strata, or else the residual.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from survmix_cli.arrays import Array
from survmix_cli.families.family import SPREADS
from survmix_cli.families.glms.glm import Glm
from survmix_cli.model.model import Effect, Grouping, Model
from survmix_cli.model.subspaces import gram_rank, row_space
from survmix_cli.numerics.basis import Basis, null_space

CONSTANT = 1e-9  # a direction with no more of its variation within groups has none
LARGE_DF = 1e9  # SciPy's t takes no infinity
MOST_COLUMNS = 1500  # beyond this, further groups count in full, which errs towards fewer df
MOST_BASELINES = 300  # beyond this, they count as one


class Stratum(NamedTuple):
    """`size` is the degrees of freedom before the fixed terms took theirs.

    Maximum likelihood divides a stratum's sum of squares by `size`, where `df` would be unbiased.
    The methods here undo that, and are exact for a balanced design with normal errors.
    """

    df: float
    size: float
    sandwich: bool = False

    @property
    def inflation(self) -> float:
        """Of a variance estimated in this stratum."""
        return self.size / self.df if 0 < self.df < self.size else 1.0

    def pooled_with(self, coarser: Stratum) -> Stratum:
        """Maximum likelihood pools a stratum whose variance is zero with the next finer one.

        It does so just when that sum of squares is low by chance: by about √size mean squares.
        """
        if self.df == self.size:  # no variance was estimated here
            return self
        return self._replace(size=self.size + coarser.size**0.5)

    def wald_test(self, statistic: float, df: int) -> tuple[float, int, float, float]:
        """A Wald χ² as it is reported: the statistic, both degrees of freedom and p."""
        if np.isinf(below := self.df):
            return statistic, df, np.nan, special.chdtrc(df, statistic)
        ratio = statistic / self.inflation / df
        if self.sandwich:  # a whole matrix was estimated from the clusters, as in Hotelling's T²
            below = below - df + 1 if below >= df else np.nan
            ratio *= below / self.df
        return ratio, df, below, special.fdtrc(df, below, ratio)

    def _as_f(self, likelihood_ratio: float | Array) -> Array:
        """F times its numerator's df. Where no variance was estimated, the ratio is a sum of squares."""
        if self.df == self.size:
            return np.asarray(likelihood_ratio)
        return self.df * np.expm1(np.minimum(likelihood_ratio / self.size, 300))

    def p_value(self, likelihood_ratio: float | Array, df: int) -> Array:
        if np.isinf(self.df):
            return special.chdtrc(df, likelihood_ratio)
        return special.fdtrc(df, self.df, self._as_f(likelihood_ratio) / df)

    def critical_ratio(self, alpha: float = 0.05) -> float:
        """The likelihood ratio on one degree of freedom at which p = alpha."""
        return self.as_ratio(float(t_critical(self.df, alpha)))

    def as_ratio(self, t: float) -> float:
        """The likelihood ratio that has the p-value of this t."""
        return t * t if self.df == self.size else self.size * np.log1p(t * t / self.df)

    def as_t(self, ratio: float) -> float:
        return float(np.sqrt(self._as_f(ratio)))


ASYMPTOTIC = Stratum(np.inf, np.inf)


class ErrorStrata:
    def __init__(self, model: Model) -> None:
        # A control is no replicate of any treatment.
        if "natural_mortality" in model.family.predictors:
            model = replace(model, weights=model.weights * model.designs[0].any(axis=0))
        self.model, self.absorbed = _with_baselines(model)
        self.columns = [self._columns(d) for d in range(len(model.effects))]
        self._within, self._means = cache(self._within_gram), cache(self._group_means)
        self._joint_rank, self._spans = cache(self._rank_with), cache(self._has_in_span)
        self.of_effect = [self._stratum(d) for d in range(len(model.effects))]

    def of_term(self, predictor: int, term: Array, others: Array) -> Stratum:
        """`term` and `others` are design columns in the predictor's orthonormal coordinates."""
        if not predictor and len(self.absorbed) and not others.shape[1] and self._on(0):
            return min(self.of_effect[d] for d in self._on(0))  # the baseline itself
        *between, (residual, _) = self.shares(predictor, term, others)
        return min((stratum for stratum, count in between if count), default=residual)

    def shares(
        self, predictor: int, term: Array, others: Array, at_zero: Collection[int] = ()
    ) -> list[tuple[Stratum, int]]:
        """How many of the degrees of freedom that `term` adds lie in each stratum; the residual is last."""
        if not predictor and len(self.absorbed):
            room = (0, len(self.absorbed) - len(term)), (0, 0)
            term = np.pad(term, room)
            others = np.hstack([self.absorbed, np.pad(others, room)])
        with_term, without = _orthonormal(np.hstack([others, term])), _orthonormal(others)

        def between(d: int) -> int:
            """Directions that vary only a little within groups count too, if they are most of the term."""
            larger, smaller = (self._constant_within(span, d) for span in (with_term, without))
            exactly, nearly = np.subtract(larger, smaller).tolist()
            return nearly if 2 * nearly >= with_term.shape[1] - without.shape[1] else exactly

        counts: dict[int, int] = {}
        for d in sorted(self._on(predictor), key=lambda d: self.columns[d].shape[1]):
            outer = sum(count for e, count in counts.items() if count and self._spans(d, e))
            counts[d] = max(between(d) - outer, 0)
        residual = self._residual_for(predictor)
        if self._weighs_rows(predictor):
            added = with_term @ null_space(without.T @ with_term)
            residual = residual._replace(size=residual.size + self._cost_of_weights(added))
        strata: dict[int | None, Stratum] = {d: self._for_terms(d) for d in counts}
        strata[None] = residual
        for e in set(counts).intersection(at_zero):
            finer = (d for d in counts if d not in at_zero and self._spans(d, e))
            below = next(finer, None)
            strata[below] = strata[below].pooled_with(self.of_effect[e])
        rest = max(with_term.shape[1] - without.shape[1] - sum(counts.values()), 0)
        return list(zip(strata.values(), [*counts.values(), rest], strict=True))

    def possible(self, predictor: int) -> list[Stratum]:
        """Every stratum that `shares` could give while no variance is zero, at its most cautious."""
        residual = self._residual_for(predictor)
        if self._weighs_rows(predictor):  # the cost is a mean of these leverages
            leverages = (self.model.designs[1] ** 2).sum(axis=0)
            residual = residual._replace(size=residual.size + 4 * leverages.max())
        return [*map(self._for_terms, self._on(predictor)), residual]

    def _constant_within(self, span: Array, d: int) -> tuple[int, int]:
        """How many directions of the span are constant within effect d's groups; and how many nearly are.

        A cage's temperature is known from a dozen cages, however many readings differ by a tenth of
        a degree. Nearly means under a tenth of the variation within groups that chance would give.
        """
        shares, rows = np.linalg.eigvalsh(self._within_span(span, d)), self.model.weights.sum()
        nearly = max((1 - self.columns[d].shape[1] / rows) / 10, CONSTANT)
        return int((shares <= CONSTANT).sum()), int((shares <= nearly).sum())

    def _within_span(self, span: Array, d: int) -> Array:
        """Cross-products within effect d's groups, of the part of a span that could be constant there."""
        if not span.size:
            return np.zeros((0, 0))
        means = self._means(d)
        if self.model.effects[d].predictor or span.shape[1] <= 4 * len(means):
            return span.T @ self._within(d) @ span
        # The design is orthonormal, so all that is at right angles to a few means is within groups.
        span = span @ np.linalg.qr((means @ span).T)[0]
        x, means = span.T @ self.model.designs[0] * self._root_weights, means @ span
        return x @ x.T - means.T @ means

    def _for_terms(self, d: int) -> Stratum:
        """A flexible law fits the chance pattern of few groups, which makes their errors look small."""
        df, law = self.of_effect[d].df, self.model.effects[d].law
        return self.of_effect[d]._replace(df=max(df**2 / (df + law.cost), 1.0) if law else df)

    @cached_property
    def residual(self) -> Stratum:
        """Where the rows' own spread is estimated, the fixed terms make it too small here too."""
        family, count = self.model.family, float(self.model.weights.sum())
        predictors = range(1 if isinstance(family, Glm) else len(self.model.designs))
        df = max(count - sum(self._joint_rank(k, self._on(k)) for k in predictors), 1.0)
        if not SPREADS.intersection(family.predictors):
            return Stratum(df, df)
        by_groups = sum(self._joint_rank(k, self._on(k), with_fixed=False) for k in predictors)
        return Stratum(df, max(count - by_groups, df))

    def _residual_for(self, predictor: int) -> Stratum:
        model, (df, size, _) = self.model, self.residual
        share = model.family.small_sample_share(predictor, model.response, model.weights)
        return Stratum(df, df + (size - df) * share)

    def _weighs_rows(self, predictor: int) -> bool:
        """Whether this is the location of lifetimes whose spread has terms."""
        model = self.model
        has_spread = SPREADS.intersection(model.family.predictors[1:2])
        varies = bool(has_spread) and len(model.designs[1]) > 1
        return varies and not predictor and not isinstance(model.family, Glm)

    def _cost_of_weights(self, directions: Array) -> float:
        """Rows count by their estimated spreads, which makes errors larger than they look.

        This is Kackar and Harville's allowance, at equal spreads: 4/n of the variance for each
        column of the spread that turns the term into something that the location does not hold.
        """
        model, total = self.model, 0.0
        (x, spread, *_), weights = model.designs, self._root_weights**2
        for column in directions.T @ x:
            product = spread * column
            total += (product**2 @ weights).sum() - (((product * weights) @ x.T) ** 2).sum()
        return 4 * round(total / max(directions.shape[1], 1), 9)

    def _on(self, predictor: int) -> tuple[int, ...]:
        return tuple(d for d, e in enumerate(self.model.effects) if e.predictor == predictor)

    def _stratum(self, d: int) -> Stratum:
        k = self.model.effects[d].predictor
        spanned = [e for e in self._on(k) if self._spans(d, e)]
        parents = tuple(e for e in spanned if e < d or not self._spans(e, d))
        df = self._joint_rank(k, (d,)) - self._joint_rank(k, parents)
        if df < 1:  # what little varies within groups is then all that there is to go on
            added = self._joint_rank(k, (d,), exact=True) - self._joint_rank(k, parents, exact=True)
            df = min(added, 1)
        size = self._joint_rank(k, (d,), with_fixed=False)
        size -= self._joint_rank(k, parents, with_fixed=False)
        return Stratum(float(df), float(size))

    def _columns(self, d: int) -> sparse.csr_array:
        """The effect's columns of Z, one for each group where it acts, scaled to unit length."""
        effect = self.model.effects[d]
        codes = self.model.groupings[effect.grouping].codes
        values = effect.covariate * self._root_weights
        lengths = np.sqrt(np.bincount(codes, values**2))
        present = np.maximum(np.cumsum(lengths > 0) - 1, 0)
        entries = values / np.where(lengths > 0, lengths, 1)[codes]
        return sparse.csr_array((entries, present[codes], np.arange(len(codes) + 1)))

    @cached_property
    def _root_weights(self) -> Array:
        return np.sqrt(self.model.weights / self.model.weights.sum())

    def _has_in_span(self, d: int, e: int) -> bool:
        """Whether effect e's columns are combinations of effect d's."""
        if d == e:
            return True
        shared = (self.columns[d].T @ self.columns[e]).data
        return abs(shared @ shared - self.columns[e].shape[1]) < 1e-6

    def _design(self, d: int) -> Array:
        return self.model.designs[self.model.effects[d].predictor]

    def _group_means(self, d: int) -> Array:
        """Z′X, for effect d's columns of unit length."""
        return self.columns[d].T @ (self._design(d) * self._root_weights).T

    def _within_gram(self, d: int) -> Array:
        """Cross-products of X, after effect d is regressed out."""
        x, means = self._design(d) * self._root_weights, self._means(d)
        return x @ x.T - means.T @ means

    def _joint_gram(self, fixed: Array, d: int, further: list[int]) -> Array:
        """Cross-products of these directions of X and further effects, after effect d is regressed out."""
        z = sparse.hstack([self.columns[e] for e in further], format="csr")
        overlap = self.columns[d].T @ z
        cross = (np.vstack(list(map(self._means, further))) - overlap.T @ self._means(d)) @ fixed
        of_effects = (z.T @ z - overlap.T @ overlap).toarray()
        return np.block([[fixed.T @ self._within(d) @ fixed, cross.T], [cross, of_effects]])

    def _rank_with(
        self, predictor: int, effects: tuple[int, ...], with_fixed: bool = True, exact: bool = False
    ) -> int:
        """The rank of [X Z] for these effects, or of Z with what the likelihood allows for itself."""
        each = np.eye(len(self.model.designs[predictor]))
        profiled_out = self.integrated if self.integrated.size and not predictor else each[:, :0]
        fixed = each if with_fixed else profiled_out
        if not effects:
            return fixed.shape[1]
        largest = max(effects, key=lambda d: self.columns[d].shape[1])
        further = [e for e in effects if e != largest and not self._spans(largest, e)]
        count = sum(self.columns[e].shape[1] for e in further)
        exactly, nearly = self._constant_within(fixed, largest)
        within = fixed.shape[1] - exactly + count
        if 0 < count <= MOST_COLUMNS:
            within = gram_rank(self._joint_gram(fixed, largest, further), CONSTANT)
        return self.columns[largest].shape[1] + within - (0 if exact else nearly - exactly)

    @cached_property
    def integrated(self) -> Array:
        """A normal frailty is integrated with the baselines profiled out, as REML would have it."""
        model = self.model
        profiled = len(self.absorbed) and not model.fixed_law and "cluster" not in model.labels
        return _orthonormal(self.absorbed) if profiled else np.zeros(0)


class ClusterErrorStrata(ErrorStrata):
    """A sandwich is estimated from the clusters alone, so every term is tested among them."""

    def __init__(self, model: Model, corrected: bool) -> None:
        effects = tuple(Effect(k, np.ones(model.rows), 0, k) for k in range(len(model.designs)))
        grouping = Grouping(model.labels["cluster"], int(model.labels["cluster"].max()) + 1)
        super().__init__(replace(model, groupings=(grouping,), effects=effects))
        self.corrected = corrected

    def of_term(self, predictor: int, term: Array, others: Array) -> Stratum:
        df, size, _ = self.of_effect[predictor]
        df = df or size - 1  # the clusters have baselines of their own
        # Mancl and DeRouen's (2001) correction, for clusters of equal leverage.
        return Stratum(df, df if self.corrected else size**2 / df, sandwich=True)


def _with_baselines(model: Model) -> tuple[Model, Array]:
    """Each baseline hazard counts as an intercept: the design with those, and their coordinates."""
    if not model.family.semiparametric:
        return model, np.zeros((0, 0))
    codes, x = model.baselines, model.designs[0]
    if codes is None or model.baseline_count > min(MOST_BASELINES, 5e7 / model.rows):
        codes = np.zeros(model.rows, int)
    intercepts, weights = np.equal.outer(np.unique(codes), codes), model.weights
    design = np.vstack([x, intercepts])
    basis = Basis.of(design, weights)  # x is orthonormal already, and keeps its coordinates
    designs = basis.whiten(design), *model.designs[1:]
    return replace(model, designs=designs), basis.coordinates[:, len(x) :]


def _orthonormal(columns: Array) -> Array:
    return row_space(columns.T).T


def t_critical(df: Array | float, alpha: float = 0.05) -> Array:
    return -special.stdtrit(np.minimum(df, LARGE_DF), alpha / 2)

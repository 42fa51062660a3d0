"""Denominator degrees of freedom from the design, as an analysis of variance would count them.

A random effect is a stratum, with as many degrees of freedom as it adds to the fixed terms and to
the effects that it is nested in. A fixed term belongs to a stratum if any part of it is constant
within that effect's groups. It takes the fewest of those strata, or else the residual.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array
from survmix_cli.estimation.basis import null_space
from survmix_cli.estimation.model import Model

MOST_COLUMNS = 1500  # beyond this, further groups count in full, which errs towards fewer df


class Strata:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.columns = [self._columns(d) for d in range(len(model.effects))]
        self.within = [self._within_gram(d, []) for d in range(len(model.effects))]
        self.df = [self._stratum_df(d) for d in range(len(model.effects))]

    def term_df(self, predictor: int, term: Array, others: Array) -> float:
        """`term` and `others` are design columns in the predictor's orthonormal coordinates."""
        with_term, without = _orthonormal(np.hstack([others, term])), _orthonormal(others)

        def between(span: Array, d: int) -> int:
            return span.shape[1] - _rank(span.T @ self.within[d] @ span)

        strata = [d for d in self._on(predictor) if between(with_term, d) > between(without, d)]
        return min((self.df[d] for d in strata), default=self.residual_df)

    @cached_property
    def residual_df(self) -> float:
        used = sum(self._joint_rank(k, self._on(k)) for k in range(len(self.model.designs)))
        return max(float(self.model.weights.sum()) - used, 1.0)

    def _on(self, predictor: int) -> list[int]:
        return [d for d, effect in enumerate(self.model.effects) if effect.predictor == predictor]

    def _stratum_df(self, d: int) -> float:
        k = self.model.effects[d].predictor
        parents = [
            e for e in self._on(k) if self._spans(d, e) and not (e >= d and self._spans(e, d))
        ]
        return float(self._joint_rank(k, [d]) - self._joint_rank(k, parents))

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
        return np.sqrt(self.model.weights[0] / self.model.weights.sum())

    def _spans(self, d: int, e: int) -> bool:
        """Whether effect e's columns are combinations of effect d's."""
        shared = (self.columns[d].T @ self.columns[e]).data
        return abs(shared @ shared - self.columns[e].shape[1]) < 1e-6

    def _within_gram(self, d: int, further: list[int]) -> Array:
        """Cross-products of X and further effects, after effect d is regressed out."""
        design = self.model.designs[self.model.effects[d].predictor]
        x, absorbed = (design * self._root_weights).T, self.columns[d].T
        means = absorbed @ x
        gram = x.T @ x - means.T @ means
        if not further:
            return gram
        z = sparse.hstack([self.columns[e] for e in further], format="csr")
        overlap = absorbed @ z
        cross = z.T @ x - overlap.T @ means
        return np.block([[gram, cross.T], [cross, (z.T @ z - overlap.T @ overlap).toarray()]])

    def _joint_rank(self, predictor: int, effects: list[int]) -> int:
        """The rank of [X Z] for these effects."""
        if not effects:
            return len(self.model.designs[predictor])
        largest = max(effects, key=lambda d: self.columns[d].shape[1])
        further = [e for e in effects if e != largest and not self._spans(largest, e)]
        count = sum(self.columns[e].shape[1] for e in further)
        if 0 < count <= MOST_COLUMNS:
            return self.columns[largest].shape[1] + _rank(self._within_gram(largest, further))
        return self.columns[largest].shape[1] + _rank(self.within[largest]) + count


def _rank(gram: Array) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(gram) > 1e-9))


def _orthonormal(columns: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0)
    return null_space(null_space((columns[:, lengths > 0] / lengths[lengths > 0]).T).T)

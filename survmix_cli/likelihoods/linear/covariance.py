"""V = diag(r) + UU′ at any variances, for inference. A row of frequency f stands for f equal rows, so W = f/r."""

from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.linear.elimination import Elimination, eliminate, set_products
from survmix_cli.model.model import Model
from survmix_cli.model.random_design import (
    Layout,
    RandomDesign,
    factorise_information,
    set_determinant_slopes,
    set_factor_slopes,
    set_loadings,
)
from survmix_cli.model.rows import Columns, Rows, slot

LEAST = 1e-6  # on L's diagonal, which `traces` divides by


class ResponseCovariance:
    """Of a model whose effects are all on its first predictor. Columns are (k, rows)."""

    def __init__(self, model: Model, layout: Layout) -> None:
        self.model, self.frequencies = model, model.weights
        self.design = RandomDesign(Rows(model, Columns.of(model, layout.codes)), layout.pattern)
        self._terms = np.zeros((slot(len(model.designs)), 1, model.rows))
        self._terms[slot(0, 0, 0)] = (
            2  # so that the determinant's slope in η is each row's leverage
        )

    def set(self, factor: Array, variances: Array) -> ResponseCovariance:
        self.factor, self.variances = self.design.rows.factor, variances
        self.factor[:], diagonal = factor, np.diagonal(factor)
        np.fill_diagonal(self.factor, np.copysign(np.maximum(np.abs(diagonal), LEAST), diagonal))
        self.weights = self.frequencies / variances
        self._terms[slot(0, 0)] = -self.weights
        set_loadings(self.design)
        if not factorise_information(self.design, self._terms):
            self._terms[slot(0, 0)] = np.nan
        self.__dict__.pop("_slopes", None)
        return self

    def eliminated(self, columns: Array) -> Elimination:
        eliminate(at := Elimination(self.design, columns.T), self._terms[slot(0, 0), 0])
        return at

    def solve(self, columns: Array) -> Array:
        """V⁻¹ times the columns, summed over each row's f copies."""
        return self.eliminated(columns).solved.T

    def information(self, columns: Array) -> Array:
        """X′V⁻¹X."""
        set_products(at := self.eliminated(columns))
        return at.products

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """The leverages, and the slopes of −log|V|/2 in the entries of L."""
        set_determinant_slopes(self.design, self._terms)
        set_factor_slopes(slopes := np.empty(len(self.design.loading_of)), self.design)
        return self.design.by_eta[0], slopes

    def leverages(self) -> Array:
        """The diagonal of UA⁻¹U′."""
        return self._slopes[0]

    def traces(self) -> tuple[Array, Array]:
        """The diagonal of V⁻¹, summed over each row's copies; and tr(V⁻¹·Z_d·Z_e′) for effects of one block.

        That matrix T is symmetric, and the slopes are the lower triangle of −TL.
        """
        by_effects, lower = np.zeros(self.factor.shape), np.zeros(self.factor.shape)
        lower[self.model.entries] = -self._slopes[1]
        for e in reversed(range(len(lower))):
            for d in reversed(range(e, len(lower))):
                rest = lower[d, e] - by_effects[d, e + 1 :] @ self.factor[e + 1 :, e]
                by_effects[d, e] = by_effects[e, d] = rest / self.factor[e, e]
        return self.weights * (1 - self.leverages() / self.variances), by_effects

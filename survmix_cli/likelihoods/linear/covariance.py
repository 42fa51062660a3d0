"""V = diag(r) + UU′ for a batch, through the sparse A = I + U′WU and never as rows by rows.

A row of frequency f stands for f equal rows, so W = f/r. Columns are (members, k, rows).
"""

from functools import cached_property

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.random_design import RandomDesign

LEAST = 1e-6  # on L's diagonal, which `traces` divides by


class Covariance:
    def __init__(
        self, design: RandomDesign | None, factor: Array, variances: Array, frequencies: Array
    ) -> None:
        self.design, self.factor, self.frequencies = design, factor.copy(), frequencies
        diagonal = np.einsum("bdd->bd", self.factor)
        diagonal[:] = np.copysign(np.maximum(np.abs(diagonal), LEAST), diagonal)
        self.variances, self.weights = variances, frequencies / variances
        self.log_determinant = np.vecdot(frequencies, np.log(variances))
        if design:
            self.by_cell = design.curvature({(0, 0): self.weights})
            self.factored = design.layout.factorise(design.sandwich(self.factor.mT, self.by_cell))
            self.log_determinant = self.log_determinant + self.factored.log_determinant

    def modes(self, columns: Array) -> Array:
        """The u that each column would lead to, as a residual."""
        assert self.design
        scores = self.design.crossprod(self.factor, {0: columns * self.weights[:, None]})
        return self.design.layout.solve(self.factored, scores)

    def solve(self, columns: Array, modes: Array | None = None) -> Array:
        """V⁻¹ times the columns, summed over each row's f copies."""
        if self.design:
            modes = self.modes(columns) if modes is None else modes
            columns = columns - self.design.product(self.factor, modes)[0]
        return columns * self.weights[:, None]

    @cached_property
    def inverse(self) -> Array:
        assert self.design
        return self.design.layout.inverse_by_row(self.factored)

    @cached_property
    def diagonal(self) -> Array:
        """Of V⁻¹, summed over each row's copies."""
        if not self.design:
            return self.weights
        leverage = self.design.leverages(self.design.sandwich(self.factor, self.inverse))[0, 0]
        return self.weights * (1 - leverage / self.variances)

    @cached_property
    def traces(self) -> Array:
        """tr(V⁻¹·Z_d·Z_e′) for effects d and e of one block, times L."""
        assert self.design
        return self.design.traces(self.by_cell, self.factor, self.inverse)

    def group_sums(self, columns: Array) -> list[Array]:
        """Z_d′ times the columns, for each effect."""
        assert self.design
        sums = self.design.layout.sum_vectors(self.design.sums({0: columns}))
        return [sums[..., places] for places in self.design.layout.of_level]

"""I + H, where H is the sparse curvature in the random effects u, summed from each row's small matrix.

Vectors are (…, size); what is held by row is (…, effects, rows) or (…, effects, effects, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from survmix_cli.arrays import Array


class TooManyCrossedGroups(Exception):
    pass


class Slots(NamedTuple):
    """One effect: its grouping, and that grouping's level in each row."""

    grouping: int
    codes: Array
    levels: int


class Factored(NamedTuple):
    parts: tuple[Any, ...]
    log_determinant: Array
    definite: Array


class SparsePattern(ABC):
    size: int
    of_level: Sequence[Array]  # for each effect, where its groups sit in u
    of_row: Array
    cost: int  # the numbers that a factorisation holds

    @abstractmethod
    def factorise(self, by_row: Array) -> Factored: ...

    @abstractmethod
    def solve(self, factored: Factored, vectors: Array) -> Array:
        """For (batch, k, size) vectors."""

    @abstractmethod
    def inverse_by_row(self, factored: Factored) -> Array:
        """The inverse's entries among each row's own effects."""

    def _place(self, effects: Sequence[Slots], of_level: Sequence[Array]) -> None:
        self.of_level = of_level
        self.of_row = np.array([at[e.codes] for at, e in zip(of_level, effects, strict=True)])
        self._into_u = GroupSum(self.of_row.ravel(), self.size)

    def sum_vectors(self, by_row: Array) -> Array:
        return self._into_u(by_row.reshape(*by_row.shape[:-2], self.of_row.size))


class GroupSum:
    """Adds up the last axis of an array by these codes."""

    def __init__(self, codes: Array, size: int) -> None:
        self.codes, self.size = codes, size
        self.trivial = size == len(codes) and bool((codes == np.arange(size)).all())
        parts = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        self.matrix = sparse.csc_array(parts, shape=(size, len(codes)))

    def __call__(self, values: Array) -> Array:
        if self.trivial:
            return values
        flat = values.reshape(-1, len(self.codes))
        if len(flat) <= len(self.codes) // 500:  # for a few long vectors, transposing costs more
            sums = np.array([self.matrix @ vector for vector in flat])
        else:
            sums = np.ascontiguousarray((self.matrix @ flat.T).T)
        return sums.reshape(*values.shape[:-1], self.size)

    def spread(self, values: Array) -> Array:
        """Each row's value, from those by code."""
        return values if self.trivial else values.take(self.codes, axis=-1)

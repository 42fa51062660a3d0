"""The layout of nested random effects, in memory proportional to the groups however deep they go.

Each of the finest groups lies in one group of every other grouping. Eliminating its effects leaves
a small matrix among those others, just as a row would give, so the same step is then taken again.
"""

from collections.abc import Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.block_matrix import Factored, GroupSum, Slots, SparsePattern
from survmix_cli.numerics.newton import positive_inverse


def make_layout(effects: Sequence[Slots]) -> SparsePattern:
    if nested := finest_grouping(effects):
        return Nested(effects, *nested)
    from survmix_cli.numerics.arrowhead import Arrowhead  # only crossed effects wait for numba

    return Arrowhead(effects)


def finest_grouping(effects: Sequence[Slots]) -> tuple[Slots, list[Slots]] | None:
    """The grouping nested in all others, and each effect recoded by its levels; None if crossed."""
    finest, recoded = max(effects, key=lambda e: e.levels), []
    for effect in effects:
        parents = np.zeros(finest.levels, np.intp)
        parents[finest.codes] = effect.codes
        if (parents[finest.codes] != effect.codes).any():
            return None
        recoded.append(effect._replace(codes=parents))
    return finest, recoded


class Nested(SparsePattern):
    def __init__(self, effects: Sequence[Slots], finest: Slots, recoded: list[Slots]) -> None:
        is_inner = np.array([e.grouping == finest.grouping for e in effects])
        self.inner, self.rest = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        self.levels, self.into_levels = finest.levels, GroupSum(finest.codes, finest.levels)
        outer = [recoded[d] for d in self.rest.tolist()]
        self.outer = make_layout(outer) if outer else None
        self.split = len(self.inner) * self.levels
        self.size = self.split + (self.outer.size if self.outer else 0)
        self.cost = self.split * len(effects) + (self.outer.cost if self.outer else 0)
        inner_places = np.arange(self.split).reshape(-1, self.levels)
        places = dict(zip(self.inner.tolist(), inner_places, strict=True))
        if self.outer:
            outer_places = (self.split + at for at in self.outer.of_level)
            places |= zip(self.rest.tolist(), outer_places, strict=True)
        self._place(effects, [places[d] for d in range(len(effects))])

    def factorise(self, by_row: Array) -> Factored:
        inner = self.inner[:, None]
        rest = self.rest[:, None]
        sums = self.into_levels(by_row)
        blocks = np.moveaxis(sums[:, inner, self.inner], 3, 1) + np.eye(len(inner))
        inverse, logs, sound = positive_inverse(blocks)
        inverse = np.moveaxis(inverse, 1, 3)
        logs = logs.sum(axis=1)
        definite = np.asarray(sound.all(axis=1))
        if self.outer is None:
            return Factored((inverse, None, None), logs, definite)
        cross = sums[:, inner, self.rest]
        coupling = _times(inverse, cross)
        schur = sums[:, rest, self.rest] - _times(cross.swapaxes(1, 2), coupling)
        outer = self.outer.factorise(schur)
        logs, definite = logs + outer.log_determinant, definite & outer.definite
        return Factored((inverse, coupling, outer), logs, definite)

    def solve(self, factored: Factored, vectors: Array) -> Array:
        (inverse, coupling, outer), lead = factored.parts, vectors.shape[:2]
        top = vectors[..., : self.split].reshape(*lead, -1, self.levels)
        within = _times(top, inverse)
        if self.outer is None:
            return within.reshape(vectors.shape)
        reduced = vectors[..., self.split :] - self.outer.sum_vectors(_times(top, coupling))
        bottom = self.outer.solve(outer, reduced)
        within -= _times(bottom.take(self.outer.of_row, axis=-1), coupling.swapaxes(1, 2))
        return np.concatenate([within.reshape(*lead, -1), bottom], axis=-1)

    def inverse_by_row(self, factored: Factored) -> Array:
        inverse, coupling, outer = factored.parts
        if self.outer is None:
            return self.into_levels.spread(inverse)
        inner, rest, q = self.inner[:, None], self.rest[:, None], len(self.of_row)
        whole = np.empty((len(inverse), q, q, self.levels))
        among_rest = self.outer.inverse_by_row(outer)
        cross = -_times(coupling, among_rest)
        whole[:, inner, self.inner] = inverse - _times(cross, coupling.swapaxes(1, 2))
        whole[:, inner, self.rest], whole[:, rest, self.inner] = cross, cross.swapaxes(1, 2)
        whole[:, rest, self.rest] = among_rest
        return self.into_levels.spread(whole)


def _times(left: Array, right: Array) -> Array:
    """The product of two small matrices for each member and each place on the last axis."""
    total = left[:, :, 0, None] * right[:, None, 0]
    for j in range(1, left.shape[2]):
        total += left[:, :, j, None] * right[:, None, j]
    return total

"""The design U of the standard effects u, where each predictor gains Z·L·u.

Rows that are in all the same groups form a cell. Sums go to the cells first, and L is applied there.
Arrays by predictor are (members, …, rows), and `factor` is each member's L.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.model.model import Model
from survmix_cli.numerics.block_matrix import Factored, GroupSum, Slots
from survmix_cli.numerics.nesting import finest_grouping, make_layout

ByPredictor = dict[int, Array]
ByPair = dict[tuple[int, int], Array]


class GroupEffects(NamedTuple):
    """For each random effect, its predicted value and SD in every group: (batch, levels)."""

    means: list[Array]
    deviations: list[Array]


class RandomDesign:
    def __init__(self, model: Model) -> None:
        self.model, self.predictors = model, [effect.predictor for effect in model.effects]
        pairs = [(effect.grouping, model.groupings[effect.grouping]) for effect in model.effects]
        slots = [Slots(index, grouping.codes, grouping.levels) for index, grouping in pairs]
        self.cells = GroupSum(np.arange(model.rows), model.rows)
        if nested := finest_grouping(slots):
            finest, slots = nested
            self.cells = GroupSum(finest.codes, finest.levels)
        self.slots, self.layout = slots, make_layout(slots)
        self.z = [None if effect.is_intercept else effect.covariate for effect in model.effects]
        self.diagonal = len(model.entries[0]) == len(slots)

    def _along(self, values: Array, *effects: int) -> Array:
        for d in effects:
            values = values if (z := self.z[d]) is None else values * z
        return values

    def mix(self, factor: Array, by_cell: Array) -> Array:
        """L times (members, …, effects, cells)."""
        factor = factor.reshape(len(factor), *(1,) * (by_cell.ndim - 3), *factor.shape[1:])
        if self.diagonal:
            return by_cell * np.diagonal(factor, axis1=-2, axis2=-1)[..., None]
        return factor @ by_cell

    def sandwich(self, factor: Array, by_cell: Array) -> Array:
        """L·M·L′ for each cell's matrix M."""
        if self.diagonal:
            sds = np.diagonal(factor, axis1=1, axis2=2)
            return by_cell * (sds[:, :, None] * sds[:, None])[..., None]
        return self.mix(factor, self.mix(factor, by_cell).swapaxes(1, 2))

    def by_cell(self, u: Array) -> Array:
        return u.take(self.layout.of_row, axis=-1)

    def shifts(self, b: Array) -> ByPredictor:
        """Z·b, for effects given by cell."""
        total: ByPredictor = {}
        for k in dict.fromkeys(self.predictors):
            effects = [d for d, predictor in enumerate(self.predictors) if predictor == k]
            plain = [b[..., d, :] for d in effects if self.z[d] is None]
            parts = [self.cells.spread(sum(plain[1:], plain[0]))] if plain else []
            slopes = [d for d in effects if self.z[d] is not None]
            parts += [self._along(self.cells.spread(b[..., d, :]), d) for d in slopes]
            total[k] = sum(parts[1:], parts[0])
        return total

    def product(self, factor: Array, u: Array) -> ByPredictor:
        """U·u."""
        return self.shifts(self.mix(factor, self.by_cell(u)))

    def sums(self, slopes: ByPredictor) -> Array:
        """Z′ times these, by cell."""
        known: dict[tuple[int, int], Array] = {}
        keys = [(k, -1 if self.z[d] is None else d) for d, k in enumerate(self.predictors)]
        for d, key in enumerate(keys):
            if key not in known:
                known[key] = self.cells(self._along(slopes[key[0]], d))
        return np.stack([known[key] for key in keys], axis=-2)

    def crossprod(self, factor: Array, slopes: ByPredictor) -> Array:
        """U′ times these."""
        return self.layout.sum_vectors(self.mix(factor.mT, self.sums(slopes)))

    def curvature(self, second: ByPair) -> Array:
        """Z′·diag(second)·Z, by cell."""
        q, known = len(self.predictors), dict[tuple[object, ...], Array]()
        total = np.empty((len(next(iter(second.values()))), q, q, self.cells.size))
        for d, c in combinations_with_replacement(range(q), 2):
            k, j = sorted((self.predictors[d], self.predictors[c]))
            key = k, j, *(e for e in (d, c) if self.z[e] is not None)
            if key not in known:
                known[key] = self.cells(self._along(second[k, j], d, c))
            total[:, d, c] = total[:, c, d] = known[key]
        return total

    def leverages(self, spread: Array) -> ByPair:
        """Z·spread·Z′ for each row, by ordered pair of predictors."""
        plain: ByPair = {}
        total: ByPair = {}
        for d, k in enumerate(self.predictors):
            for c, j in enumerate(self.predictors):
                if self.z[d] is None and self.z[c] is None:
                    plain[k, j] = plain.get((k, j), 0) + spread[:, d, c]
                else:
                    by_row = self._along(self.cells.spread(spread[:, d, c]), d, c)
                    total[k, j] = total.get((k, j), 0) + by_row
        for pair, by_cell in plain.items():
            total[pair] = self.cells.spread(by_cell) + total.get(pair, 0)
        return total

    def traces(self, curvature: Array, factor: Array, inverse: Array) -> Array:
        """The sum over cells of curvature·L·inverse."""
        spread = self.mix(factor, inverse.swapaxes(1, 2))  # the inverse is symmetric
        batch, q = factor.shape[:2]
        return curvature.reshape(batch, q, -1) @ spread.reshape(batch, q, -1).mT

    def entry_columns(self, u: Array) -> list[tuple[int, Array]]:
        """For each entry of L, its predictor and the covariate that it acts as: z·u."""
        by_row, pairs = self.cells.spread(self.by_cell(u)), zip(*self.model.entries, strict=True)
        return [(self.predictors[d], self._along(by_row[:, e], d)) for d, e in pairs]

    def group_effects(self, factor: Array, u: Array, factored: Factored) -> GroupEffects:
        """The modes of b, and their SDs from the curvature there. A group without rows keeps its prior."""
        b = self.mix(factor, self.by_cell(u))
        spread = self.sandwich(factor, self.layout.inverse_by_row(factored))
        found = GroupEffects([], [])
        for d, slot in enumerate(self.slots):
            found.means.append(np.zeros((len(u), slot.levels)))
            found.deviations.append(np.hypot.reduce(factor[:, d], 1)[:, None] + found.means[d])
            found.means[d][:, slot.codes] = b[:, d]
            found.deviations[d][:, slot.codes] = spread[:, d, d] ** 0.5
        return found


def joined(parts: list[GroupEffects]) -> GroupEffects:
    """Of several batches."""
    fields = (zip(*field, strict=True) for field in zip(*parts, strict=True))
    return GroupEffects(*(list(map(np.concatenate, by_effect)) for by_effect in fields))

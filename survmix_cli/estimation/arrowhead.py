"""The sparse Hessian of nested or crossed random effects, held as a few dense pieces.

Groups that share no rows, such as the cages of different blocks, form independent components.
Within one, the grouping with most effects has a block-diagonal Hessian D. It is eliminated first,
which leaves a small dense matrix for the rest:

    | D   C |
    | C′  E |        S = E − C′D⁻¹C
"""

from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.newton import positive_inverse

MOST_ENTRIES = 60_000_000


class TooManyCrossedGroups(Exception):
    pass


class Factored(NamedTuple):
    d_inverse: Array
    coupling: Array  # D⁻¹C
    s_inverse: Array
    log_determinant: Array
    definite: Array


class Arrowhead:
    """Where each effect of each group sits in u, and each row's curvature in the packed matrix."""

    def __init__(self, model: Model) -> None:
        owner = np.array([effect.grouping for effect in model.effects])
        widths = np.bincount(owner)
        main = int(np.argmax(widths * [grouping.levels for grouping in model.groupings]))
        trays = _trays(model, widths, main)
        self.trays = max(int(tray.max()) for tray in trays) + 1
        used = np.zeros((2, self.trays), int)  # slots taken in the main and the dense part
        slots = [np.empty(0)] * len(owner)
        for g, tray in enumerate(trays):
            part = used[int(g != main)]
            first = part[tray] + _rank_within(tray) * widths[g]
            part += np.bincount(tray, minlength=self.trays) * widths[g]
            for place, effect in enumerate(np.flatnonzero(owner == g)):
                slots[effect] = first + place
        self.q, (self.main, self.rest) = int(widths[main]), used.max(axis=1).tolist()
        sizes = [self.main * self.q, self.main * self.rest, self.rest**2]
        self.edges = np.cumsum([0, *sizes]) * self.trays
        if self.edges[-1] > MOST_ENTRIES:
            raise TooManyCrossedGroups
        self.size = self.trays * (self.main + self.rest)
        self._place(model, owner == main, [trays[g] for g in owner], slots)

    def _place(self, model: Model, is_main: Array, trays: list[Array], slots: list[Array]) -> None:
        self.of_level = [
            tray * (self.main + self.rest) + slot + (0 if main else self.main)
            for tray, slot, main in zip(trays, slots, is_main, strict=True)
        ]
        codes = [model.groupings[effect.grouping].codes for effect in model.effects]
        self.of_row = np.array([at[code] for at, code in zip(self.of_level, codes, strict=True)])
        tray = trays[0][codes[0]]
        slot = [at[code] for at, code in zip(slots, codes, strict=True)]
        self.stored = is_main[:, None] | ~is_main  # C′ is not stored
        self.packed = np.empty((len(slot), len(slot), model.rows), np.intp)
        for i, j in np.argwhere(self.stored):
            if is_main[j]:
                self.packed[i, j] = (tray * self.main + slot[i]) * self.q + slot[j] % self.q
            else:
                edge, height = (
                    (self.edges[1], self.main) if is_main[i] else (self.edges[2], self.rest)
                )
                self.packed[i, j] = edge + (tray * height + slot[i]) * self.rest + slot[j]
        for i, j in np.argwhere(~self.stored):
            self.packed[i, j] = self.packed[j, i]

    def sum_vectors(self, by_row: Array) -> Array:
        """Rows' (batch, effects, rows) contributions, added into vectors like u."""
        return _scatter(self.of_row, by_row, self.size)

    def sum_matrices(self, by_row: Array) -> Array:
        return _scatter(self.packed[self.stored], by_row[:, self.stored], int(self.edges[-1]))

    def factorise(self, packed: Array) -> Factored:
        """Factor I + H for each packed H in a batch."""
        lead = (len(packed), self.trays)
        d, c, e = np.split(packed, self.edges[1:3], axis=1)
        d = d.reshape(*lead, -1, self.q, self.q) + np.eye(self.q)
        c = c.reshape(*lead, self.main, self.rest)
        d_inverse, d_log, d_definite = positive_inverse(d)
        coupling = (d_inverse @ c.reshape(*d.shape[:-1], self.rest)).reshape(c.shape)
        s = e.reshape(*lead, self.rest, self.rest) + np.eye(self.rest) - c.mT @ coupling
        s_inverse, s_log, s_definite = positive_inverse(s)
        definite = d_definite.all(axis=(1, 2)) & s_definite.all(axis=1)
        log_determinant = d_log.sum(axis=(1, 2)) + s_log.sum(axis=1)
        return Factored(d_inverse, coupling, s_inverse, log_determinant, np.asarray(definite))

    def solve(self, factored: Factored, vectors: Array) -> Array:
        top, bottom = np.split(
            vectors.reshape(len(vectors), self.trays, -1, 1), [self.main], axis=2
        )
        bottom = factored.s_inverse @ (bottom - factored.coupling.mT @ top)
        within = factored.d_inverse @ top.reshape(*factored.d_inverse.shape[:-1], 1)
        top = within.reshape(top.shape) - factored.coupling @ bottom
        return np.concatenate([top, bottom], axis=2).reshape(vectors.shape)

    def inverse_by_row(self, factored: Factored) -> Array:
        """The inverse's entries among each row's own effects: (batch, effects, effects, rows)."""
        cross = -factored.coupling @ factored.s_inverse
        blocks = (*factored.d_inverse.shape[:-1], self.rest)
        within = factored.d_inverse - cross.reshape(blocks) @ factored.coupling.reshape(blocks).mT
        pieces = [piece.reshape(len(piece), -1) for piece in (within, cross, factored.s_inverse)]
        return np.concatenate(pieces, axis=1).take(self.packed, axis=1)


def _scatter(places: Array, values: Array, size: int) -> Array:
    shifted = places.ravel() + size * np.arange(len(values))[:, None]
    return np.bincount(shifted.ravel(), values.ravel(), size * len(values)).reshape(-1, size)


def _rank_within(labels: Array) -> Array:
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    rank = np.empty_like(labels)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def _trays(model: Model, widths: Array, main: int) -> list[Array]:
    """Each level's tray. Trays are padded alike, so small components share one."""
    components = _components(model)
    count = max(int(labels.max()) for labels in components) + 1
    loads = np.zeros((count, 2), int)
    for g, labels in enumerate(components):
        loads[:, int(g != main)] += widths[g] * np.bincount(labels, minlength=count)
    room_main, room_rest = loads.max(axis=0).tolist()
    trays, tray, held_main, held_rest = [], 0, 0, 0
    for load_main, load_rest in loads.tolist():
        held_main, held_rest = held_main + load_main, held_rest + load_rest
        if held_main > room_main or held_rest > room_rest:
            tray, held_main, held_rest = tray + 1, load_main, load_rest
        trays.append(tray)
    return [np.array(trays)[labels] for labels in components]


def _components(model: Model) -> list[Array]:
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *(grouping.levels for grouping in model.groupings)])
    nodes = np.array([g.codes + start for g, start in zip(model.groupings, starts, strict=False)])
    links = (np.tile(nodes[0], len(nodes)), nodes.ravel())
    graph = coo_array((np.ones(nodes.size), links), shape=(starts[-1], starts[-1]))
    return np.split(csgraph.connected_components(graph, directed=False)[1], starts[1:-1])

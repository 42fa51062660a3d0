"""The sparse Hessian of crossed random effects, held as a few dense pieces.

Groups that share no rows, such as the cages of different blocks, form independent components.
Within one, the grouping with most effects has a block-diagonal Hessian D. It is eliminated first,
which leaves a small dense matrix for the rest:

    | D   C |
    | C′  E |        S = E − C′D⁻¹C
"""

from collections.abc import Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.block_matrix import Factored, GroupSum, Slots, SparsePattern
from survmix_cli.numerics.newton import positive_inverse

MOST_ENTRIES = 60_000_000


class TooManyCrossedGroups(Exception):
    pass


class Arrowhead(SparsePattern):
    """Where each effect of each group sits in u, and each row's curvature in the packed matrix."""

    def __init__(self, effects: Sequence[Slots]) -> None:
        indices = [effect.grouping for effect in effects]
        _, first, owner = np.unique(indices, return_index=True, return_inverse=True)
        widths, groupings = np.bincount(owner), [effects[d] for d in first]
        main = int(np.argmax(widths * [grouping.levels for grouping in groupings]))
        blocks = _diagonal_blocks(groupings, widths, main)
        self.blocks = max(int(block.max()) for block in blocks) + 1
        used = np.zeros((2, self.blocks), int)  # slots taken in the main and the dense part
        slots = [np.empty(0)] * len(owner)
        for g, block in enumerate(blocks):
            part = used[int(g != main)]
            start = part[block] + _rank_within(block) * widths[g]
            part += np.bincount(block, minlength=self.blocks) * widths[g]
            for place, effect in enumerate(np.flatnonzero(owner == g)):
                slots[effect] = start + place
        self.q, (self.main, self.rest) = int(widths[main]), used.max(axis=1).tolist()
        sizes = [self.main * self.q, self.main * self.rest, self.rest**2]
        self.edges = np.cumsum([0, *sizes]) * self.blocks
        if self.edges[-1] > MOST_ENTRIES:
            raise TooManyCrossedGroups
        self.size = self.blocks * (self.main + self.rest)
        self.cost = int(self.edges[-1])
        self._pack(effects, owner == main, [blocks[g] for g in owner], slots)

    def _pack(
        self, effects: Sequence[Slots], is_main: Array, blocks: list[Array], slots: list[Array]
    ) -> None:
        of_level = [
            block * (self.main + self.rest) + slot + (0 if main else self.main)
            for block, slot, main in zip(blocks, slots, is_main, strict=True)
        ]
        self._place(effects, of_level)
        codes = [e.codes for e in effects]
        block = blocks[0][codes[0]]
        slot = [at[code] for at, code in zip(slots, codes, strict=True)]
        self.stored = is_main[:, None] | ~is_main  # C′ is not stored
        self.packed = np.empty((len(slot), len(slot), len(block)), np.intp)
        for i, j in np.argwhere(self.stored):
            if is_main[j]:
                self.packed[i, j] = (block * self.main + slot[i]) * self.q + slot[j] % self.q
            else:
                edge = self.edges[1 if is_main[i] else 2]
                height = self.main if is_main[i] else self.rest
                self.packed[i, j] = edge + (block * height + slot[i]) * self.rest + slot[j]
        for i, j in np.argwhere(~self.stored):
            self.packed[i, j] = self.packed[j, i]
        self.into_packed = GroupSum(self.packed[self.stored].ravel(), self.cost)

    def factorise(self, by_row: Array) -> Factored:
        packed = self.into_packed(by_row[:, self.stored].reshape(len(by_row), -1))
        lead = (len(packed), self.blocks)
        d, c, e = np.split(packed, self.edges[1:3], axis=1)
        d = d.reshape(*lead, -1, self.q, self.q) + np.eye(self.q)
        c = c.reshape(*lead, self.main, self.rest)
        d_inverse, d_log, d_definite = positive_inverse(d)
        coupling = _blocks_times(d_inverse, c.reshape(*d.shape[:-1], self.rest)).reshape(c.shape)
        s = e.reshape(*lead, self.rest, self.rest) + np.eye(self.rest) - c.mT @ coupling
        s_inverse, s_log, s_definite = positive_inverse(s)
        definite = d_definite.all(axis=(1, 2)) & s_definite.all(axis=1)
        log_determinant = d_log.sum(axis=(1, 2)) + s_log.sum(axis=1)
        return Factored((d_inverse, coupling, s_inverse), log_determinant, np.asarray(definite))

    def solve(self, factored: Factored, vectors: Array) -> Array:
        (d_inverse, coupling, s_inverse), (batch, k, _) = factored.parts, vectors.shape
        top, bottom = np.split(vectors.mT.reshape(batch, self.blocks, -1, k), [self.main], axis=2)
        bottom = s_inverse @ (bottom - coupling.mT @ top)
        within = _blocks_times(d_inverse, top.reshape(*d_inverse.shape[:-1], k))
        top = within.reshape(top.shape) - coupling @ bottom
        return np.concatenate([top, bottom], axis=2).reshape(batch, -1, k).mT

    def inverse_by_row(self, factored: Factored) -> Array:
        d_inverse, coupling, s_inverse = factored.parts
        cross, shape = coupling @ -s_inverse, (*d_inverse.shape[:-1], self.rest)
        pair = cross.reshape(shape), coupling.reshape(shape)
        within = d_inverse - np.einsum("...ir,...jr->...ij", *pair)
        pieces = [piece.reshape(len(piece), -1) for piece in (within, cross, s_inverse)]
        return np.concatenate(pieces, axis=1).take(self.packed, axis=1)


def _blocks_times(blocks: Array, columns: Array) -> Array:
    return blocks * columns if blocks.shape[-1] == 1 else blocks @ columns


def _rank_within(labels: Array) -> Array:
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    rank = np.empty_like(labels)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def _diagonal_blocks(groupings: list[Slots], widths: Array, main: int) -> list[Array]:
    """Each level's tray. Trays are padded alike, so small components share one."""
    components = _components(groupings)
    count = max(int(labels.max()) for labels in components) + 1
    loads = np.zeros((count, 2), int)
    for g, labels in enumerate(components):
        loads[:, int(g != main)] += widths[g] * np.bincount(labels, minlength=count)
    room_main, room_rest = loads.max(axis=0).tolist()
    blocks, block, held_main, held_rest = [], 0, 0, 0
    for load_main, load_rest in loads.tolist():
        held_main, held_rest = held_main + load_main, held_rest + load_rest
        if held_main > room_main or held_rest > room_rest:
            block, held_main, held_rest = block + 1, load_main, load_rest
        blocks.append(block)
    return [np.array(blocks)[labels] for labels in components]


def _components(groupings: list[Slots]) -> list[Array]:
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *(grouping.levels for grouping in groupings)])
    nodes = np.array([g.codes + start for g, start in zip(groupings, starts, strict=False)])
    links = (np.tile(nodes[0], len(nodes)), nodes.ravel())
    graph = coo_array((np.ones(nodes.size), links), shape=(starts[-1], starts[-1]))
    return np.split(csgraph.connected_components(graph, directed=False)[1], starts[1:-1])

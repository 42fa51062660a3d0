"""The sparse Hessian of crossed random effects.

The grouping with most effects, the main one, has a block-diagonal Hessian D. It is eliminated first,
which leaves a smaller, dense matrix S for the rest:

    | D   C |
    | C′  E |        S = E − C′D⁻¹C

C is held only where two groups share a row, and the inverse is worked out only there and on the
diagonal. Groups that share no rows even indirectly, such as the cages of different sites, split S into blocks.
"""

from collections.abc import Sequence

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.arrowhead_kernels import (
    Entries,
    selected_inverse,
    subtract_eliminated,
    subtract_product,
)
from survmix_cli.numerics.block_matrix import (
    Factored,
    GroupSum,
    Slots,
    SparsePattern,
    TooManyCrossedGroups,
)
from survmix_cli.numerics.newton import positive_inverse

MOST_ENTRIES = 40_000_000  # of S


class Arrowhead(SparsePattern):
    """u holds the main grouping's effects, group by group, and then the columns of S."""

    def __init__(self, effects: Sequence[Slots]) -> None:
        indices = [effect.grouping for effect in effects]
        _, first, owner = np.unique(indices, return_index=True, return_inverse=True)
        widths, groupings = np.bincount(owner), [effects[d] for d in first.tolist()]
        main = int(np.argmax(widths * [grouping.levels for grouping in groupings]))
        self.groups, self.q = groupings[main].levels, int(widths[main])
        self.split = self.groups * self.q
        starts, self.blocks, self.width = _columns_of_s(groupings, widths, main)
        if self.blocks * self.width**2 > MOST_ENTRIES:
            raise TooManyCrossedGroups
        self.size = self.split + self.blocks * self.width
        starts = [self.split + start for start in starts]
        starts[main] = np.arange(self.groups) * self.q
        places = zip(owner.tolist(), _rank_within(owner), strict=True)
        self._place(effects, [starts[g] + place for g, place in places])
        self._pack(owner == main, groupings[main].codes)

    def _pack(self, is_main: Array, group: Array) -> None:
        """Work out where each row's curvature goes among the entries of D, C and E, laid end to end."""
        at, q, count = self.of_row, self.q, self.size - self.split
        keys, entry = np.unique(group * count + at[~is_main] - self.split, return_inverse=True)
        groups, columns = np.divmod(keys, count)
        ends = np.searchsorted(groups, np.arange(self.groups + 1))
        indices = groups, columns, columns % self.width, ends, np.argsort(columns, kind="stable")
        self.entries = Entries(
            *(x.astype(np.uint32) for x in indices)
        )  # unsigned, so never wrapped
        self.edges = np.cumsum([self.split * q, len(keys) * q, count * self.width])
        self.cost, place = int(self.edges[-1]), _rank_within(is_main * 1)
        self.stored = is_main[:, None] | ~is_main  # C′ is not stored
        self.packed = np.empty((len(at), *at.shape), np.intp)
        for i, j in np.argwhere(self.stored):
            if is_main[j]:
                self.packed[i, j] = at[i] * q + place[j]
            elif is_main[i]:
                self.packed[i, j] = self.packed[j, i] = (
                    self.edges[0] + entry[place[j]] * q + place[i]
                )
            else:
                row, column = at[i] - self.split, (at[j] - self.split) % self.width
                self.packed[i, j] = self.edges[1] + row * self.width + column
        self.into_packed = GroupSum(self.packed[self.stored].ravel(), self.cost)

    def factorise(self, by_row: Array) -> Factored:
        batch, q, width = len(by_row), self.q, self.width
        packed = self.into_packed(by_row[:, self.stored].reshape(batch, -1))
        d, c, s = map(np.ascontiguousarray, np.split(packed, self.edges[:2], axis=1))
        d_inverse, d_log, d_definite = positive_inverse(d.reshape(batch, -1, q, q) + np.eye(q))
        c, s = c.reshape(batch, -1, q), s.reshape(batch, self.blocks, width, width)
        k = np.einsum("beij,bej->bei", d_inverse.take(self.entries.group, axis=1), c, order="C")
        subtract_eliminated(s.reshape(batch, -1, width), c, k, self.entries)
        np.einsum("...ii->...i", s)[:] += 1
        s_inverse, s_log, s_definite = positive_inverse(s)
        definite = d_definite.all(axis=1) & s_definite.all(axis=1)
        log_determinant = d_log.sum(axis=1) + s_log.sum(axis=1)
        return Factored((d_inverse, k, s_inverse), log_determinant, np.asarray(definite))

    def solve(self, factored: Factored, vectors: Array) -> Array:
        (d_inverse, k, s_inverse), (batch, count, _) = factored.parts, vectors.shape
        top, bottom = (part.copy() for part in np.split(vectors.mT, [self.split], axis=1))
        top = top.reshape(batch, -1, self.q, count)
        subtract_product(top, bottom, k, self.entries, True)
        bottom = (s_inverse @ bottom.reshape(batch, self.blocks, -1, count)).reshape(bottom.shape)
        top = d_inverse * top if self.q == 1 else d_inverse @ top
        subtract_product(top, bottom, k, self.entries, False)
        return np.concatenate([top.reshape(batch, -1, count), bottom], axis=1).mT

    def inverse_by_row(self, factored: Factored) -> Array:
        d_inverse, k, s_inverse = factored.parts
        pieces = d_inverse.copy(), np.empty_like(k), s_inverse.reshape(len(k), -1, self.width)
        selected_inverse(*pieces, k, self.entries)
        entries = np.concatenate([piece.reshape(len(k), -1) for piece in pieces], axis=1)
        return entries.take(self.packed, axis=1)


def _columns_of_s(groupings: list[Slots], widths: Array, main: int) -> tuple[list[Array], int, int]:
    """The first column of each level of each grouping but the main, and S's blocks and their width."""
    blocks = _diagonal_blocks(groupings, widths, main)
    used, starts = np.zeros(max(int(block.max()) for block in blocks) + 1, int), []
    for g, block in enumerate(blocks):
        starts.append(used[block] + _rank_within(block) * widths[g])
        used += np.bincount(block, minlength=len(used)) * widths[g] * (g != main)
    width = int(used.max())
    return [block * width + at for block, at in zip(blocks, starts, strict=True)], len(used), width


def _rank_within(labels: Array) -> Array:
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    rank = np.empty_like(labels)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def _diagonal_blocks(groupings: list[Slots], widths: Array, main: int) -> list[Array]:
    """Each level's block of S. Blocks are padded to one width, so small components share one."""
    components = _components(groupings)
    count = max(int(labels.max()) for labels in components) + 1
    sizes = np.zeros(count, int)
    for g, labels in enumerate(components):
        sizes += widths[g] * np.bincount(labels, minlength=count) * (g != main)
    blocks, block, held, room = [], 0, 0, sizes.max()
    for size in sizes.tolist():
        if (held := held + size) > room:
            block, held = block + 1, size
        blocks.append(block)
    return [np.array(blocks)[labels] for labels in components]


def _components(groupings: list[Slots]) -> list[Array]:
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *(grouping.levels for grouping in groupings)])
    nodes = np.array([g.codes + start for g, start in zip(groupings, starts, strict=False)])
    links = (np.tile(nodes[0], len(nodes)), nodes.ravel())
    graph = coo_array((np.ones(nodes.size), links), shape=(starts[-1], starts[-1]))
    return np.split(csgraph.connected_components(graph, directed=False)[1], starts[1:-1])

"""The compiled loops of `arrowhead`, over the entries of C that are not zero.

C and K = D⁻¹C are (batch, entries, q). S is (batch, columns, width): its diagonal blocks, stacked.
"""

from typing import NamedTuple

from survmix_cli.arrays import Array
from survmix_cli.numerics.kernels import kernel


class Entries(NamedTuple):
    """Where C is not zero, in the order of the main groups."""

    group: Array
    column: Array
    within_block: Array  # the column's place in its block of S
    ends: Array  # group g has the entries from ends[g] up to ends[g + 1]
    by_column: Array  # an order in which each row of S is visited once, and so stays in cache


@kernel
def subtract_eliminated(s: Array, c: Array, k: Array, at: Entries) -> None:
    """S −= C′K."""
    batch, _, q = c.shape
    for b in range(batch):
        for e in at.by_column:
            row, g = s[b, at.column[e]], at.group[e]
            for i in range(q):
                weight = c[b, e, i]
                for f in range(at.ends[g], at.ends[g + 1]):
                    row[at.within_block[f]] -= weight * k[b, f, i]


@kernel
def subtract_product(top: Array, bottom: Array, k: Array, at: Entries, transposed: bool) -> None:
    """top −= K·bottom; or, if transposed, bottom −= K′·top. The last axis of each runs over vectors."""
    batch, entries, q = k.shape
    for b in range(batch):
        for e in range(entries):
            g, column = at.group[e], at.column[e]
            for i in range(q):
                for v in range(top.shape[3]):
                    if transposed:
                        bottom[b, column, v] -= k[b, e, i] * top[b, g, i, v]
                    else:
                        top[b, g, i, v] -= k[b, e, i] * bottom[b, column, v]


@kernel
def selected_inverse(main: Array, cross: Array, s_inverse: Array, k: Array, at: Entries) -> None:
    """Set `cross` to −KS⁻¹ at C's entries, and add KS⁻¹K′ to the blocks of D⁻¹ in `main`."""
    batch, _, q = k.shape
    for b in range(batch):
        for e in at.by_column:
            row, g = s_inverse[b, at.column[e]], at.group[e]
            for i in range(q):
                total = 0.0
                for f in range(at.ends[g], at.ends[g + 1]):
                    total += row[at.within_block[f]] * k[b, f, i]
                cross[b, e, i] = -total
                for j in range(q):
                    main[b, g, i, j] += total * k[b, e, j]

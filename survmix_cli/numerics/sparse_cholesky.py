"""A = LDL′ for a sparse symmetric A, with solves and the entries of A⁻¹ where A has any.

Columns are eliminated in the order given. Nested groups then fill nothing in. With crossed ones the
last columns fill up, and that tail is one dense block for LAPACK. Each column holds its diagonal entry
first, and then those below it.
"""

import math
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import clear, copy, fortran, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel, summing
from survmix_cli.numerics.compiler.struct import Index, Struct, Vector
from survmix_cli.numerics.dense import LOWER, PLAIN, RIGHT, TRANSPOSED, add_scaled

MOST_COLUMNS = 10_000  # that are full: the factor and the inverse then take 1.6 GB
DENSE_SPEED = 40  # of LAPACK's arithmetic, over a sparse column's


class TooManyCrossedGroups(Exception):
    pass


class Pattern(NamedTuple):
    """Where L is not zero."""

    head: int  # the number of sparse columns
    starts: Array  # the place of each column's diagonal entry; last, the number of places
    below: Array  # for each entry of a sparse column, its row
    work: float  # multiplications, roughly, as if all were sparse

    @staticmethod
    def of(size: int, rows: Array, columns: Array, dense_tail: bool = True) -> Pattern:
        """From A's entries below the diagonal, which may repeat."""
        ends, by_row = np.zeros(size + 2, np.int64), np.empty(len(rows), np.int64)
        _sort_by_row(rows, columns, ends, by_row)
        counts, tree = np.ones(size, np.int64), np.full((2, size), -1)
        if not _walk_rows(ends, by_row, tree, size, counts, counts[:0], MOST_COLUMNS**2 // 2):
            raise TooManyCrossedGroups
        tails = np.arange(size, -1, -1.0)
        costs = np.cumsum(np.append(0, counts**2.0)) + tails**3 / 3 / DENSE_SPEED
        costs += (tails**2 + 2000) * (tails > 0) + np.where(tails > MOST_COLUMNS, np.inf, 0)
        head = int(costs.argmin()) if dense_tail else size
        counts[head:] = size - head + 1  # from one diagonal entry of the tail to the next
        starts = np.append(0, np.cumsum(counts))
        starts[-1] -= size - head
        below = np.repeat(np.arange(head), counts[:head])
        _walk_rows(ends, by_row, np.full((2, size), -1), head, starts[:-1] + 1, below, starts[-1])
        return Pattern(head, starts, below, float(costs[head]))

    @staticmethod
    def dense(size: int) -> Pattern:
        """All tail: the upper triangle of a square matrix."""
        starts = np.append(np.arange(size) * (size + 1), size * size)
        return Pattern(0, starts, starts[:0], size**3 / 3 / DENSE_SPEED)

    def places(self, rows: Array, columns: Array) -> Array:
        """Where these entries are held, from either triangle."""
        places = np.empty(len(rows), np.int64)
        _find(self.head, self.starts, self.below, rows, columns, places)
        return places


@kernel
def _sort_by_row(rows: Array, columns: Array, ends: Array, by_row: Array) -> None:
    for e in range(len(rows)):
        ends[rows[e] + 2] += 1
    for row in range(2, len(ends)):
        ends[row] += ends[row - 1]
    for e in range(len(rows)):
        by_row[ends[rows[e] + 1]] = columns[e]
        ends[rows[e] + 1] += 1


@kernel
def _walk_rows(
    ends: Array, by_row: Array, tree: Array, head: int, counts: Array, below: Array, most: int
) -> bool:
    """Count the entries of L's first columns, and list them if `below` has room. False if there are too many.

    A row of L reaches from each of A's entries up the elimination tree.
    """
    parent, visited = tree[0], tree[1]
    for row in range(len(parent)):
        visited[row] = row
        for e in range(ends[row], ends[row + 1]):
            column = by_row[e]
            while column < head and visited[column] != row:
                if len(below):
                    below[counts[column]] = row
                visited[column], most = row, most - 1
                counts[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
        if most < 0:
            return False
    return True


@kernel
def _find(
    head: int, starts: Array, below: Array, rows: Array, columns: Array, places: Array
) -> None:
    for e in range(len(rows)):
        row, column = max(rows[e], columns[e]), min(rows[e], columns[e])
        if column >= head or row == column:
            places[e] = starts[column] + row - column
            continue
        low, count = starts[column], starts[column + 1] - starts[column]
        while count > 1:
            low += count // 2 if below[low + count // 2] <= row else 0
            count -= count // 2
        places[e] = low


class SparseCholesky(Struct):
    size: int
    head: int
    starts: Index
    below: Index
    values: Vector  # of A, and then of D and L; in the tail, of the Cholesky root
    inverse: Vector
    log_determinant: float

    def __init__(self, pattern: Pattern) -> None:
        self.head, self.starts, self.below, _ = pattern
        self.size = len(pattern.starts) - 1
        self.values, self.inverse = np.empty(pattern.starts[-1]), np.empty(pattern.starts[-1])


@inner
def _scatter(target: Array, factor: float, values: Array, places: Array) -> None:
    for e in range(len(values)):
        target[np.uintp(places[e])] += factor * values[e]


@summing
def _gather(source: Array, values: Array, places: Array) -> float:
    total = 0.0
    for e in range(len(values)):
        total += values[e] * source[np.uintp(places[e])]
    return total


@kernel
def factorise(a: SparseCholesky) -> bool:
    """In place. False if A is not positive definite."""
    starts, below, values, head = a.starts, a.below, a.values, a.head
    log_determinant, product = 0.0, 1.0
    for j in range(head):
        pivot, end = values[starts[j]], starts[j + 1]
        if not 0 < pivot < 1e150:
            return False
        product *= pivot
        if not 1e-100 < product < 1e100:  # a log for each pivot would be most of the work
            log_determinant, product = log_determinant + math.log(product), 1.0
        for e in range(starts[j] + 1, end):
            column, share = below[e], values[e] / pivot
            place = starts[column]
            if column >= head:
                _scatter(values[place - column :], -share, values[e:end], below[e:end])
            for f in range(e, end if column < head else e):
                while below[place] < below[f]:
                    place += 1
                values[place] -= share * values[f]
            values[e] = share
    tail = a.size - head
    if tail and fortran("dpotrf", (LOWER, tail, values[starts[head] :], tail)):
        return False
    for j in range(head, a.size):
        log_determinant += 2 * math.log(values[starts[j]])
    a.log_determinant = log_determinant + math.log(product)
    return True


@inner
def solve_lower(a: SparseCholesky, x: Array) -> None:
    """Take the sparse columns of L out of x."""
    for j in range(a.head):
        entries = slice(a.starts[j] + 1, a.starts[j + 1])
        _scatter(x, -x[j], a.values[entries], a.below[entries])


@inner
def solve_upper(a: SparseCholesky, x: Array) -> None:
    """Likewise those of L′."""
    for j in range(a.head - 1, -1, -1):
        entries = slice(a.starts[j] + 1, a.starts[j + 1])
        x[j] -= _gather(x, a.values[entries], a.below[entries])


@inner
def solve(a: SparseCholesky, x: Array) -> None:
    """Put A⁻¹x in the place of x."""
    tail, root = a.size - a.head, a.values[a.starts[a.head] :]
    solve_lower(a, x)
    for j in range(a.head):
        x[j] /= a.values[a.starts[j]]
    for form in (PLAIN, TRANSPOSED):
        if tail:
            fortran("dtrsv", (LOWER, form, PLAIN, tail, root, tail, x[a.head :], 1))
    solve_upper(a, x)


@inner
def solve_columns(a: SparseCholesky, x: Array) -> None:
    """As `solve`, for all the columns of a matrix in one pass through L."""
    starts, below, values, head, tail = a.starts, a.below, a.values, a.head, a.size - a.head
    count, root = x.shape[1], values[starts[head] :]
    for j in range(head):
        for e in range(starts[j] + 1, starts[j + 1]):
            add_scaled(stretch(x, below[e], 0, count), -values[e], stretch(x, j, 0, count))
    for form in (TRANSPOSED, PLAIN):
        if tail and count:
            fortran(
                "dtrsm", (RIGHT, LOWER, form, PLAIN, count, tail, 1.0, root, tail, x[head:], count)
            )
    for j in range(head - 1, -1, -1):
        for k in range(count):
            x[j, k] *= 1 / values[starts[j]]
        for e in range(starts[j] + 1, starts[j + 1]):
            add_scaled(stretch(x, j, 0, count), -values[e], stretch(x, below[e], 0, count))


@inner
def invert_selected(a: SparseCholesky) -> None:
    """A⁻¹ where L has entries. It is the slope of log|A| = Σ log D, which gives Takahashi's recursion."""
    starts, head, z = a.starts, a.head, a.inverse
    clear(z[: starts[head]])
    for j in range(head):
        z[starts[j]] = 1 / a.values[starts[j]]
    if a.size > head:
        copy(z[starts[head] :], a.values[starts[head] :])
        fortran("dpotri", (LOWER, a.size - head, z[starts[head] :], a.size - head))
    carry_back(a)


@inner
def carry_back(a: SparseCholesky) -> None:
    """From a function's slopes in D, and those in L over twice their column's D, to its slopes in A.

    They are held in `inverse`, and the tail's are those in A already.
    """
    starts, below, values, head, z = a.starts, a.below, a.values, a.head, a.inverse
    for j in range(head - 1, -1, -1):
        first, end, diagonal = starts[j] + 1, starts[j + 1], z[starts[j]]
        for e in range(first, end):
            diagonal -= z[e] * values[e]
        for e in range(first, end):
            column = below[e]
            place = starts[column]
            total = z[e] - z[place] * values[e]
            if column >= head:
                known, rows, shares, later = (
                    z[place - column :],
                    below[e + 1 : end],
                    values[e + 1 : end],
                    z[e + 1 : end],
                )
                share = values[e]
                for f in range(len(rows)):
                    entry = known[np.uintp(rows[f])]
                    total -= entry * shares[f]
                    later[f] -= entry * share
            for f in range(e + 1, end if column < head else e):
                while below[place] < below[f]:
                    place += 1
                total -= z[place] * values[f]
                z[f] -= z[place] * values[e]
            z[e], diagonal = total, diagonal - total * values[e]
        z[starts[j]] = diagonal

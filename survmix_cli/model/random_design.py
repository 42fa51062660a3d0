"""The design U of the standard effects u, where each predictor gains Z·L·u; and A = I + U′WU.

A row of U has one entry, called a loading, for each predictor that each element of its u reaches.
W is minus the second derivatives among the rows' terms.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array, is_nested
from survmix_cli.model.model import Model
from survmix_cli.model.rows import Rows, second, third
from survmix_cli.numerics.compiler.calls import clear, stretch
from survmix_cli.numerics.compiler.kernel import inner, kernel
from survmix_cli.numerics.compiler.struct import Index, Indices, Matrix, Struct
from survmix_cli.numerics.dense import add_scaled, dot
from survmix_cli.numerics.sparse_cholesky import Pattern, SparseCholesky, factorise, invert_selected


class Layout(NamedTuple):
    """Where everything is in u and in A."""

    of_level: list[Array]  # for each effect, its place in u for each of its groups
    codes: Array  # each row's place in u for each effect, and then in A for each pair of them
    pattern: Pattern

    @staticmethod
    def of(model: Model, dense: bool = False) -> Layout:
        """`dense` makes room for all of A."""
        of_level, size = [np.zeros(0, int)] * len(model.effects), 0
        for g in _elimination_order(model):
            effects = [d for d, effect in enumerate(model.effects) if effect.grouping == g]
            places = size + np.arange(model.groupings[g].levels * len(effects))
            for rank, d in enumerate(effects):
                of_level[d] = places[rank :: len(effects)]
            size += len(places)
        groups = (model.groupings[effect.grouping].codes for effect in model.effects)
        of_row = [places[codes] for places, codes in zip(of_level, groups, strict=True)]
        pairs = [(of_row[e], of_row[f]) for e in range(len(of_row)) for f in range(e + 1)]
        apart = [np.zeros((2, 0), int), *((a, b) for a, b in pairs if a is not b)]
        one, two = np.concatenate(apart, axis=1)
        pattern = (
            Pattern.dense(size)
            if dense
            else Pattern.of(size, np.maximum(one, two), np.minimum(one, two))
        )
        codes = np.array([*of_row, *(pattern.places(*pair) for pair in pairs)], int)
        return Layout(of_level, codes.reshape(-1, model.rows), pattern)

    def by_effect(self, u: Array) -> list[Array]:
        return [u[..., places] for places in self.of_level]


def _elimination_order(model: Model) -> list[int]:
    """The groupings with most effects first, since what is left fills in; but each after those inside it."""
    groupings, order = model.groupings, list[int]()
    widths = np.bincount([effect.grouping for effect in model.effects], minlength=1)
    waiting = sorted(range(len(groupings)), key=lambda g: -groupings[g].levels * widths[g])

    def holds_another(g: int) -> bool:
        finer = (groupings[h] for h in waiting if groupings[h].levels > groupings[g].levels)
        return any(is_nested(other.codes, groupings[g].codes) for other in finer)

    while waiting:
        order.append(next(g for g in waiting if not holds_another(g)))
        waiting.remove(order[-1])
    return order


class RandomDesign(Struct):
    rows: Rows
    a: SparseCholesky
    predictor: Index  # of each loading
    element: Index  # of u, likewise
    loading_of: Index  # each entry of L adds to this one
    pair: Indices  # the row of `codes` that has each row's place in A for two elements
    loadings: Matrix
    by_eta: Matrix  # the slopes of whatever is being differentiated, in each row's predictors
    by_loading: Matrix  # and in its loadings

    def __init__(self, rows: Rows, pattern: Pattern) -> None:
        self.rows, self.a, q = rows, SparseCholesky(pattern), len(rows.z)
        reached = [(rows.predictor[d], e) for d, e in rows.entries]
        distinct = sorted(set(reached))
        self.predictor, self.element = np.reshape(distinct, (-1, 2)).T
        self.loading_of, self.pair = np.array(list(map(distinct.index, reached))), np.zeros((q, q))
        for f, e in combinations_with_replacement(range(q), 2):
            self.pair[e, f] = self.pair[f, e] = q + e * (e + 1) // 2 + f
        self.loadings, self.by_loading = np.empty((2, len(distinct), rows.count))
        self.by_eta = np.empty((len(rows.eta), rows.count))


@kernel
def set_loadings(design: RandomDesign) -> None:
    """From the rows' L."""
    rows, n = design.rows, design.rows.count
    clear(design.loadings)
    for t in range(len(rows.entries)):
        d, e = rows.entries[t, 0], rows.entries[t, 1]
        loadings = stretch(design.loadings, design.loading_of[t], 0, n)
        add_scaled(loadings, rows.factor[d, e], stretch(rows.z, d, 0, n))


@inner
def set_shifts(shifts: Array, design: RandomDesign, u: Array) -> None:
    """U·u, by predictor."""
    n = design.rows.count
    for m in range(len(design.loadings)):
        shift, loadings = stretch(shifts, (design.predictor[m], 0), 0, n), design.loadings[m]
        places = design.rows.codes[design.element[m]]
        if m == 0 or design.predictor[m] != design.predictor[m - 1]:
            clear(shift)
        for i in range(n):
            shift[i] += loadings[i] * u[np.uintp(places[i])]


@inner
def add_by_place(total: Array, places: Array, a: Array, b: Array) -> None:
    """Add each row's a·b at its place."""
    for i in range(len(b)):
        total[np.uintp(places[i])] += a[i] * b[i]


@inner
def add_crossprod(total: Array, design: RandomDesign, k: int, slopes: Array) -> None:
    """U′ times slopes in predictor k."""
    for m in range(len(design.loadings)):
        if design.predictor[m] == k:
            add_by_place(total, design.rows.codes[design.element[m]], design.loadings[m], slopes)


@inner
def assemble(design: RandomDesign, terms: Array, cautious: bool) -> None:
    """Form A. The `cautious` one is positive definite whatever W is: it takes only the size of W's diagonal."""
    values, n = design.a.values, design.rows.count
    clear(values)
    for j in range(design.a.size):
        values[design.a.starts[j]] = 1
    for m in range(len(design.loadings)):
        for o in range(m + 1):
            k, j, e, f = (
                design.predictor[m],
                design.predictor[o],
                design.element[m],
                design.element[o],
            )
            if cautious and k != j:
                continue
            curvature, places = (
                stretch(terms, (second(k, j), 0), 0, n),
                design.rows.codes[design.pair[e, f]],
            )
            one, two, times = design.loadings[m], design.loadings[o], 2 if e == f and m != o else 1
            for i in range(n):
                weight = abs(curvature[i]) if cautious else -curvature[i]
                values[np.uintp(places[i])] += weight * one[i] * two[i] * times


@kernel
def factorise_information(design: RandomDesign, terms: Array) -> bool:
    assemble(design, terms, False)
    return factorise(design.a)


@kernel
def set_determinant_slopes(design: RandomDesign, terms: Array) -> None:
    """Of −log|A|/2, in `by_eta` and `by_loading`. It needs the terms' third derivatives."""
    invert_selected(design.a)
    clear(design.by_eta)
    clear(design.by_loading)
    inverse, n = design.a.inverse, design.rows.count
    for m in range(len(design.loadings)):
        for o in range(len(design.loadings)):
            k, j = design.predictor[m], design.predictor[o]
            places = design.rows.codes[design.pair[design.element[m], design.element[o]]]
            one, two, by_loading = design.loadings[m], design.loadings[o], design.by_loading[m]
            curvature = stretch(terms, (second(k, j), 0), 0, n)
            for i in range(n):
                by_loading[i] += curvature[i] * two[i] * inverse[np.uintp(places[i])]
            for h in range(len(design.by_eta) if o <= m else 0):
                change, by_eta = stretch(terms, (third(k, j, h), 0), 0, n), design.by_eta[h]
                share = 0.5 if o == m else 1.0
                for i in range(n):
                    by_eta[i] += share * change[i] * one[i] * two[i] * inverse[np.uintp(places[i])]


@inner
def add_loading_slopes(design: RandomDesign, k: int, slopes: Array, u: Array) -> None:
    """To `by_loading`: these slopes in predictor k, times u."""
    for m in range(len(design.loadings)):
        if design.predictor[m] == k:
            places, by_loading = design.rows.codes[design.element[m]], design.by_loading[m]
            for i in range(len(slopes)):
                by_loading[i] += slopes[i] * u[np.uintp(places[i])]


@kernel
def set_factor_slopes(slopes: Array, design: RandomDesign) -> None:
    """Carry `by_loading` to the entries of L."""
    rows = design.rows
    for t in range(len(rows.entries)):
        by_loading = stretch(design.by_loading, design.loading_of[t], 0, rows.count)
        slopes[t] = dot(by_loading, rows.z[rows.entries[t, 0]])


@kernel
def invert_information(design: RandomDesign) -> None:
    invert_selected(design.a)

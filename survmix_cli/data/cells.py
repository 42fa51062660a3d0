"""The combinations of levels that a design has room for.

A factor may be nested in another, as products are in routes of application. A control may alone
have its level of another factor, as water has the rate 0. The cells that are then absent are part
of the design. Any other empty cell is a lost one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import permutations
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmix_cli.arrays import Array, cross_codes
from survmix_cli.data.columns import Factor

ROW = 0  # a column name that no factor can have


class Link(NamedTuple):
    """Factors whose levels do not all go together."""

    allowed: pd.DataFrame  # the combinations of level codes that exist
    apart: dict[str, Array]  # by factor: sets of levels, between which its term compares nothing
    controls: dict[str, Array]  # by factor: the levels that are added controls


@dataclass(frozen=True)
class Cells:
    factors: Mapping[str, Factor]
    links: list[Link]

    @staticmethod
    def of(factors: Mapping[str, Factor], terms: list[set[str]]) -> Cells:
        return Cells(factors, [*_links_in_data(factors), *_links_in_formula(factors, terms)])

    def are_linked(self, one: str, other: str) -> bool:
        return any({one, other} <= set(link.allowed) for link in self.links)

    @cached_property
    def _allowed(self) -> pd.DataFrame:
        """Every combination of the linked factors that exists."""
        return reduce(_joined, (link.allowed for link in self.links))

    def _matches(self, columns: Mapping[str, Array | Factor], size: int) -> pd.DataFrame:
        linked = {name: column for name, column in columns.items() if name in self._allowed}
        given = {name: c.codes for name, c in linked.items() if isinstance(c, Factor)}
        return _joined(pd.DataFrame({ROW: np.arange(size)} | given), self._allowed)

    def exist(self, columns: Mapping[str, Array | Factor], size: int) -> Array:
        if not self.links:
            return np.ones(size, bool)
        return np.bincount(self._matches(columns, size)[ROW], minlength=size) > 0

    def crossing(self, names: Sequence[str]) -> tuple[dict[str, Factor], int]:
        """The combinations of these factors that exist, and their number."""
        sizes = [len(self.factors[name].levels) for name in names]
        codes = np.indices(sizes).reshape(len(sizes), prod(sizes))
        every = {n: Factor(c, self.factors[n].levels) for n, c in zip(names, codes, strict=True)}
        kept = np.flatnonzero(self.exist(every, prod(sizes)))
        return {name: factor[kept] for name, factor in every.items()}, len(kept)

    def averaged(
        self,
        rows_of: Callable[[Mapping[str, Array | Factor], int], Array],
        columns: Mapping[str, Array | Factor],
        size: int,
    ) -> Array:
        """Average `rows_of`, for each row, over the levels of the linked factors that the row can have."""
        averages = rows_of(columns, size)
        if not self.links or all(name in columns for name in self._allowed):
            return averages
        matches = self._matches(columns, size)
        row = matches.pop(ROW).to_numpy()
        cells = {name: column[row] for name, column in columns.items()}
        cells |= {n: Factor(c.to_numpy(), self.factors[n].levels) for n, c in matches.items()}
        means = pd.DataFrame(rows_of(cells, len(row))).groupby(row).mean()
        averages[means.index] = means.to_numpy()
        return averages


def _joined(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return left.merge(right, how="inner" if set(left) & set(right) else "cross")


def _observed(factors: Mapping[str, Factor], names: Sequence[str]) -> pd.DataFrame:
    codes = [factors[name].codes for name in names]
    rows = cross_codes(codes, len(codes[0]))[1]
    return pd.DataFrame({name: values[rows] for name, values in zip(names, codes, strict=True)})


def _links_in_data(factors: Mapping[str, Factor]) -> Iterator[Link]:
    order = list(factors)
    for outer, inner in permutations(order, 2):
        pairs, in_order = (
            _observed(factors, [outer, inner]),
            order.index(outer) < order.index(inner),
        )
        partners = {name: np.bincount(pairs[name]) for name in (outer, inner)}
        nested, contained = (partners[inner] == 1).all(), (partners[outer] == 1).all()
        if nested and (in_order or not contained):
            yield Link(pairs, {inner: pairs.sort_values(inner)[outer].to_numpy()}, {})
        elif in_order and not contained:
            alone = (partners[outer][pairs[outer]] == 1) & (partners[inner][pairs[inner]] == 1)
            if alone.any():
                yield _with_controls(pairs[alone], {n: len(p) for n, p in partners.items()})


def _with_controls(controls: pd.DataFrame, sizes: dict[str, int]) -> Link:
    treated, apart = [], {}
    for name, size in sizes.items():
        treated.append(pd.DataFrame({name: np.setdiff1d(range(size), controls[name])}))
        apart[name] = pd.Index(controls[name]).get_indexer(range(size)) + 1
    first, allowed = next(iter(sizes)), pd.concat([controls, _joined(*treated)])
    return Link(allowed, apart, {first: controls[first].to_numpy()})


def _fully_crossed(factors: Mapping[str, Factor], names: Sequence[str]) -> bool:
    return len(_observed(factors, names)) == prod(len(factors[name].levels) for name in names)


def _links_in_formula(factors: Mapping[str, Factor], terms: list[set[str]]) -> Iterator[Link]:
    """Find nesting such as `route / product`, where products are numbered afresh in each route, to different counts."""
    for inner in factors:
        around = [term for term in terms if inner in term]
        elsewhere = set[str]().union(*(term for term in terms if inner not in term))
        outer = [n for n in factors if n in elsewhere and all(n in term for term in around)]
        if not (around and outer and _fully_crossed(factors, outer)):
            continue
        if not _fully_crossed(factors, [*outer, inner]):
            yield Link(_observed(factors, [*outer, inner]), {}, {})

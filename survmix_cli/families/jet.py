"""Arrays that carry their first and second derivatives through arithmetic.

A family writes its log-likelihood once, as in the paper. Whoever calls it marks the predictors
whose derivatives it wants with `Jet.variable`, and pays only for those. One marked with
the index ~k, which is negative, gets no second derivatives.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from survmix_cli.arrays import Array

Part = Any  # an array, or a plain number where a derivative is the same for every row


class Jet:
    """A value with `first[i]` = ∂/∂ηᵢ and `second[i, j]`, i ≤ j. An absent entry is zero."""

    __slots__ = ("first", "second", "value")
    __array_ufunc__ = None  # so that array * jet is ours to answer, not NumPy's

    def __init__(
        self,
        value: Part,
        first: dict[int, Part] | None = None,
        second: dict[tuple[int, int], Part] | None = None,
    ) -> None:
        self.value, self.first, self.second = value, first or {}, second or {}

    @staticmethod
    def variable(value: Part, index: int) -> Jet:
        return Jet(value, {index: 1.0})

    @property
    def curved(self) -> bool:
        return next(iter(self.first), -1) >= 0

    def map(self, change: Callable[[Part], Part]) -> Jet:
        """Apply a linear operation to the value and every derivative."""
        return Jet(
            change(self.value),
            {key: change(part) for key, part in self.first.items()},
            {key: change(part) for key, part in self.second.items()},
        )

    def chain(self, value: Part, slope: Part, curvature: Part) -> Jet:
        """f(self), given f, f′ and f″ at self.value."""
        first = {i: _times(slope, part) for i, part in self.first.items()}
        second = {key: _times(slope, part) for key, part in self.second.items()}
        for i, left in self.first.items():
            if i < 0:
                break
            scaled = _times(curvature, left)
            for j, right in self.first.items():
                if i <= j:
                    _add_to(second, (i, j), _times(scaled, right))
        return Jet(value, first, second)

    def __add__(self, other: Jet | Part) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        first, second = _sum(self.first, other.first), _sum(self.second, other.second)
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Jet | Part) -> Jet:
        if not isinstance(other, Jet):
            return self.map(lambda part: _times(part, other))
        first: dict[int, Part] = {}
        second: dict[tuple[int, int], Part] = {}
        for one, two in ((self, other), (other, self)):
            for i, part in one.first.items():
                _add_to(first, i, _times(part, two.value))
            for key, part in one.second.items():
                _add_to(second, key, _times(part, two.value))
        _add_cross_terms(second, self.first, other.first)
        return Jet(_times(self.value, other.value), first, second)

    def __neg__(self) -> Jet:
        return self.map(lambda part: -part)

    def __sub__(self, other: Jet | Part) -> Jet:
        if isinstance(other, Jet):
            return self + -other
        return Jet(self.value - other, self.first, self.second)

    def __rsub__(self, other: Part) -> Jet:
        slopes = -Jet(0.0, self.first, self.second)
        return Jet(other - self.value, slopes.first, slopes.second)

    def __radd__(self, other: Part) -> Jet:
        return self + other

    def __rmul__(self, other: Part) -> Jet:
        return self * other


def _times(left: Part, right: Part) -> Part:
    if type(left) is float and left == 1.0:
        return right
    return left if type(right) is float and right == 1.0 else left * right


def _add_to[Key](parts: dict[Key, Part], key: Key, part: Part) -> None:
    parts[key] = parts[key] + part if key in parts else part


def _sum[Key](left: dict[Key, Part], right: dict[Key, Part]) -> dict[Key, Part]:
    total = dict(left)
    for key, part in right.items():
        _add_to(total, key, part)
    return total


def through(function: Callable[..., Jet], *inputs: Jet) -> Jet:
    """function(*inputs), worked out in the inputs' own terms and then chained to theirs once."""
    marks = [a if x.curved else ~a for a, x in enumerate(inputs)]
    pairs = zip(marks, inputs, strict=True)
    outer = function(*(Jet.variable(x.value, a) if x.first else x for a, x in pairs))
    total = Jet(outer.value)
    for a, slope in outer.first.items():
        chained = inputs[max(a, ~a)].chain(0.0, slope, outer.second.get((a, a), 0.0))
        total.first = _sum(total.first, chained.first)
        total.second = _sum(total.second, chained.second)
    for (a, b), curvature in outer.second.items():
        if a != b:
            scaled = {i: _times(curvature, part) for i, part in inputs[b].first.items()}
            _add_cross_terms(total.second, inputs[a].first, scaled)
    return total


def _add_cross_terms(
    second: dict[tuple[int, int], Part], one: dict[int, Part], two: dict[int, Part]
) -> None:
    for i, left in one.items():
        for j, right in two.items() if i >= 0 else ():
            cross = _times(left, right)
            _add_to(second, (min(i, j), max(i, j)), 2 * cross if i == j else cross)


def exp(x: Jet) -> Jet:
    value = np.exp(x.value)
    return x.chain(value, value, value)


def log(x: Jet) -> Jet:
    slope = 1 / x.value
    return x.chain(np.log(x.value), slope, -slope * slope)


def log1p(x: Jet) -> Jet:
    slope = 1 / (1 + x.value)
    return x.chain(np.log1p(x.value), slope, -slope * slope)


def expm1(x: Jet) -> Jet:
    slope = np.exp(x.value)
    return x.chain(np.expm1(x.value), slope, slope)


def softplus(x: Jet) -> Jet:
    """log(1 + eˣ)."""
    small = np.exp(-np.abs(x.value))
    larger = 1 / (1 + small)
    slope = np.where(x.value > 0, larger, small * larger)
    return x.chain(np.maximum(x.value, 0) + np.log1p(small), slope, small * larger * larger)


def log1mexp(x: Jet) -> Jet:
    """log(1 − eˣ) for x < 0, to full precision at both ends."""
    odds = 1 / np.expm1(np.abs(x.value))
    return x.chain(-np.log1p(odds), -odds, -odds * (1 + odds))


def where(condition: Array, chosen: Jet, otherwise: Jet) -> Jet:
    return _merge(chosen, otherwise, lambda one, two: np.where(condition, one, two))


def by_rows(
    condition: Array, chosen: Callable[..., Jet], otherwise: Callable[..., Jet], *inputs: Any
) -> Jet:
    """`chosen(*inputs)` on the rows that meet the condition, and `otherwise` on the rest.

    Rows are the last axis. Unlike `where`, each function is paid for on its own rows only.
    """
    count = np.count_nonzero(condition)
    if count in (0, np.size(condition)):
        return chosen(*inputs) if count else otherwise(*inputs)
    rows, rest = np.flatnonzero(condition), np.flatnonzero(~condition)
    order = np.empty(len(condition), np.intp)
    order[rows], order[rest] = np.arange(count), np.arange(count, len(condition))

    def interleave(one: Part, two: Part) -> Array:
        leading = np.broadcast(_first_row(one), _first_row(two)).shape[:-1]
        joined = np.empty((*leading, len(order)))
        joined[..., :count], joined[..., count:] = one, two
        return joined.take(order, axis=-1, mode="clip")

    return _merge(chosen(*_take(inputs, rows)), otherwise(*_take(inputs, rest)), interleave)


def _first_row(part: Part) -> Part:
    return part[..., :1] if np.ndim(part) else part


def _take(inputs: Iterable[Any], rows: Array) -> list[Any]:
    def pick(part: Part) -> Part:
        return part.take(rows, axis=-1, mode="clip") if np.ndim(part) else part

    return [item.map(pick) if isinstance(item, Jet) else pick(item) for item in inputs]


def _merge(one: Jet, two: Jet, join: Callable[[Part, Part], Part]) -> Jet:
    def joined[Key](left: dict[Key, Part], right: dict[Key, Part]) -> dict[Key, Part]:
        return {key: join(left.get(key, 0.0), right.get(key, 0.0)) for key in left | right}

    first, second = joined(one.first, two.first), joined(one.second, two.second)
    return Jet(join(one.value, two.value), first, second)

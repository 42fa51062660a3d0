"""Values that carry their exact derivatives through arithmetic, to the third order.

A family writes its log-likelihood once, as in the paper. Whoever calls it marks the predictors
whose derivatives it wants with `Jet.variable`. A jet holds arrays, or `Symbol`s if it is to be compiled.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, wraps
from itertools import islice
from math import factorial, prod
from typing import Any

import numpy as np

from survmix_cli.families.symbol import Symbol

Part = Any  # an array, a symbol, or a plain number where it is the same for every row
Key = tuple[int, ...]  # the variables of a derivative, sorted: (0, 0, 1) is ∂³/∂η₀²∂η₁


class Jet:
    """A Taylor polynomial: a value, and the coefficient of each term. An absent term is zero."""

    __slots__ = ("order", "terms", "value")
    __array_ufunc__ = None  # so that array * jet is ours to answer, not NumPy's

    def __init__(self, value: Part, terms: dict[Key, Part] | None = None, order: int = 0) -> None:
        self.value, self.terms, self.order = value, terms or {}, order

    @staticmethod
    def variable(value: Part, index: int, order: int = 2) -> Jet:
        return Jet(value, {(index,): 1.0} if order else {}, order)

    def derivative(self, *key: int) -> Part:
        return _times(self.terms.get(key, 0.0), _repeats(key)) if key else self.value

    def map(self, change: Callable[[Part], Part]) -> Jet:
        """Apply a linear operation to the value and every derivative."""
        terms = {key: change(part) for key, part in self.terms.items()}
        return Jet(change(self.value), terms, self.order)

    def integral(self, index: int) -> Jet:
        """Along one variable, from where it is now."""
        terms: dict[Key, Part] = {(index,): self.value}
        for key, part in self.terms.items():
            if len(key) < self.order:
                terms[_joined(key, (index,))] = _times(part, 1 / (key.count(index) + 1))
        return Jet(0.0, terms, self.order)

    def __add__(self, other: Jet | Part) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.terms, self.order)
        terms = dict(self.terms)
        _add_multiple(terms, 1.0, other.terms)
        return Jet(self.value + other.value, terms, max(self.order, other.order))

    def __mul__(self, other: Jet | Part) -> Jet:
        if not isinstance(other, Jet):
            return self.map(lambda part: _times(part, other))
        order = max(self.order, other.order)
        terms = _product(self.terms, other.terms, order)
        _add_multiple(terms, other.value, self.terms)
        _add_multiple(terms, self.value, other.terms)
        return Jet(_times(self.value, other.value), terms, order)

    def __truediv__(self, other: Jet | Part) -> Jet:
        return self * (reciprocal(other) if isinstance(other, Jet) else 1 / other)

    def __neg__(self) -> Jet:
        return self.map(lambda part: -part)

    def __sub__(self, other: Jet | Part) -> Jet:
        return self + -other

    def __rsub__(self, other: Part) -> Jet:
        return -self + other

    def __radd__(self, other: Part) -> Jet:
        return self + other

    def __rmul__(self, other: Part) -> Jet:
        return self * other


@cache
def _repeats(key: Key) -> float:
    """A derivative over its Taylor coefficient."""
    return float(prod(map(factorial, Counter(key).values())))


@cache
def _joined(one: Key, two: Key) -> Key:
    return tuple(sorted(one + two))


def _times(left: Part, right: Part) -> Part:
    if type(left) is float and left == 1.0:
        return right
    return left if type(right) is float and right == 1.0 else left * right


def _add_multiple(total: dict[Key, Part], factor: Part, terms: dict[Key, Part]) -> None:
    for key, part in terms.items():
        scaled = _times(factor, part)
        total[key] = total[key] + scaled if key in total else scaled


def _product(left: dict[Key, Part], right: dict[Key, Part], order: int) -> dict[Key, Part]:
    total: dict[Key, Part] = {}
    for one, part in left.items():
        kept = {_joined(one, two): x for two, x in right.items() if len(one) + len(two) <= order}
        _add_multiple(total, part, kept)
    return total


def _substitute(outer: Jet, *inputs: Jet) -> Jet:
    """The chain rule: put each input's terms in the place of the variable of that number."""
    powers: dict[Key, dict[Key, Part]] = {(a,): x.terms for a, x in enumerate(inputs)}
    total: dict[Key, Part] = {}
    for key, coefficient in outer.terms.items():
        for length in range(2, len(key) + 1):
            if key[:length] not in powers:
                factors = powers[key[: length - 1]], inputs[key[length - 1]].terms
                powers[key[:length]] = _product(*factors, outer.order)
        _add_multiple(total, coefficient, powers[key])
    return Jet(outer.value, total, outer.order)


def through(function: Callable[..., Jet], *inputs: Jet) -> Jet:
    """function(*inputs), worked out in the inputs' own terms and then chained to theirs once."""
    variables = (Jet.variable(x.value, a, x.order) for a, x in enumerate(inputs))
    return _substitute(function(*variables), *inputs)


def primitive(derivatives: Callable[[Part], Iterator[Part]]) -> Callable[[Jet], Jet]:
    """A function of jets, from one that yields f, f′, f″ and f‴ in forms that hold in both tails."""

    @wraps(derivatives)
    def function(x: Jet) -> Jet:
        value, *slopes = islice(derivatives(x.value), x.order + 1)
        terms = {(0,) * n: _times(slope, 1 / factorial(n)) for n, slope in enumerate(slopes, 1)}
        return _substitute(Jet(value, terms, x.order), x)

    return function


@primitive
def reciprocal(x: Part) -> Iterator[Part]:
    yield (r := 1 / x)
    yield -r * r
    yield 2 * r**3
    yield -6 * r**4


@primitive
def exp(x: Part) -> Iterator[Part]:
    yield from [np.exp(x)] * 4


@primitive
def expm1(x: Part) -> Iterator[Part]:
    yield np.expm1(x)
    yield from [np.exp(x)] * 3


def _slopes_of_log(x: Part) -> Iterator[Part]:
    yield (r := 1 / x)
    yield -r * r
    yield 2 * r**3


@primitive
def log(x: Part) -> Iterator[Part]:
    yield np.log(x)
    yield from _slopes_of_log(x)


@primitive
def log1p(x: Part) -> Iterator[Part]:
    yield np.log1p(x)
    yield from _slopes_of_log(1 + x)


@primitive
def softplus(x: Part) -> Iterator[Part]:
    """log(1 + eˣ)."""
    small = np.exp(-np.abs(x))
    yield np.maximum(x, 0) + np.log1p(small)
    larger = 1 / (1 + small)
    yield (slope := np.where(x > 0, larger, small * larger))
    yield (curvature := small * larger * larger)
    yield curvature * (1 - 2 * slope)


@primitive
def log1mexp(x: Part) -> Iterator[Part]:
    """log(1 − eˣ) for x < 0, to full precision at both ends."""
    odds = 1 / np.expm1(np.abs(x))
    yield -np.log1p(odds)
    yield -odds
    yield (curvature := -odds * (1 + odds))
    yield curvature * (1 + 2 * odds)


def where(condition: Part, chosen: Jet, otherwise: Jet) -> Jet:
    return _merge(chosen, otherwise, lambda one, two: np.where(condition, one, two))


def by_rows(
    condition: Part, chosen: Callable[..., Jet], otherwise: Callable[..., Jet], *inputs: Any
) -> Jet:
    """`chosen(*inputs)` on the rows that meet the condition, and `otherwise` on the rest.

    Unlike `where`, it does not pay for a function that no row needs.
    """
    if isinstance(condition, Symbol):
        sides = chosen(*inputs), otherwise(*inputs)
        return _merge(
            *sides, lambda one, two: condition.tracer.apply("branch", condition, one, two)
        )
    count = np.count_nonzero(condition)
    if count in (0, np.size(condition)):
        return chosen(*inputs) if count else otherwise(*inputs)
    values = (x.value if isinstance(x, Jet) else x for x in inputs)
    shape = np.broadcast(condition, *values).shape
    met = np.broadcast_to(condition, shape)
    rows, rest = np.flatnonzero(met), np.flatnonzero(~met)

    def taken(places: Part) -> list[Any]:
        def pick(part: Part) -> Part:
            return np.broadcast_to(part, shape).take(places) if np.ndim(part) else part

        return [x.map(pick) if isinstance(x, Jet) else pick(x) for x in inputs]

    def interleave(one: Part, two: Part) -> Part:
        joined = np.empty(met.size)
        joined[rows], joined[rest] = one, two
        return joined.reshape(shape)

    return _merge(chosen(*taken(rows)), otherwise(*taken(rest)), interleave)


def _merge(one: Jet, two: Jet, join: Callable[[Part, Part], Part]) -> Jet:
    keys = one.terms | two.terms
    terms = {key: join(one.terms.get(key, 0.0), two.terms.get(key, 0.0)) for key in keys}
    return Jet(join(one.value, two.value), terms, max(one.order, two.order))

"""Stand-ins for arrays, so that a formula written for NumPy can be traced and then compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class Tracer(Protocol):
    def apply(self, operation: str, *operands: Any) -> Symbol: ...


def _operator(operation: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, Symbol | float | int | np.generic | np.ndarray):
            return NotImplemented
        return self.tracer.apply(operation, *((other, self) if reflected else (self, other)))

    return method


class Symbol:
    """A number for each row. Operations, under NumPy's names for them, go to its tracer."""

    __slots__ = ("node", "tracer")

    def __init__(self, tracer: Tracer, node: Any) -> None:
        self.tracer, self.node = tracer, node

    __add__, __radd__ = _operator("add"), _operator("add")
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __eq__ = _operator("equal")

    def __neg__(self) -> Symbol:
        return self.tracer.apply("negative", self)

    def __pow__(self, power: int) -> Symbol:
        if power < 0:
            return (1 / self) ** -power
        return self if power == 1 else self ** (power // 2) * self ** (power - power // 2)

    def __bool__(self) -> bool:
        raise TypeError("rows differ: choose between formulas with `where` or `by_rows`, not `if`")

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Any) -> Symbol:
        if ufunc is np.greater:
            return self.tracer.apply("less", *operands[::-1])
        return self.tracer.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, __: Any) -> Symbol:
        if function is np.clip:
            return np.minimum(np.maximum(*operands[:2]), operands[2])
        return self.tracer.apply(function.__name__, *operands)


class Step(NamedTuple):
    operation: str
    operands: tuple[int | str, ...]  # an earlier step's number, or a constant in hexadecimal


class Trace:
    """The operations of a formula, in order. One that is repeated is recorded once."""

    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}

    def apply(self, operation: str, *operands: Any) -> Symbol:
        named = tuple(x.node if type(x) is Symbol else float(x).hex() for x in operands)
        return Symbol(self, self.steps.setdefault(Step(operation, named), len(self.steps)))

"""The array type, and the few array helpers that every layer shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def slices(length: int, step: int) -> Iterator[slice]:
    """Cut range(length) into near-equal pieces of at most `step`."""
    pieces = -(-length // max(step, 1))
    for piece in range(pieces):
        yield slice(piece * length // pieces, (piece + 1) * length // pieces)


def cross_codes(codes: list[Array], rows: int) -> tuple[Array, Array]:
    """Number the combinations of several codes that occur, in sorted order.

    Returns each row's combination, and one row that has each combination.
    """
    combined = np.zeros(rows, np.intp)
    for code in codes:
        combined = combined * (int(code.max()) + 1) + code
        if combined.max() < 4 * rows:  # counting is quicker than sorting
            combined = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
        else:
            combined = np.unique(combined, return_inverse=True)[1]
    example = np.empty(combined.max() + 1, np.intp)
    example[combined] = np.arange(rows)
    return combined, example


def count_combinations(*codes: Array) -> int:
    return len(cross_codes(list(codes), len(codes[0]))[1])


def members(codes: Array) -> list[Array]:
    """List the rows of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def totals(values: Array, codes: Array, count: int = 0) -> Array:
    """Add up the rows of a matrix by their codes."""
    count = count or int(codes.max()) + 1
    return np.array([np.bincount(codes, column, count) for column in values.T]).reshape(-1, count).T


def significant(values: Array, digits: int = 10) -> Array:
    """Round to significant digits, so that a time which has been through its log reads as recorded."""
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.where(np.isfinite(values), values, 1))))
    return np.round(values * scale) / scale


def keep_freed_memory() -> None:
    """Allocate and free one large block, so that glibc stops handing temporaries back and faulting them in again."""
    np.empty(30 << 20, np.uint8)


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether rows with one inner code all have one outer code."""
    parents = np.zeros(inner.max() + 1, outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())

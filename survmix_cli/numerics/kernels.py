"""The decorator for compiled loops. A module of kernels is imported only by a run that needs it."""

from collections.abc import Callable
from typing import cast

from numba import njit


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, and keep the result for later runs.

    numba's cache notices changes to a kernel's own file only, so a kernel calls no other file's.
    """
    try:
        return cast(Function, njit(function, cache=True, nogil=True, error_model="numpy"))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return cast(Function, njit(function, nogil=True, error_model="numpy"))

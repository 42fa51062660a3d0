"""The decorators for compiled loops.

Kernels allocate nothing: their arrays are made in Python and reach them in a `Struct`. So numba counts
no references, which makes them quicker to compile and to call. They release the interpreter's lock.
"""

import pickle
import sys
from collections.abc import Callable
from functools import cache as memoised
from pathlib import Path
from typing import Any, cast

from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher

from survmix_cli.numerics.compiler import cache
from survmix_cli.numerics.compiler.libraries import PART, WHOLE
from survmix_cli.numerics.compiler.struct import Struct

OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, and keep the result for later runs."""
    return cast(Function, _Kernel(function, OPTIONS))


def inner[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel that only other kernels call, and so needs no wrapper for Python."""
    return cast(Function, _Inner(function, OPTIONS | {"no_cpython_wrapper": True}))


def summing[Function: Callable[..., object]](function: Function) -> Function:
    """An inner kernel whose sums may be taken in any order. LLVM then also takes x − x to be 0."""
    options = {"no_cpython_wrapper": True, "fastmath": {"contract", "reassoc", "nsz"}}
    return cast(Function, _Inner(function, OPTIONS | options))


def view[Function: Callable[..., object]](function: Function) -> Function:
    """An inner kernel that returns part of an array, which numba allows only by inlining it."""
    return cast(Function, _Inner(function, OPTIONS | {"inline": "always"}))


def called_from_c[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel for another library to call: see `address_for_c`."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": False}
    return cast(Function, _Kernel(function, OPTIONS | options))


def address_for_c(function: Any, integers: int, pointers: int, struct: Struct) -> int:
    """Of the kernel, compiled for so many integers, then pointers to doubles, and last this kind of struct."""
    kinds = (
        *[types.int64] * integers,
        *[types.CPointer(types.float64)] * pointers,
        struct._numba_type_,
    )
    function.compile(kinds)
    result = function.overloads[kinds]
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    compiler = WHOLE

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        super().__init__(function, targetoptions=dict(options), pipeline_class=self.compiler)
        self._cache = _Cache(function)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile a kernel anew for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Inner(_Kernel):
    compiler = PART

    def __call__(self, *_: object) -> None:
        raise TypeError(f"{self.__name__} must be a `kernel` to be called from Python")


class _Cache(NullCache):  # type: ignore[misc]
    """numba's own cache would miss a change to a kernel in another file that this one calls."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.module, self.name = function.__module__, function.__name__

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = cache.load(self.name, f"{signature} {_source(self.module)}")
        return code and CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        code = serialize.dumps(result._reduce())
        cache.save(self.name, f"{signature} {_source(self.module)}", code)


@memoised
def _source(name: str) -> str:
    """A module's text, with that of each whose kernels or structs it uses, and its constants."""
    module, used = sys.modules[name], {}
    for label, value in vars(module).items():
        is_struct = isinstance(value, type) and issubclass(value, Struct)
        if (is_struct or isinstance(value, _Kernel)) and value.__module__ != name:
            used[value.__module__] = _source(value.__module__)
        elif isinstance(value, int | float):
            used[label] = repr(value)
    return cache.digest(Path(str(module.__file__)).read_text("utf-8") + repr(used))

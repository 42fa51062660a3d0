"""What kernels need beyond numba's own: calls to compiled formulas and LAPACK, and cheap views."""

from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from numba.np.arrayobj import populate_array

WORD, POINTER = ir.IntType(64), ir.IntType(8).as_pointer()

for _library, _names in ("blas", "dgemm dtrsm dtrsv"), ("lapack", "dpotrf dpotri dsyevd"):
    for _name in _names.split():
        _address = get_cython_function_address(f"scipy.linalg.cython_{_library}", _name)
        llvm.add_symbol(f"survmix_{_name}", _address)


def _array(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value)


@intrinsic(prefer_literal=True)
def fortran(_: Any, name: Any, arguments: Any) -> Any:
    """Call a routine of BLAS or LAPACK, with a tuple of numbers, arrays and `ord`s of letters.

    LAPACK's last argument, its error code, is supplied here and returned. BLAS ignores it.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(_array(context, builder, kind, value).data)
            else:
                passed = types.int32 if isinstance(kind, types.Integer) else types.float64
                number = context.cast(builder, value, kind, passed)
                pointers.append(cgutils.alloca_once_value(builder, number))
        pointers.append(code := cgutils.alloca_once_value(builder, ir.IntType(32)(0)))
        routine = ir.FunctionType(ir.VoidType(), [POINTER] * len(pointers))
        symbol = f"survmix_{name.literal_value}"
        function = cgutils.get_or_insert_function(builder.module, routine, symbol)
        builder.call(function, [builder.bitcast(pointer, POINTER) for pointer in pointers])
        return builder.load(code)

    return types.int32(name, arguments), emit


@intrinsic
def apply_formula(
    _: Any, address: Any, count: Any, repeats: Any, data: Any, fixed: Any, moving: Any, out: Any
) -> Any:
    """Call a function of `formula.compile_formula`, which describes the arrays."""
    kinds = data, fixed, moving, out

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arguments = list(values[1:3])
        for kind, value in zip(kinds, values[3:], strict=True):
            array = _array(context, builder, kind, value)
            strides = cgutils.unpack_tuple(builder, array.strides)[:-1]
            arguments += [builder.ptrtoint(array.data, WORD), *strides, WORD(0)][:3]
        formula = ir.FunctionType(ir.VoidType(), [WORD] * len(arguments))
        builder.call(builder.inttoptr(values[0], formula.as_pointer()), arguments)

    return types.none(types.int64, types.int64, types.int64, *kinds), emit


@intrinsic
def stretch(_: Any, array: Any, place: Any, first: Any, last: Any) -> Any:
    """`array[place, first:last]`, unchecked and known to be contiguous. `place` may be a tuple."""
    result = types.Array(array.dtype, 1, "C")
    several = isinstance(place, types.BaseTuple)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = _array(context, builder, array, values[0])
        places = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
        data = builder.gep(whole.data, [values[2]])
        for index, stride in zip(
            places, cgutils.unpack_tuple(builder, whole.strides), strict=False
        ):
            data = cgutils.pointer_add(builder, data, builder.mul(index, stride))
        view, length = context.make_array(result)(context, builder), builder.sub(*values[:1:-1])
        return populate_array(view, data, [length], [WORD(8)], 8, None)._getvalue()

    index = types.UniTuple(types.int64, len(place)) if several else types.int64
    return result(array, index, types.int64, types.int64), emit


@intrinsic
def at_pointer(_: Any, pointer: Any, length: Any) -> Any:
    """The vector that C has passed."""
    result = types.Array(pointer.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view = context.make_array(result)(context, builder)
        return populate_array(view, values[0], [values[1]], [WORD(8)], 8, None)._getvalue()

    return result(pointer, types.int64), emit


@intrinsic
def clear(_: Any, array: Any) -> Any:
    """Fill a contiguous array with zeros."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = _array(context, builder, array, values[0])
        cgutils.memset(builder, whole.data, builder.mul(whole.nitems, whole.itemsize), 0)

    return (types.none(array), emit) if array.layout == "C" else None


@intrinsic
def copy(_: Any, target: Any, source: Any) -> Any:
    """From one contiguous array to the start of another."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, whole = (_array(context, builder, *x) for x in zip(signature.args, values, strict=True))
        cgutils.raw_memmove(builder, to.data, whole.data, whole.nitems, whole.itemsize)

    return (types.none(target, source), emit) if target.layout == source.layout == "C" else None

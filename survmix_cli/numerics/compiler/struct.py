"""Named arrays and numbers that Python makes, and kernels take by reference."""

import annotationlib
import ctypes
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import mviewbuf, types
from numba.core import cgutils
from numba.core.imputils import lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

from survmix_cli.arrays import Array

type Vector = Array
type Matrix = Array
type Cube = Array
type Index = Array  # a vector of integers
type Address = int  # of a compiled formula, which means nothing to another process
type Indices = Array  # a matrix of them

_ARRAYS = {
    Vector: ("f8", 1),
    Matrix: ("f8", 2),
    Cube: ("f8", 3),
    Index: ("i8", 1),
    Indices: ("i8", 2),
}
_NUMBERS: dict[object, tuple[Any, Any]] = {
    float: (types.float64, ctypes.c_double),
    int: (types.int64, ctypes.c_int64),
    Address: (types.int64, ctypes.c_int64),
    bool: (types.boolean, ctypes.c_bool),
}
_WORD = ir.IntType(64)


class Struct:
    """A subclass annotates its fields. A kernel may set the numbers, and fill the arrays.

    The fields lie in a block of 8-byte words, where an array is its address and then its shape.
    """

    _numba_type_: ClassVar[_StructType]
    _words: Any
    _address: int

    def __init_subclass__(cls) -> None:
        fields, place = {}, 0
        for name, kind in annotationlib.get_annotations(cls).items():
            if kind in _ARRAYS:
                setattr(cls, name, _ArrayField(name, place, *_ARRAYS[kind]))
                dtype, axes = _ARRAYS[kind]
                fields[name] = place, types.Array(getattr(types, np.dtype(dtype).name), axes, "C")
                place += axes
            elif kind in _NUMBERS:
                setattr(cls, name, _NumberField(place, _NUMBERS[kind][1]))
                fields[name] = place, _NUMBERS[kind][0]
            else:
                setattr(cls, name, _StructField(name, place))
                fields[name] = place, kind._numba_type_
            place += 1
        cls._numba_type_ = _StructType(f"{cls.__module__}.{cls.__name__}", fields, place)

    def __new__(cls, *_: object, **__: object) -> Any:
        struct = super().__new__(cls)
        struct._words = (ctypes.c_int64 * cls._numba_type_.words)()
        struct._address = ctypes.addressof(struct._words)
        return struct

    def __reduce__(self) -> Any:
        kinds = annotationlib.get_annotations(type(self))
        if Address in kinds.values():
            raise TypeError(
                f"{type(self).__name__} holds code, so another process must make its own"
            )
        state = {
            name: value for name, value in vars(self).items() if name not in ("_words", "_address")
        }
        state |= {name: getattr(self, name) for name, kind in kinds.items() if kind in _NUMBERS}
        return Struct.__new__, (type(self),), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


class _ArrayField:
    def __init__(self, name: str, place: int, dtype: str, axes: int) -> None:
        self.name, self.place, self.dtype, self.axes = name, place, np.dtype(dtype), axes

    def __set__(self, struct: Struct, values: Array) -> None:
        array = struct.__dict__[self.name] = np.ascontiguousarray(values, self.dtype)
        address = mviewbuf.memoryview_get_buffer(array, True)  # far quicker than `array.ctypes`
        struct._words[self.place : self.place + self.axes + 1] = address, *array.shape


class _StructField:
    def __init__(self, name: str, place: int) -> None:
        self.name, self.place = name, place

    def __set__(self, struct: Struct, part: Struct) -> None:
        struct.__dict__[self.name], struct._words[self.place] = part, part._address


class _NumberField:
    def __init__(self, place: int, kind: Any) -> None:
        self.offset, self.kind = 8 * place, kind

    def __get__(self, struct: Struct, _: type) -> Any:
        return self.kind.from_address(struct._address + self.offset).value

    def __set__(self, struct: Struct, value: float) -> None:
        self.kind.from_address(struct._address + self.offset).value = value


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]], words: int) -> None:
        self.fields, self.words = fields, words
        super().__init__(name)

    @property
    def key(self) -> object:
        return self.name, *self.fields.items()


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


@unbox(_StructType)  # type: ignore[untyped-decorator]
def _unbox(_: _StructType, struct: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


def _pointer(builder: Any, struct: Any, place: int, kind: Any) -> Any:
    return cgutils.pointer_add(builder, struct, 8 * place, kind.as_pointer())


def _unchanging(builder: Any, struct: Any, place: int, kind: Any) -> Any:
    """A word that no kernel sets, so that LLVM may read it once, outside any loop."""
    word = builder.load(_pointer(builder, struct, place, kind))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


@lower_getattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: _StructType, struct: Any, name: str) -> Any:
    place, field = kind.fields[name]
    if isinstance(field, _StructType):
        return _unchanging(builder, struct, place, cgutils.voidptr_t)
    if not isinstance(field, types.Array):
        pointer = _pointer(builder, struct, place, context.get_data_type(field))
        return context.unpack_value(builder, field, pointer)
    data = _unchanging(builder, struct, place, context.get_data_type(field.dtype).as_pointer())
    shape = [_unchanging(builder, struct, place + 1 + axis, _WORD) for axis in range(field.ndim)]
    strides = [_WORD(8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(length, strides[0]))
    array = context.make_array(field)(context, builder)
    return populate_array(array, data, shape, strides, 8, None)._getvalue()


@lower_setattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    place, field = signature.args[0].fields[name]
    pointer = _pointer(builder, arguments[0], place, context.get_data_type(field))
    value = context.cast(builder, arguments[1], signature.args[1], field)
    context.pack_value(builder, field, value, pointer)

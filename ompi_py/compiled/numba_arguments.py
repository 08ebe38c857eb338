"""Numba's values as the Arguments of argument.pxd, and its type for the Python objects that calls take."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from ..compat.numba_cache import call_on_load
from .dtypes import bytes_in_fields, text_of
from .values import CONSTANTS

INT, BYTES = ir.IntType(64), cgutils.voidptr_t
_FIELDS = {
    "kind": INT,
    "bits": INT,
    "address": BYTES,
    "count": INT,
    "item_size": INT,
    "flags": INT,
    "number": INT,
    "dtype": BYTES,
    "axes": INT,
    "shape": BYTES,
}
ARGUMENT = ir.LiteralStructType(_FIELDS.values())

_ELEMENTS = (
    *(types.Number, types.Boolean, types.NPDatetime, types.NPTimedelta),
    *(types.Record, types.CharSeq, types.UnicodeCharSeq),
)
_symbols: dict[int, tuple[str, Callable[[], None] | None]] = {}
"""By the address of a predefined object."""


class ObjectType(types.Type):  # type: ignore[misc]
    """Compiled code only passes these on. `owner` keeps the Python object at `address` alive."""


class ObjectModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("owner", types.MemInfoPointer(types.voidptr)), ("address", types.voidptr)]
        super().__init__(manager, kind, members)


def _unbox(kind: Any, handle: Any, boxing: Any) -> Any:
    native = cgutils.create_struct_proxy(kind)(boxing.context, boxing.builder)
    native.address = handle
    native.owner = boxing.pyapi.nrt_meminfo_new_from_pyobject(handle, handle)
    return NativeValue(native._getvalue())


def _box(kind: Any, value: Any, boxing: Any) -> Any:
    handle = cgutils.create_struct_proxy(kind)(boxing.context, boxing.builder, value).address
    boxing.pyapi.incref(handle)
    boxing.context.nrt.decref(boxing.builder, kind, value)
    return handle


def _lasting_address(handle: object) -> int:
    """The handle is never freed: a daemon thread may run compiled code while Python clears its modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle))
    return id(handle)


def name_constant(symbol: str, predefined: object, on_load: Callable[[], None] | None = None) -> None:
    """Code that uses it as a global can then be cached. `on_load` runs before such code is loaded."""
    _symbols.setdefault(id(predefined), (symbol, on_load))
    binding.add_symbol(symbol, _lasting_address(predefined))


def _constant(context: Any, builder: Any, kind: Any, handle: object) -> Any:
    native = cgutils.create_struct_proxy(kind)(context, builder)
    if id(handle) in _symbols:
        symbol, on_load = _symbols[id(handle)]
        native.address = context.get_c_value(builder, BYTES.pointee, symbol)
        if on_load is not None:
            call_on_load(context, on_load)
    else:
        native.address = context.add_dynamic_addr(
            builder, _lasting_address(handle), info=type(handle).__name__
        )
    return native._getvalue()


register_model(ObjectType)(ObjectModel)
unbox(ObjectType)(_unbox)
box(ObjectType)(_box)
lower_constant(ObjectType)(_constant)


class Slot:
    """Generates the stores that fill in one Argument."""

    def __init__(self, context: Any, builder: Any, argument: Any) -> None:
        self._context = context
        self._builder = builder
        self._argument = argument

    def set_kind(self, kind: str, **fields: Any) -> None:
        for name, value in {"kind": CONSTANTS[kind], **fields}.items():
            field = cgutils.gep_inbounds(self._builder, self._argument, 0, [*_FIELDS].index(name))
            value = INT(value) if isinstance(value, int) else self._builder.bitcast(value, _FIELDS[name])
            self._builder.store(value, field)

    def describe(self, kind: Any, value: Any) -> None:
        context, builder = self._context, self._builder
        if isinstance(kind, types.NoneType):
            self.set_kind("NONE")
        elif isinstance(kind, types.Optional):
            optional = context.make_helper(builder, kind, value)
            self.set_kind("NONE")
            with builder.if_then(cgutils.as_bool_bit(builder, optional.valid)):
                self.describe(kind.type, optional.data)
        elif isinstance(kind, types.EnumMember):
            self.describe(kind.dtype, value)
        elif isinstance(kind, types.Integer) and kind.signed:
            self.set_kind("SIGNED", bits=context.cast(builder, value, kind, types.int64))
        elif isinstance(kind, types.Integer | types.Boolean):
            self.set_kind("UNSIGNED", bits=context.cast(builder, value, kind, types.uint64))
        elif isinstance(kind, types.Float):
            self.set_kind("REAL", bits=context.cast(builder, value, kind, types.float64))
        elif isinstance(kind, types.UnicodeType):
            text = context.make_helper(builder, kind, value)
            self.describe_text(text.data, text.length, builder.sext(text.kind, INT))
        elif isinstance(kind, ObjectType):
            self.set_kind("OBJECT", address=context.make_helper(builder, kind, value).address)
        elif isinstance(kind, types.Array) and isinstance(kind.dtype, _ELEMENTS):
            self._describe_array(kind, context.make_array(kind)(context, builder, value))
        elif isinstance(kind, _ELEMENTS):
            self.describe_item(kind, value)
        else:
            self.set_kind("UNKNOWN", dtype=context.insert_const_string(builder.module, str(kind)))

    def describe_item(self, kind: Any, value: Any) -> None:
        """A scalar with its dtype, which `describe` drops from a number."""
        self._context.pack_value(self._builder, kind, value, self._make_item(kind))

    def describe_text(self, data: Any, length: Any, width: Any = 1) -> None:
        self.set_kind("TEXT", address=data, count=length, item_size=width)

    def describe_row(self, element: Any, data: Any, length: Any) -> None:
        flags = CONSTANTS["C_ORDER"] | CONSTANTS["F_ORDER"]
        self._set_data("ARRAY", element, address=data, count=length, flags=flags)

    def expect(self, kind: Any) -> Callable[[], Any]:
        """Make room for a result. The function generates the code that reads it."""
        if kind == types.none:
            self.set_kind("ABSENT")
            return self._context.get_dummy_value  # type: ignore[no-any-return]
        if isinstance(kind, types.Array):
            place = cgutils.alloca_once(self._builder, BYTES)
            self._set_data("OBJECT", kind.dtype, address=place, axes=kind.ndim)
            return lambda: self._adopt(kind, self._builder.load(place))
        room = self._make_item(kind)
        return lambda: self._context.unpack_value(self._builder, kind, room)

    def _adopt(self, kind: Any, array: Any) -> Any:
        """Take over the reference to a NumPy array of that type."""
        python = self._context.get_python_api(self._builder)
        gil = python.gil_ensure()
        native = python.to_native_value(kind, array)
        python.decref(array)
        python.gil_release(gil)
        return native.value

    def _make_item(self, kind: Any) -> Any:
        room = cgutils.alloca_once(self._builder, self._context.get_data_type(kind))
        room.align = 16
        self._set_data("ITEM", kind, address=room)
        return room

    def _set_data(self, kind: str, element: Any, **fields: Any) -> None:
        dtype = as_dtype(element)
        text = self._context.insert_const_string(self._builder.module, text_of(dtype))
        self.set_kind(kind, item_size=dtype.itemsize, number=dtype.num, dtype=text, **fields)

    def _describe_array(self, kind: Any, array: Any) -> None:
        builder, dtype = self._builder, as_dtype(kind.dtype)
        fields: dict[str, Any] = {}
        flags = INT(CONSTANTS["WRITABLE"] * kind.mutable)
        for order in "CF":
            flag = INT(CONSTANTS[f"{order}_ORDER"])
            flags = builder.or_(flags, builder.select(self._is_contiguous(kind, array, order), flag, INT(0)))
        if kind.ndim > 1 or (kind.ndim and kind.layout == "A"):
            flags = builder.or_(flags, INT(CONSTANTS["HAS_SHAPE"]))
            rows = cgutils.pack_array(builder, [array.shape, array.strides])
            fields.update(axes=kind.ndim, shape=cgutils.alloca_once_value(builder, rows))
        if bytes_in_fields(dtype) < dtype.itemsize:
            flags = builder.or_(flags, INT(CONSTANTS["HAS_GAPS"]))
            fields.update(bits=bytes_in_fields(dtype))
        self._set_data("ARRAY", kind.dtype, address=array.data, count=array.nitems, flags=flags, **fields)

    def _is_contiguous(self, kind: Any, array: Any, order: str) -> Any:
        """As NumPy sees it. Numba's type does not tell for most slices, nor for axes of length 1."""
        builder = self._builder
        if kind.layout == order or (kind.layout != "A" and kind.ndim < 2):
            return cgutils.true_bit
        axes = [
            *zip(*(cgutils.unpack_tuple(builder, row) for row in (array.shape, array.strides)), strict=True)
        ]
        fits, expected = cgutils.true_bit, array.itemsize
        for length, stride in axes if order == "F" else axes[::-1]:
            is_single = builder.icmp_signed("==", length, length.type(1))
            fits = builder.and_(fits, builder.or_(is_single, builder.icmp_signed("==", stride, expected)))
            expected = builder.mul(expected, length)
        return builder.or_(fits, cgutils.is_null(builder, array.nitems))

"""Pointing numba-mpi at `mpi_functions`. This is imported only in a program that uses both.

They are still called by address, so Numba caches no code that uses numba-mpi, with us or without.

Where numba-mpi asks for an array's datatype it is given the array itself, and the call looks the datatype up.
So a temporary copy lives until its transfer is over, where Numba would have freed it even before the call.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from types import FrameType
from typing import Any

import numpy
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, signature
from numba.extending import lower_builtin, register_jitable, typeof_impl
from numba.np.numpy_support import as_dtype

from ..compat import numba_mpi_layout
from ..compat.numba_cache import variable_holding
from . import mpi_functions
from .failures import take_error
from .numba_arguments import BYTES, INT
from .numba_linking import RELEASE, address_of_symbol, call_symbol, export, raise_if_failed
from .values import CONSTANTS

_HOLD = "ompi_py_hold"
_NONBLOCKING = "Isend", "Irecv"
_find_datatype = numba_mpi_layout.datatype_finder()
_interrupted: list[FrameType] = []
"""Those of calls from Python whose transfers go on. They hold the arrays."""


class _Function(ctypes.CFUNCTYPE(ctypes.c_int)):  # type: ignore[misc]
    """Python calls it with no frame of ours, so that the profile sees the call."""

    _flags_, _restype_ = ctypes.CFUNCTYPE(ctypes.c_int)._flags_, ctypes.c_int
    name: str
    numba_type: Any


class _WordOrArray:
    """An argument type of ctypes, for calls from Python."""

    def __init__(self, word: Any) -> None:
        self._word = word

    def from_param(self, value: Any) -> Any:
        return self._word.from_param(_find_datatype(value) if isinstance(value, numpy.ndarray) else value)


def _check(code: int, function: _Function, arguments: tuple[Any, ...]) -> int:
    if code == CONSTANTS["FAILED_WITH_BUFFERS_IN_USE"]:
        _interrupted.append(sys._getframe(1))
    if code < 0:
        raise take_error()
    if code == 0 and function.name in _NONBLOCKING:
        mpi_functions.hold_object(arguments[-1], arguments[2])
    return code


def _itself(array: Any) -> Any:
    return array


def _datatype_of(dtype: Any) -> int:
    return int(_find_datatype(numpy.empty(0, dtype)).value)


def _generate(name: str, context: Any, builder: Any, call_type: Any, values: Any) -> Any:
    words = [
        INT(_datatype_of(as_dtype(kind.dtype)))
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(call_type.args, values, strict=True)
    ]
    address = context.add_dynamic_addr(builder, mpi_functions.FUNCTIONS[name], info=f"MPI_{name}")
    prototype = ir.FunctionType(cgutils.int32_t, [INT] * len(words))
    code = builder.call(builder.bitcast(address, prototype.as_pointer()), words)
    arrays = [pair for pair in zip(call_type.args, values, strict=True) if isinstance(pair[0], types.Array)]
    status = builder.select(builder.icmp_signed("<", code, code.type(0)), code, code.type(0))
    raise_if_failed(context, builder, status, call_type.args, values)
    if name in _NONBLOCKING:
        with builder.if_then(cgutils.is_null(builder, code)):
            context.nrt.incref(builder, *arrays[0])
            owner = context.make_array(arrays[0][0])(context, builder, arrays[0][1]).meminfo
            request, release = builder.inttoptr(words[-1], BYTES), address_of_symbol(builder, RELEASE)
            call_symbol(builder, _HOLD, request, owner, release, result=ir.VoidType())
    return code


def _type_call(template: Any, args: Any, keywords: Any) -> Any:
    for kind in args:
        if isinstance(kind, types.Array):
            _datatype_of(as_dtype(kind.dtype))  # It raises for one that numba-mpi does not know.
    return signature(types.intc, *map(types.unliteral, args))


def _stand_in(use: numba_mpi_layout.Use) -> _Function:
    function = _Function(mpi_functions.FUNCTIONS[use.name])
    function.name, function.errcheck = use.name, _check
    function.argtypes = [_WordOrArray(word) for word in use.function.argtypes]
    key = f"ompi_py.MPI_{use.name}"
    function.numba_type = types.Function(type(key, (AbstractTemplate,), {"generic": _type_call, "key": key}))
    lower_builtin(key, types.VarArg(types.Any))(functools.partial(_generate, use.name))
    return function


def register() -> None:
    with global_compiler_lock:
        uses = numba_mpi_layout.find_uses(mpi_functions.FUNCTIONS)
        datatypes = {_datatype_of(dtype) % (1 << 64): dtype.num for dtype in numba_mpi_layout.dtypes()}
        stand_ins = [_stand_in(use) for use in uses]
        mpi_functions.open_functions({use.name: use.address for use in uses}, datatypes)
        export(_HOLD, mpi_functions, "hold")
        typeof_impl.register(_Function)(lambda function, purpose: function.numba_type)
        numba_mpi_layout.replace_datatype_finder(register_jitable(_itself))
        for use, stand_in in zip(uses, stand_ins, strict=True):
            use.namespace[use.key] = stand_in
            if (variable := variable_holding(use.address)) is not None:  # For what is compiled already.
                variable.value = mpi_functions.FUNCTIONS[use.name]

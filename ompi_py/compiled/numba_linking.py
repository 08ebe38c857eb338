"""Calling our compiled modules from Numba's code, and raising their exceptions there.

The code names them by symbols, which Numba's cache keeps where it could not keep addresses.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import get_cython_function_address

from .failures import raise_for_numba
from .values import CONSTANTS

RELEASE = "NRT_MemInfo_release"
"""Numba's function that drops a reference to an array's memory."""


class KeptError(Exception):
    """Compiled code can raise only a class that it names. Making one of these raises the real exception."""

    __new__ = raise_for_numba  # type: ignore[assignment]


def export(symbol: str, module: ModuleType, function: str) -> None:
    binding.add_symbol(symbol, get_cython_function_address(module.__name__, function))


def call_symbol(builder: Any, symbol: str, *arguments: Any, result: Any = cgutils.int32_t) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), arguments)


def address_of_symbol(builder: Any, symbol: str) -> Any:
    """Of a function that takes one pointer."""
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    return builder.bitcast(
        cgutils.get_or_insert_function(builder.module, prototype, symbol), cgutils.voidptr_t
    )


def _raise(context: Any, builder: Any) -> None:
    block = builder.block
    context.call_conv.return_user_exc(builder, KeptError)
    if not isinstance(block.terminator, ir.Ret):
        # Inside `try` the function goes on, but this mark tells Numba's pruner of reference counts that it
        # ends here. The pruner would then have arrays freed that the handler still uses.
        for instruction in block.instructions:
            instruction.metadata.pop("numba_exception_output", None)


def raise_if_failed(
    context: Any,
    builder: Any,
    status: Any,
    kinds: Sequence[Any],
    values: Sequence[Any],
    made: Sequence[tuple[Any, Any]] = (),
) -> None:
    """The values are the call's arguments. `made` are the types and values to let go of if it has failed."""
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        in_use = builder.icmp_signed("==", status, status.type(CONSTANTS["FAILED_WITH_BUFFERS_IN_USE"]))
        with builder.if_then(in_use):
            for kind, value in zip(kinds, values, strict=True):
                context.nrt.incref(builder, kind, value)
        for kind, value in made:
            context.nrt.decref(builder, kind, value)
        _raise(context, builder)

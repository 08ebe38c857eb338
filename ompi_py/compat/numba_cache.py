"""Two things about Numba's machine code for which it has no interface. Checked on Numba 0.59 and 0.68."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from numba.core.registry import cpu_target


class _Trigger:
    """Unpickling one calls its function."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return _pull, (self.function,)


def _pull(function: Callable[[], None]) -> _Trigger:
    function()
    return _Trigger(function)


def call_on_load(context: Any, function: Callable[[], None]) -> None:
    """Have it called before Numba loads from its cache the code that is being generated, or any caller.

    The cache holds the constants of each function's environment as a pickle. If there are no longer such
    constants, this raises, and the code does not compile.
    """
    constants = context.environment.consts
    if not any(isinstance(each, _Trigger) and each.function is function for each in constants):
        constants.append(_Trigger(function))


def variable_holding(address: int) -> ctypes.c_void_p | None:
    """Code that calls a function of ctypes reads its address from one variable, at each call.

    None if no code has been compiled that calls it, or if Numba has changed its ways.
    """
    engine = cpu_target.target_context.codegen()._engine
    place = engine.get_global_value_address(f"numba.dynamic.globals.{address:x}")
    variable = ctypes.c_void_p.from_address(place) if place else None
    return variable if variable is not None and variable.value == address else None

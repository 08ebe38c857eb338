"""Two things about Numba's machine code for which it has no interface. Checked on Numba 0.68."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from numba.core.registry import cpu_target


def call_on_load(context: Any, function: Callable[[], None]) -> None:
    """Have Numba call it before it loads, from its cache, the code that is being generated.

    Where that cannot be had, the code loads only in programs that have started our engine.
    """
    if hasattr(context.active_code_library, "_reload_init"):
        context.active_code_library._reload_init.add(function)


def variable_holding(address: int) -> ctypes.c_void_p | None:
    """Code that calls a function of ctypes reads its address from one variable, at each call.

    None if no code has been compiled that calls it, or if Numba has changed its ways.
    """
    engine = cpu_target.target_context.codegen()._engine
    place = engine.get_global_value_address(f"numba.dynamic.globals.{address:x}")
    variable = ctypes.c_void_p.from_address(place) if place else None
    return variable if variable is not None and variable.value == address else None

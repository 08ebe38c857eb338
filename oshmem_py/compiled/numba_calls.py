"""Teaching Numba the calls of `shmem`. Only `numba_hook` imports this, in a program that uses both.

Every call compiles, whatever its arguments, to the same few steps: describe them in a Call, pass that to
`core`, and raise if it fails. So a mistake raises what it does in Python, and at the same moment. The code is
generated in place, with no allocation and no reference counting, and names `core` by symbols, which Numba's
cache keeps where it could not keep addresses.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import get_cython_function_address, lower_builtin

from ompi_py.compat import numba_parfors

from ..api.measuring import as_programs_see
from . import core
from .fallback import raise_for_numba
from .numba_arguments import BYTES, CALL, INT, Slot, register_handles
from .replay import SLOTS, function_named, slots_of


@dataclass(frozen=True)
class Recipe:
    function: str
    """Of `core`."""
    result: Any = None
    """A Numba type, or the name of the parameter whose dtype it is."""
    amo: int | None = None
    op: str | None = None


def _recipes() -> dict[str, Recipe]:
    """The `_nbi` forms block: Numba frees an array after its last use, and a transfer would outlive it."""
    amos = core.CONSTANTS | {"INC": core.CONSTANTS["INCREMENT"], "OP": -1}
    recipes = {
        **{
            name: Recipe(name)
            for name in ("p", "fence", "quiet", "wait_until", "broadcast", "reduce", "sync")
        },
        **{name + form: Recipe(name) for name in ("put", "get", "put_signal") for form in ("", "_nbi")},
        # Numba makes a float of a variable that is given both an int64, such as 0, and a uint64.
        **{
            name: Recipe(name, types.int64)
            for name in ("my_pe", "n_pes", "signal_fetch", "signal_wait_until")
        },
        **{
            f"{op}_reduce": Recipe("reduce", op=op)
            for op in ("sum", "prod", "max", "min", "and", "or", "xor")
        },
        "g": Recipe("g", "source"),
        "test": Recipe("test", types.boolean),
        "barrier_all": Recipe("barrier"),
        "sync_all": Recipe("sync"),
        "signal_set": Recipe("update_signal", amo=amos["SWAP"]),
        "signal_add": Recipe("update_signal", amo=amos["ADD"]),
        "atomic_set": Recipe("atomic", amo=amos["SWAP"]),
    }
    fetching = {name: name.upper() for name in ("fetch", "swap", "compare_swap")}
    for name in ("inc", "add", "and", "or", "xor", "op"):
        recipes[f"atomic_{name}"] = Recipe("atomic", amo=amos[name.upper()])
        fetching[f"fetch_{name}"] = name.upper()
    for name, amo in fetching.items():
        recipes[f"atomic_{name}"] = Recipe("atomic", "source" if name == "fetch" else "target", amos[amo])
        recipes[f"atomic_{name}_nbi"] = Recipe("atomic", amo=amos[amo])
    return recipes


class KeptError(Exception):
    """Compiled code can raise only a class that it names. Making one of these raises the real exception."""

    __new__ = raise_for_numba  # type: ignore[assignment]


def _symbol(recipe: Recipe) -> str:
    return f"oshmem_py_core_{recipe.function}"


def _type_call(recipe: Recipe, parameters: inspect.Signature, args: Any, keywords: Any) -> Any:
    try:
        given = parameters.bind(*args, **keywords).arguments
    except TypeError as error:
        raise TypingError(str(error)) from None
    # A default of `reduce` is a name.
    kinds = {
        name: given.get(name, types.none if parameter.default is None else types.unicode_type)
        for name, parameter in parameters.parameters.items()
    }
    result = recipe.result or types.none
    if recipe.function == "signal_wait_until" and types.unliteral(kinds["value"]) == types.uint64:
        result = types.uint64
    if isinstance(result, str):
        array = kinds[result].type if isinstance(kinds[result], types.Optional) else kinds[result]
        result = array.dtype if isinstance(array, types.Array) else types.int64
    if isinstance(result, types.Record):
        raise TypingError("in Numba a record is a view of an array, so it cannot be returned; use get()")
    return signature(result, *map(types.unliteral, kinds.values())).replace(pysig=parameters)


def _raise(context: Any, builder: Any) -> None:
    block = builder.block
    context.call_conv.return_user_exc(builder, KeptError)
    if not isinstance(block.terminator, ir.Ret):
        # Inside `try` the function goes on, but this mark tells Numba's pruner of reference counts that it
        # ends here. The pruner would then have arrays freed that the handler still uses.
        for instruction in block.instructions:
            instruction.metadata.pop("numba_exception_output", None)


def _generate(name: str, recipe: Recipe, context: Any, builder: Any, call_type: Any, values: Any) -> Any:
    call = cgutils.alloca_once(builder, CALL)
    builder.store(INT(core.CONSTANTS["CALL_VERSION"]), cgutils.gep_inbounds(builder, call, 0, 0))
    builder.store(
        context.insert_const_string(builder.module, name), cgutils.gep_inbounds(builder, call, 0, 1)
    )
    slots = {slot: Slot(context, builder, call, index) for index, slot in enumerate(SLOTS)}
    given = [SLOTS[index] for index in slots_of(name)]
    for slot, kind, value in zip(given, call_type.args, values, strict=True):
        slots[slot].describe(kind, value)
    if "ctx" not in given:
        slots["ctx"].describe(types.none, None)
    if recipe.function == "atomic" and "fetch" not in given:
        slots["fetch"].set_kind("ABSENT")
    if recipe.op is not None:
        slots["op"].describe_text(context.insert_const_string(builder.module, recipe.op), INT(len(recipe.op)))
    read_result = slots["result"].expect(call_type.return_type)

    arguments = [builder.bitcast(call, BYTES), *([] if recipe.amo is None else [cgutils.int32_t(recipe.amo)])]
    prototype = ir.FunctionType(cgutils.int32_t, [argument.type for argument in arguments])
    status = builder.call(
        cgutils.get_or_insert_function(builder.module, prototype, _symbol(recipe)), arguments
    )
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        in_use = builder.icmp_signed("==", status, status.type(core.CONSTANTS["FAILED_WITH_BUFFERS_IN_USE"]))
        with builder.if_then(in_use):
            for kind, value in zip(call_type.args, values, strict=True):
                context.nrt.incref(builder, kind, value)
        _raise(context, builder)
    return read_result()


def _register(name: str, recipe: Recipe, function: Callable[..., Any]) -> None:
    parameters = inspect.signature(function)

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return _type_call(recipe, parameters, args, keywords)

    template = type(name, (AbstractTemplate,), {"generic": generic, "key": staticmethod(function)})
    infer_global(as_programs_see(function), types.Function(template))
    lower_builtin(function, types.VarArg(types.Any))(functools.partial(_generate, name, recipe))
    binding.add_symbol(_symbol(recipe), get_cython_function_address(core.__name__, recipe.function))


def register() -> None:
    recipes = _recipes()
    numba_parfors.register(map(function_named, recipes), map(_symbol, recipes.values()))
    register_handles()
    for name, recipe in recipes.items():
        _register(name, recipe, function_named(name))

"""Teaching Numba the calls of `shmem`. This is imported only in a program that uses both.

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

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, typeof_impl

from ompi_py.compat import numba_parfors
from ompi_py.compiled.numba_arguments import ARGUMENT, BYTES, INT, ObjectType, Slot, name_constant
from ompi_py.compiled.numba_linking import call_symbol, export, raise_if_failed

from ..api import teams
from ..api.measuring import as_programs_see
from ..api.signals import Signal
from . import core
from .replay import SLOTS, function_named, slots_of

_CALL = ir.LiteralStructType([INT, BYTES, *[ARGUMENT] * len(SLOTS)])
_HANDLE = ObjectType("shmem.handle")
_PREDEFINED = "TEAM_WORLD", "TEAM_SHARED", "TEAM_INVALID", "CTX_DEFAULT", "CTX_INVALID"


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


def _generate(name: str, recipe: Recipe, context: Any, builder: Any, call_type: Any, values: Any) -> Any:
    call = cgutils.alloca_once(builder, _CALL)
    builder.store(INT(core.CONSTANTS["CALL_VERSION"]), cgutils.gep_inbounds(builder, call, 0, 0))
    builder.store(
        context.insert_const_string(builder.module, name), cgutils.gep_inbounds(builder, call, 0, 1)
    )
    slots = {
        slot: Slot(context, builder, cgutils.gep_inbounds(builder, call, 0, 2 + index))
        for index, slot in enumerate(SLOTS)
    }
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
    raise_if_failed(
        context, builder, call_symbol(builder, _symbol(recipe), *arguments), call_type.args, values
    )
    return read_result()


def _register(name: str, recipe: Recipe, function: Callable[..., Any]) -> None:
    parameters = inspect.signature(function)

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return _type_call(recipe, parameters, args, keywords)

    template = type(name, (AbstractTemplate,), {"generic": generic, "key": staticmethod(function)})
    infer_global(as_programs_see(function), types.Function(template))
    lower_builtin(function, types.VarArg(types.Any))(functools.partial(_generate, name, recipe))
    export(_symbol(recipe), core, recipe.function)


def register() -> None:
    recipes = _recipes()
    numba_parfors.register(map(function_named, recipes), map(_symbol, recipes.values()))
    for python_type in (Signal, teams.Team, teams.Ctx):
        typeof_impl.register(python_type)(lambda value, purpose: _HANDLE)
    for name in _PREDEFINED:
        name_constant(f"oshmem_py_{name}", getattr(teams, name))
    for name, recipe in recipes.items():
        _register(name, recipe, function_named(name))

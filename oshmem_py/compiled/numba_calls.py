"""Teaching Numba the calls of `shmem`. This is imported only in a program that uses both.

Every call compiles, whatever its arguments, to the same few steps: describe them in a Call, pass that to
`core`, and raise if it fails. So a mistake raises what it does in Python, and at the same moment. The code is
generated in place, allocates nothing, and names `core` by symbols, which Numba's
cache keeps where it could not keep addresses.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import typeof
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import lower_builtin, typeof_impl

from ompi_py.compat import numba_parfors
from ompi_py.compiled.numba_arguments import ARGUMENT, BYTES, INT, ObjectType, Slot, name_constant
from ompi_py.compiled.numba_linking import RELEASE, address_of_symbol, call_symbol, export, raise_if_failed

from ..api import teams
from ..api.locks import Lock, LockHandle
from ..api.measuring import as_programs_see
from ..api.signals import Signal
from . import core
from .replay import SLOTS, function_named, slots_of

_CALL = ir.LiteralStructType([INT, BYTES, *[ARGUMENT] * len(SLOTS), BYTES, BYTES, BYTES])
_HANDLES: dict[type, Any] = {
    kind: ObjectType(f"shmem.{kind.__name__}") for kind in (Signal, LockHandle, Lock, teams.Team, teams.Ctx)
}
_INDEX = types.Optional(types.int64)
_RETAIN = "NRT_incref"
_NAMESAKES = (
    "put get put_nbi get_nbi put_signal put_signal_nbi p fence quiet wait_until clear_lock "
    "barrier sync broadcast fcollect reduce"
)
_THROUGH_PYTHON = (
    "put_at atomic_add_at atomic_min_at atomic_max_at collect alltoall alltoalls sum_inscan sum_exscan "
    "global_exit Lock.release"
)
_FETCHING_BATCHES = "get_at atomic_fetch_add_at atomic_compare_swap_at"
Kinds = dict[str, Any]
_PREDEFINED = "TEAM_WORLD", "TEAM_SHARED", "TEAM_INVALID", "CTX_DEFAULT", "CTX_INVALID"


@dataclass(frozen=True)
class Recipe:
    function: str
    """Of `core`."""
    result: Any = None
    """A Numba type, or a function that finds it from the types of the arguments."""
    selector: int | None = None
    """The function's second argument: an Amo, or a form."""
    op: str | None = None


def _plain(kind: Any) -> Any:
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def _element_of(role: str) -> Callable[[Kinds], Any]:
    def element(kinds: Kinds) -> Any:
        array = _plain(kinds[role])
        return array.dtype if isinstance(array, types.Array) else types.int64

    return element


def _array_like(element: Any, kinds: Iterable[Any]) -> Any:
    """A scalar if they all are. One of no axes reaches Python as a row."""
    axes = [max(kind.ndim, 1) for kind in map(_plain, kinds) if isinstance(kind, types.Array)]
    return types.Array(element, max(axes), "C") if axes else element


def _batched(kinds: Kinds) -> Any:
    role, *columns = kinds
    return _array_like(_element_of(role)(kinds), [kinds[column] for column in columns])


def _exchanged(kinds: Kinds) -> Any:
    return _array_like(_element_of("items")(kinds), [kinds["items"]])


def _reduced(kinds: Kinds) -> Any:
    """A sum of bools counts them, and the operator is not known yet."""
    value = _plain(kinds["value"])
    element = value.dtype if isinstance(value, types.Array) else value
    if isinstance(value, types.Array) and element == types.boolean:
        raise TypingError("allreduce() of bools gives bools or counts by its operator; use astype(np.int64)")
    return _array_like(element if isinstance(element, types.Number) else types.int64, [value])


def _signal_value(kinds: Kinds) -> Any:
    """Numba makes a float of a variable that is given both an int64, such as 0, and a uint64."""
    return types.uint64 if _plain(kinds.get("value", types.none)) == types.uint64 else types.int64


def _waits() -> Iterator[tuple[str, Recipe]]:
    bits = core.CONSTANTS
    for verb, waits in ("wait_until", bits["WAITS"]), ("test", 0):
        for suffix, is_vector in ("", 0), ("_vector", bits["IS_VECTOR"]):
            form = waits | is_vector
            yield f"{verb}_all{suffix}", Recipe("compare_many", None if waits else types.boolean, form)
            yield f"{verb}_any{suffix}", Recipe("compare_many", _INDEX, form | bits["WANTS_ANY"])


def _recipes() -> dict[str, Recipe]:
    """A method is named with its class."""
    bits = core.CONSTANTS
    amos = bits | {"INC": bits["INCREMENT"], "OP": -1}
    recipes = {
        **{name: Recipe(name) for name in _NAMESAKES.split()},
        **{name: Recipe("through_python") for name in _THROUGH_PYTHON.split()},
        **{name: Recipe("through_python", _batched) for name in _FETCHING_BATCHES.split()},
        **{team + name: Recipe(name, types.int64) for team in ("", "Team.") for name in ("my_pe", "n_pes")},
        **{name: Recipe(name, _signal_value) for name in ("signal_fetch", "signal_wait_until")},
        **{
            f"{op}_reduce": Recipe("reduce", op=op)
            for op in ("sum", "prod", "max", "min", "and", "or", "xor")
        },
        **dict(_waits()),
        "g": Recipe("g", _element_of("source")),
        "iput": Recipe("strided", selector=bits["IS_PUT"]),
        "iget": Recipe("strided", selector=0),
        "ibput": Recipe("strided", selector=bits["IS_PUT"] | bits["HAS_BLOCKS"]),
        "ibget": Recipe("strided", selector=bits["HAS_BLOCKS"]),
        "test": Recipe("test", types.boolean),
        "set_lock": Recipe("take_lock", selector=bits["WAITS"]),
        "test_lock": Recipe("take_lock", types.boolean, 0),
        "Lock.acquire": Recipe("through_python", types.boolean),
        "exchange": Recipe("through_python", _exchanged),
        "allreduce": Recipe("allreduce", _reduced),
        "barrier_all": Recipe("barrier"),
        "sync_all": Recipe("sync"),
        **{f"Team.{name}": Recipe(name) for name in ("barrier", "sync")},
        **{f"Ctx.{name}": Recipe(name) for name in ("fence", "quiet")},
        "signal_set": Recipe("update_signal", selector=amos["SWAP"]),
        "signal_add": Recipe("update_signal", selector=amos["ADD"]),
        "atomic_set": Recipe("atomic", selector=amos["SWAP"]),
    }
    fetching = {name: name.upper() for name in ("fetch", "swap", "compare_swap")}
    for name in ("inc", "add", "and", "or", "xor", "op"):
        recipes[f"atomic_{name}"] = Recipe("atomic", selector=amos[name.upper()])
        fetching[f"fetch_{name}"] = name.upper()
    for name, amo in fetching.items():
        recipes[f"atomic_{name}"] = Recipe(
            "atomic", _element_of("source" if name == "fetch" else "target"), amos[amo]
        )
        recipes[f"atomic_{name}_nbi"] = Recipe("atomic", selector=amos[amo])
    return recipes


def _symbol(recipe: Recipe) -> str:
    return f"oshmem_py_core_{recipe.function}"


def _type_of_default(default: Any) -> Any:
    """That of `reduce` is a name."""
    return types.unicode_type if isinstance(default, str) else typeof(default)


def _type_call(recipe: Recipe, parameters: inspect.Signature, receiver: Any, args: Any, keywords: Any) -> Any:
    try:
        given = parameters.bind(*args, **keywords).arguments
    except TypeError as error:
        raise TypingError(str(error)) from None
    kinds = {
        name: given[name] if name in given else _type_of_default(parameter.default)
        for name, parameter in parameters.parameters.items()
    }
    result = recipe.result or types.none
    result = result if isinstance(result, types.Type) else result(kinds)
    if isinstance(result, types.Record):
        raise TypingError("in Numba a record is a view of an array, so it cannot be returned; use get()")
    return signature(result, *map(types.unliteral, kinds.values()), recvr=receiver).replace(pysig=parameters)


def _name_owner(context: Any, builder: Any, call: Any, kind: Any, value: Any) -> None:
    """Numba frees an array after its last use, so `core` takes a reference. Without one, it blocks."""
    if isinstance(kind, types.Optional):
        kind, value = kind.type, context.make_helper(builder, kind, value).data
    is_array = isinstance(kind, types.Array)
    memory = context.make_array(kind)(context, builder, value).meminfo if is_array else BYTES(None)
    for index, field in enumerate(
        [memory, *(address_of_symbol(builder, name) for name in (_RETAIN, RELEASE))]
    ):
        builder.store(field, cgutils.gep_inbounds(builder, call, 0, 2 + len(SLOTS) + index))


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
        keeps_dtype = name == "allreduce" and slot == "value" and isinstance(kind, types.Number)
        (slots[slot].describe_item if keeps_dtype else slots[slot].describe)(kind, value)
    if name.endswith("_nbi"):
        local = given.index("fetch" if "fetch" in given else "target" if name == "get_nbi" else "source")
        _name_owner(context, builder, call, call_type.args[local], values[local])
    if "ctx" not in given:
        slots["ctx"].describe(types.none, None)
    if recipe.function == "atomic" and "fetch" not in given:
        slots["fetch"].set_kind("ABSENT")
    if recipe.op is not None:
        slots["op"].describe_text(context.insert_const_string(builder.module, recipe.op), INT(len(recipe.op)))
    read_result = slots["result"].expect(_plain(call_type.return_type))

    arguments = [
        builder.bitcast(call, BYTES),
        *([] if recipe.selector is None else [cgutils.int32_t(recipe.selector)]),
    ]
    raise_if_failed(
        context, builder, call_symbol(builder, _symbol(recipe), *arguments), call_type.args, values
    )
    result = read_result()
    if call_type.return_type != _INDEX:
        return result
    return builder.select(
        cgutils.is_neg_int(builder, result),
        context.make_optional_none(builder, types.int64),
        context.make_optional_value(builder, types.int64, result),
    )


def _template(name: str, recipe: Recipe, receiver: Any = None) -> type:
    function = function_named(name)
    declared = [*inspect.signature(function).parameters.values()]
    parameters = inspect.Signature(declared if receiver is None else declared[1:])

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return _type_call(recipe, parameters, receiver, args, keywords)

    lower_builtin(function, types.VarArg(types.Any))(functools.partial(_generate, name, recipe))
    export(_symbol(recipe), core, recipe.function)
    return type(name, (AbstractTemplate,), {"generic": generic, "key": staticmethod(function)})


def _refusal(what: str) -> TypingError:
    return TypingError(
        f"{what} cannot be compiled; use it outside the compiled function, and pass in its result"
    )


def _refuse(name: str, function: object) -> None:
    def generic(template: Any, args: Any, keywords: Any) -> Any:
        raise _refusal(f"shmem.{name}()")

    template = type(name, (AbstractTemplate,), {"generic": generic, "key": f"shmem.{name}"})
    infer_global(function, types.Function(template))


def _register_handle(python_type: type, kind: Any, recipes: dict[str, Recipe]) -> None:
    prefix = f"{python_type.__name__}."
    methods = {
        name.removeprefix(prefix): types.BoundFunction(_template(name, recipe, kind), kind)
        for name, recipe in recipes.items()
        if name.startswith(prefix)
    }

    def resolve(template: Any, receiver: Any, name: str) -> Any:
        if name not in methods and hasattr(python_type, name) and not name.startswith("_"):
            raise _refusal(f"shmem.{prefix}{name}")
        return methods.get(name)

    typeof_impl.register(python_type)(lambda value, purpose: kind)
    infer_getattr(type(f"Members of {kind}", (AttributeTemplate,), {"key": kind, "generic_resolve": resolve}))


def register() -> None:
    recipes = _recipes()
    numba_parfors.register(map(function_named, recipes), map(_symbol, recipes.values()))
    for python_type, kind in _HANDLES.items():
        _register_handle(python_type, kind, recipes)
    for name in _PREDEFINED:
        name_constant(f"oshmem_py_{name}", getattr(teams, name))
    for name, recipe in recipes.items():
        if "." not in name:
            infer_global(as_programs_see(function_named(name)), types.Function(_template(name, recipe)))
    shmem = sys.modules.get("oshmem_py.shmem")  # Gone if its import has failed.
    for name in getattr(shmem, "__all__", ()):
        if name not in recipes and not name.isupper():
            _refuse(name, getattr(shmem, name))

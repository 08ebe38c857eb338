"""Telling Numba that other processes write to the arrays of a parallel loop that communicates.

Numba takes a `prange` loop for the only writer of its arrays, and so moves reads out of it, across it and
into it. It has no hook to say otherwise, so this wraps the five private functions that do so. They are left
as they are for any other loop. Checked on Numba 0.59 and 0.68; if one has changed, `register` raises,
and our calls do not compile.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numba.core import ir_utils, types
from numba.core.registry import CPUDispatcher
from numba.parfors import parfor, parfor_lowering

_OPAQUE = (
    *(types.ClassInstanceType, types.StructRef, types.Generator),
    *(types.FunctionType, types.RecursiveCall, types.ExternalFunction, types.ExternalFunctionPointer),
)
"""Using one of these runs code that cannot be looked into."""

_calls: set[object] = set()
_symbols: set[str] = set()


@functools.lru_cache(1024)
def _names_core(library: Any) -> bool:
    """A function's module holds all that it calls, also if it came from Numba's cache."""
    return any(function.name in _symbols for function in library._get_module_for_linking().functions)


def _links_to_core(dispatcher: Any) -> bool:
    forms = dispatcher.overloads.values() if isinstance(dispatcher, CPUDispatcher) else ()
    return any(_names_core(compiled.library) for compiled in forms)


def _overloads_of(kind: Any) -> Iterator[Any]:
    caches = (getattr(template, "_impl_cache", {}) for template in kind.templates)
    entries = (entry for cache in caches for entry in cache.values())
    return (entry[0] for entry in entries if isinstance(entry, tuple))  # An intrinsic keeps signatures there.


def _is_programs_method(kind: Any) -> bool:
    """One that the program added with `overload_method`."""
    function = getattr(kind.template, "_overload_func", None)
    return function is not None and not function.__module__.startswith("numba.")


def _may_call_core(kind: Any) -> bool:
    if isinstance(kind, types.Dispatcher):
        return _links_to_core(kind.dispatcher)
    if isinstance(kind, types.Function):
        return kind.typing_key in _calls or any(map(_links_to_core, _overloads_of(kind)))
    if isinstance(kind, types.BoundFunction):
        return kind.typing_key in _calls or _is_programs_method(kind)
    return isinstance(kind, _OPAQUE)


def _statements(blocks: dict[int, Any]) -> Iterator[Any]:
    return (statement for block in blocks.values() for statement in block.body)


def _communicates(statements: Iterable[Any], typemap: Any) -> bool:
    kinds = {typemap.get(variable.name) for statement in statements for variable in statement.list_vars()}
    return any(map(_may_call_core, kinds))


def _wrap(original: Callable[..., Any], change: Callable[..., Any]) -> Callable[..., Any]:
    """`change` gets the call, and those of its arguments that it names. The call takes changed ones."""
    signature = inspect.signature(original)
    names = list(inspect.signature(change).parameters)[1:]
    if not set(names) <= set(signature.parameters):
        raise TypeError(f"{original.__name__}{signature} lacks one of {names}")

    @functools.wraps(original)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords).arguments
        return change(functools.partial(original, **given), *(given[name] for name in names))

    return wrapper


def _hoist_nothing(call: Callable[..., Any], loop_body: Any, typemap: Any) -> Any:
    return ([], []) if _communicates(_statements(loop_body), typemap) else call()


def _assume_aliases(call: Callable[..., Any], parfor: Any, typemap: Any) -> Any:
    """Otherwise LLVM is promised that no call can change the arrays."""
    return call(has_aliases=True) if _communicates([parfor], typemap) else call()


def _keep_the_order(call: Callable[..., Any], blocks: Any, typemap: Any) -> Any:
    loops = (statement for statement in _statements(blocks) if isinstance(statement, parfor.Parfor))
    return None if _communicates(loops, typemap) else call()


def _keep_apart(call: Callable[..., Any], parfor1: Any, parfor2: Any, typemap: Any) -> Any:
    if _communicates([parfor1, parfor2], typemap):
        return None, parfor.FusionReport(parfor1.id, parfor2.id, "- fusion failed: a loop communicates")
    return call()


def _keep_arrays_live(call: Callable[..., Any], parfor: Any, lives_n_aliases: Any, typemap: Any) -> Any:
    """Otherwise a read gets the value that the loop itself stored."""
    if not _communicates([parfor], typemap):
        return call()
    arrays = {each.name for each in parfor.list_vars() if isinstance(typemap.get(each.name), types.Array)}
    return call(lives_n_aliases=lives_n_aliases | arrays)


def register(calls: Iterable[object], symbols: Iterable[str]) -> None:
    """`calls` are the typing keys of calls that communicate, and `symbols` what they compile to."""
    _calls.update(calls)
    _symbols.update(symbols)
    _names_core.cache_clear()
    _wrap_all()


@functools.cache
def _wrap_all() -> None:
    for table, key, change in (
        (vars(parfor_lowering), "hoist", _hoist_nothing),
        (vars(parfor_lowering), "_create_gufunc_for_parfor_body", _assume_aliases),
        (vars(parfor), "maximize_fusion", _keep_the_order),
        (vars(parfor), "try_fuse", _keep_apart),
        (ir_utils.remove_dead_extensions, parfor.Parfor, _keep_arrays_live),
    ):
        table[key] = _wrap(table[key], change)

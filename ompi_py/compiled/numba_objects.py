"""mpi4py's objects in Numba: their types, and their ways in and out of compiled code."""

from __future__ import annotations

from typing import Any

from mpi4py import MPI
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.core.typing.templates import infer_global
from numba.extending import NativeValue, box, register_model, typeof_impl, unbox

from ..compat.numba_cache import call_on_load
from . import core
from .hooks import serve_cached_code
from .numba_arguments import BYTES, INT, ObjectModel, ObjectType, name_constant
from .numba_linking import address_of_symbol, call_symbol, export


class RequestType(types.Type):  # type: ignore[misc]
    """Its `address` is a handle of requests.pxd, which `owner` drops in the end."""


COMM, STATUS = ObjectType("MPI.Comm"), ObjectType("MPI.Status")
REQUEST, REQUEST_CLASS = RequestType("MPI.Request"), types.Dummy("type(MPI.Request)")
_BY_CLASS = {
    MPI.Comm: COMM,
    MPI.Status: STATUS,
    MPI.Op: ObjectType("MPI.Op"),
    MPI.Datatype: ObjectType("MPI.Datatype"),
    type(MPI.IN_PLACE): ObjectType("MPI.IN_PLACE"),
}
ENTER = "ompi_py_enter"


def _allocate_cell(context: Any, builder: Any, kind: Any) -> Any:
    drop = address_of_symbol(builder, f"ompi_py_drop_{'request' if kind == REQUEST else 'object'}")
    return context.nrt.meminfo_alloc_dtor_unchecked(builder, INT(8), drop)


def _word_in(context: Any, builder: Any, owner: Any) -> Any:
    return builder.bitcast(context.nrt.meminfo_data(builder, owner), INT.as_pointer())


def new_cell(context: Any, builder: Any, kind: Any) -> tuple[Any, Any]:
    """For a request or an object that `core` is about to make: the owner, and the word that it holds."""
    owner = _allocate_cell(context, builder, kind)
    cgutils.guard_memory_error(context, builder, owner)
    word = _word_in(context, builder, owner)
    builder.store(INT(0), word)
    return owner, word


def from_cell(context: Any, builder: Any, kind: Any, owner: Any, word: Any) -> Any:
    native = context.make_helper(builder, kind)
    native.owner, native.address = owner, builder.inttoptr(builder.load(word), BYTES)
    return native._getvalue()


def _unbox_request(kind: Any, request: Any, boxing: Any) -> Any:
    context, builder = boxing.context, boxing.builder
    call_on_load(context, serve_cached_code)
    owner = _allocate_cell(context, builder, kind)
    native = cgutils.alloca_once_value(builder, context.get_constant_null(kind))
    with builder.if_else(cgutils.is_null(builder, owner)) as (lacks_memory, has_cell):
        with lacks_memory:
            boxing.pyapi.err_set_none("PyExc_MemoryError")
        with has_cell:
            word = _word_in(context, builder, owner)
            builder.store(call_symbol(builder, "ompi_py_unbox_request", request, result=INT), word)
            builder.store(from_cell(context, builder, kind, owner, word), native)
    return NativeValue(builder.load(native), is_error=boxing.pyapi.c_api_error())


def _box_request(kind: Any, value: Any, boxing: Any) -> Any:
    context, builder = boxing.context, boxing.builder
    call_on_load(context, serve_cached_code)
    handle = builder.ptrtoint(context.make_helper(builder, kind, value).address, INT)
    request = call_symbol(builder, "ompi_py_box_request", handle, result=BYTES)
    context.nrt.decref(builder, kind, value)
    return request


def _constant_request(context: Any, builder: Any, kind: Any, request: object) -> Any:
    if request is not MPI.REQUEST_NULL:
        raise TypingError("pass a request to a compiled function as an argument, not as a global")
    return context.get_constant_null(kind)


def register_objects() -> None:
    for function in "enter", "unbox_request", "box_request", "drop_request", "drop_object":
        export(f"ompi_py_{function}", core, function)
    for python_type, kind in {**_BY_CLASS, MPI.Request: REQUEST}.items():
        typeof_impl.register(python_type)(lambda value, purpose, kind=kind: kind)
    for name, predefined in vars(MPI).items():
        if isinstance(predefined, tuple(_BY_CLASS)):
            name_constant(f"ompi_py_{name}", predefined, serve_cached_code)
    infer_global(MPI.Request, REQUEST_CLASS)
    register_model(RequestType)(ObjectModel)
    unbox(RequestType)(_unbox_request)
    box(RequestType)(_box_request)
    lower_constant(RequestType)(_constant_request)

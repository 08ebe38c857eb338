"""Teaching Numba mpi4py's methods. This is imported only in a program that uses both.

Every call compiles, whatever its buffers, to the same few steps: describe its arguments in a Call, pass that
to `core`, and raise if it fails. So a mistake raises what it does in Python, and at the same moment.
"""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any

import numpy
from llvmlite import ir
from mpi4py import MPI
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.cpython.listobj import ListInstance
from numba.extending import intrinsic, lower_builtin, lower_getattr, type_callable

from ..compat import numba_parfors
from ..compat.numba_cache import call_on_load
from .call import SLOTS, VERSION, Method, class_of, parameters_of, slots_of
from .hooks import serve_cached_code
from .numba_arguments import ARGUMENT, BYTES, INT, Slot
from .numba_linking import RELEASE, address_of_symbol, call_symbol, raise_if_failed
from .numba_objects import COMM, ENTER, REQUEST, REQUEST_CLASS, STATUS, from_cell, new_cell, register_objects

_FIELDS = {
    "version": INT,
    "method": INT,
    **dict.fromkeys(SLOTS, ARGUMENT),
    "requests": INT.as_pointer(),
    "request_count": INT,
    "results": INT.as_pointer(),
    "owned": BYTES,
    "release": BYTES,
}
_CALL = ir.LiteralStructType(_FIELDS.values())

_NUMBERS = types.Array(types.int64, 1, "C")
_INDICES = types.Optional(types.List(types.int64))
_OWNER = types.MemInfoPointer(types.voidptr)
_RESULTS = {
    name: kind
    for kind, names in (
        (REQUEST, "Isend Issend Irecv"),
        (STATUS, "new_status"),
        (types.int64, "Get_rank Get_size Waitany Get_source Get_tag Get_count"),
        (types.boolean, "Probe Iprobe Wait Test is_live Waitall Testall"),
        (types.Tuple((types.int64, types.boolean)), "Testany"),
        (_INDICES, "Waitsome Testsome"),
    )
    for name in names.split()
}
_PROPERTIES = {
    COMM: {"rank": Method.Get_rank, "size": Method.Get_size},
    STATUS: {"source": Method.Get_source, "tag": Method.Get_tag, "count": Method.Get_count},
}
_MOST_PARTS = 4  # Of a buffer specification.


class _SpecSlot(Slot):
    """Also for buffer specifications, lists of counts, and arguments that are left out."""

    def describe(self, kind: Any, value: Any) -> None:
        context, builder = self._context, self._builder
        if isinstance(kind, types.Omitted):
            self.set_kind("ABSENT")
        elif isinstance(kind, types.BaseTuple | types.LiteralList):
            parts = self._make_parts(len(kind.types), len(kind.types))
            for index, part in enumerate(parts):
                part.describe(kind.types[index], builder.extract_value(value, index))
        elif isinstance(kind, types.List) and isinstance(kind.dtype, types.Integer):
            items = ListInstance(context, builder, kind, value)
            self.describe_row(kind.dtype, items.data, items.size)
        elif isinstance(kind, types.List):
            items = ListInstance(context, builder, kind, value)
            fits = builder.icmp_signed("<=", items.size, INT(_MOST_PARTS))
            for index, part in enumerate(
                self._make_parts(_MOST_PARTS, builder.select(fits, items.size, INT(0)))
            ):
                with builder.if_then(builder.icmp_signed("<", INT(index), items.size)):
                    part.describe(kind.dtype, items.getitem(INT(index)))
        else:
            super().describe(kind, value)

    def _make_parts(self, room: int, count: Any) -> list[_SpecSlot]:
        parts = cgutils.alloca_once(self._builder, ARGUMENT, max(room, 1))
        self.set_kind("TUPLE", address=parts, count=count)
        places = (cgutils.gep_inbounds(self._builder, parts, index) for index in range(room))
        return [_SpecSlot(self._context, self._builder, place) for place in places]


@intrinsic  # type: ignore[untyped-decorator]
def _address_of(typing_context: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, call_type: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_helper(builder, kind, values[0]).address, INT)

    return types.int64(kind), generate


def _addresses_in(items: Any) -> Any:
    addresses = numpy.empty(len(items), numpy.int64)
    for index, item in enumerate(items):
        addresses[index] = _address_of(item)
    return addresses


def _new_numbers(count: int) -> Any:
    return numpy.empty(count, numpy.int64)


def _indices_in(results: Any) -> Any:
    return None if results[0] < 0 else [results[1 + index] for index in range(results[0])]


def _is_sequence_of(kind: Any, item: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(each == item for each in kind.types)
    return isinstance(kind, types.List | types.ListType) and kind.dtype == item


def _owner_in(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """That of the array in a buffer specification, or null."""
    owner = cgutils.alloca_once_value(builder, BYTES(None))
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).meminfo
    if isinstance(kind, types.BaseTuple | types.LiteralList) and kind.types:
        return _owner_in(context, builder, kind.types[0], builder.extract_value(value, 0))
    if isinstance(kind, types.Optional):
        optional = context.make_helper(builder, kind, value)
        with builder.if_then(cgutils.as_bool_bit(builder, optional.valid)):
            builder.store(_owner_in(context, builder, kind.type, optional.data), owner)
    elif isinstance(kind, types.List):
        items = ListInstance(context, builder, kind, value)
        with builder.if_then(cgutils.is_not_null(builder, items.size)):
            builder.store(_owner_in(context, builder, kind.dtype, items.getitem(INT(0))), owner)
    return builder.load(owner)


class _Generator:
    """Of the code for one call."""

    def __init__(self, method: Method, context: Any, builder: Any) -> None:
        self._method, self._context, self._builder = method, context, builder
        self._call = cgutils.alloca_once(builder, _CALL)
        self._temporaries: list[tuple[Any, Any]] = []
        self._request_count = INT(0)

    def _field(self, name: str) -> Any:
        return cgutils.gep_inbounds(self._builder, self._call, 0, [*_FIELDS].index(name))

    def _store(self, **fields: Any) -> None:
        for name, value in fields.items():
            self._builder.store(value, self._field(name))

    def _slot(self, name: str) -> _SpecSlot:
        return _SpecSlot(self._context, self._builder, self._field(name))

    def _numbers_from(self, function: Any, kind: Any, value: Any) -> Any:
        numbers = self._context.compile_internal(self._builder, function, _NUMBERS(kind), [value])
        self._temporaries.append((_NUMBERS, numbers))
        return self._context.make_array(_NUMBERS)(self._context, self._builder, numbers)

    def _addresses(self, kind: Any, value: Any) -> tuple[Any, Any]:
        """Those of one object, or of a sequence of them; and their count."""
        context, builder = self._context, self._builder
        if isinstance(kind, types.List | types.ListType):
            array = self._numbers_from(_addresses_in, kind, value)
            return array.data, array.nitems
        kinds, items = (
            (kind.types, cgutils.unpack_tuple(builder, value, len(kind)))
            if isinstance(kind, types.BaseTuple)
            else ([kind], [value])
        )
        row = cgutils.alloca_once(builder, INT, max(len(items), 1))
        for index, item in enumerate(items):
            address = builder.ptrtoint(context.make_helper(builder, kinds[index], item).address, INT)
            builder.store(address, cgutils.gep_inbounds(builder, row, index))
        return row, INT(len(items))

    def _describe(self, name: str, kind: Any, value: Any) -> None:
        if name == "requests" or (name == "self" and kind == REQUEST):
            row, self._request_count = self._addresses(kind, value)
            self._store(requests=row, request_count=self._request_count)
        elif name == "statuses" and _is_sequence_of(kind, STATUS):
            row, count = self._addresses(kind, value)
            self._slot("status").set_kind("OBJECTS", address=row, count=count)
        elif kind != REQUEST_CLASS or name != "self":
            self._slot(SLOTS[slots_of(self._method).get(name, 0)]).describe(kind, value)

    def _hand_over(self, kind: Any, buffer: Any) -> None:
        """The request keeps its array, which Numba would free after its last use."""
        owner = _owner_in(self._context, self._builder, kind, buffer)
        self._context.nrt.incref(self._builder, _OWNER, owner)
        self._store(owned=owner, release=address_of_symbol(self._builder, RELEASE))

    def _enter(self, kinds: Any, values: Any, results: Any, *kept: tuple[Any, Any]) -> None:
        self._store(version=INT(VERSION), method=INT(self._method), results=results)
        status = call_symbol(self._builder, ENTER, self._builder.bitcast(self._call, BYTES))
        raise_if_failed(self._context, self._builder, status, kinds, values, [*self._temporaries, *kept])

    def _result(self, result: Any, kinds: Any, values: Any) -> Any:
        context, builder = self._context, self._builder
        if result in (REQUEST, STATUS):
            owner, word = new_cell(context, builder, result)
            if result == REQUEST:
                self._hand_over(kinds[1], values[1])
            self._enter(kinds, values, word, (_OWNER, owner))
            return from_cell(context, builder, result, owner, word)
        if result == _INDICES:
            numbers = self._numbers_from(_new_numbers, types.int64, builder.add(self._request_count, INT(1)))
            self._enter(kinds, values, numbers.data)
            return context.compile_internal(builder, _indices_in, result(_NUMBERS), [numbers._getvalue()])
        pair = cgutils.alloca_once(builder, INT, 2)
        self._enter(kinds, values, pair)
        if result == types.none:
            return context.get_dummy_value()
        parts = result.types if isinstance(result, types.Tuple) else [result]
        found = [
            context.cast(builder, builder.load(cgutils.gep_inbounds(builder, pair, index)), types.int64, part)
            for index, part in enumerate(parts)
        ]
        return context.make_tuple(builder, result, found) if len(parts) > 1 else found[0]

    def generate(self, kinds: Any, values: Any) -> Any:
        """The first of the arguments is the method's object, if it has one."""
        call_on_load(self._context, serve_cached_code)
        self._slot("status").set_kind("ABSENT")
        for slot in slots_of(self._method).values():
            self._slot(SLOTS[slot]).set_kind("ABSENT")
        names = ["self", *(parameter.name for parameter in parameters_of(self._method))]
        for name, kind, value in zip(names, kinds, values, strict=False):
            self._describe(name, kind, value)
        result = self._result(_RESULTS.get(self._method.name, types.none), kinds, values)
        for kind, value in self._temporaries:
            self._context.nrt.decref(self._builder, kind, value)
        return result


def _key(method: Method) -> str:
    return f"ompi_py.{method.name}"


@functools.cache
def guard_parallel_loops() -> None:
    """Only from the first call on, since the loops of other programs would lose optimizations for nothing."""
    numba_parfors.register(map(_key, Method), [ENTER])


def _type_call(method: Method, receiver: Any, args: Any, keywords: Any) -> Any:
    guard_parallel_loops()
    parameters = inspect.Signature(
        [each if each.default is each.empty else each.replace(default=None) for each in parameters_of(method)]
    )
    try:
        given = parameters.bind(*args, **keywords).arguments
    except TypeError as error:
        raise TypingError(f"{method.name}(): {error}") from None
    if "requests" in given and not _is_sequence_of(given["requests"], REQUEST):
        raise TypingError(f"{method.name}() takes a list or a tuple of requests, not {given['requests']}")
    kinds = (given.get(name, types.Omitted(None)) for name in parameters.parameters)
    kinds = (kind if isinstance(kind, types.LiteralList) else types.unliteral(kind) for kind in kinds)
    return signature(_RESULTS.get(method.name, types.none), *kinds, recvr=receiver).replace(pysig=parameters)


def _template(method: Method, receiver: Any) -> type:
    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return _type_call(method, receiver, args, keywords)

    def generate(context: Any, builder: Any, call_type: Any, values: Any) -> Any:
        return _Generator(method, context, builder).generate(call_type.args, values)

    lower_builtin(_key(method), types.VarArg(types.Any))(generate)
    # A list of mixed types, such as `[array, MPI.DOUBLE]`, exists only as a literal.
    members = {"generic": generic, "key": _key(method), "prefer_literal": True}
    return type(method.name, (AbstractTemplate,), members)


def _receiver_of(method: Method) -> Any:
    if class_of(method) is MPI.Request:
        return REQUEST_CLASS if method >= Method.Waitall else REQUEST
    return STATUS if class_of(method) is MPI.Status else COMM


def _register_members(receiver: Any) -> None:
    methods = (method for method in Method if _receiver_of(method) == receiver and method.name[0].isupper())
    members = {method.name: types.BoundFunction(_template(method, receiver), receiver) for method in methods}
    for name, method in _PROPERTIES.get(receiver, {}).items():

        def read(context: Any, builder: Any, kind: Any, value: Any, method: Method = method) -> Any:
            return _Generator(method, context, builder).generate([kind], [value])

        members[name] = types.int64
        lower_getattr(receiver, name)(read)
    resolving = {"key": receiver, "generic_resolve": lambda template, kind, name: members.get(name)}
    infer_getattr(type(f"Members of {receiver}", (AttributeTemplate,), resolving))


def _register_truth() -> None:
    def generate(context: Any, builder: Any, call_type: Any, values: Any) -> Any:
        return _Generator(Method.is_live, context, builder).generate(call_type.args, values)

    for function in bool, operator.truth:
        type_callable(function)(lambda context: lambda request: types.boolean if request == REQUEST else None)
        lower_builtin(function, REQUEST)(generate)


def register() -> None:
    register_objects()
    for receiver in COMM, REQUEST, REQUEST_CLASS, STATUS:
        _register_members(receiver)
    infer_global(MPI.Status, types.Function(_template(Method.new_status, None)))
    _register_truth()

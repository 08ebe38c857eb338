"""What we need to know about MPI's predefined datatypes: their size, and the number that they hold."""

from __future__ import annotations

import functools
from typing import NamedTuple

from mpi4py import MPI

_NAMES_BY_KIND = {
    "i": "SIGNED_CHAR SHORT INT LONG LONG_LONG INT8_T INT16_T INT32_T INT64_T",
    "u": "UNSIGNED_CHAR UNSIGNED_SHORT UNSIGNED UNSIGNED_LONG UNSIGNED_LONG_LONG "
    "UINT8_T UINT16_T UINT32_T UINT64_T",
    "f": "FLOAT DOUBLE LONG_DOUBLE",
    "c": "C_FLOAT_COMPLEX C_DOUBLE_COMPLEX C_LONG_DOUBLE_COMPLEX",
    "b": "C_BOOL",
}
_KINDS = {getattr(MPI, name).handle: kind for kind, names in _NAMES_BY_KIND.items() for name in names.split()}


class Layout(NamedTuple):
    size: int
    kind: str
    """NumPy's letter for the number, or an empty string if reductions are left to MPI."""


_layouts: dict[int, Layout] = {}


def layout_of(datatype: MPI.Datatype) -> Layout | None:
    """None for a datatype that is derived or has gaps."""
    layout = _layouts.get(datatype.handle)
    if layout is None and datatype.is_predefined and datatype.size == datatype.extent > 0:
        layout = _layouts[datatype.handle] = Layout(datatype.size, _KINDS.get(datatype.handle, ""))
    return layout


@functools.cache
def from_code(code: str) -> MPI.Datatype:
    """The datatype of a type code or buffer format in this machine's byte order."""
    try:
        datatype = MPI.Datatype.fromcode(code)
    except ValueError:
        datatype = MPI.DATATYPE_NULL
    if not datatype:
        raise KeyError(f"cannot map {code!r} to MPI datatype")
    return datatype

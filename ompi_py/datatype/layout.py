"""What we need to know about an MPI datatype: where its bytes lie, and the number that it holds."""

from __future__ import annotations

import functools
from typing import NamedTuple

from mpi4py import MPI

_NAMES_BY_KIND = {
    "i": "SIGNED_CHAR SHORT INT LONG LONG_LONG INT8_T INT16_T INT32_T INT64_T AINT OFFSET COUNT "
    "INTEGER INTEGER1 INTEGER2 INTEGER4 INTEGER8",
    "u": "UNSIGNED_CHAR UNSIGNED_SHORT UNSIGNED UNSIGNED_LONG UNSIGNED_LONG_LONG "
    "UINT8_T UINT16_T UINT32_T UINT64_T",
    "f": "FLOAT DOUBLE LONG_DOUBLE REAL DOUBLE_PRECISION REAL4 REAL8",
    "c": "C_FLOAT_COMPLEX C_DOUBLE_COMPLEX C_LONG_DOUBLE_COMPLEX CXX_FLOAT_COMPLEX CXX_DOUBLE_COMPLEX "
    "CXX_LONG_DOUBLE_COMPLEX COMPLEX DOUBLE_COMPLEX COMPLEX8 COMPLEX16",
    "b": "C_BOOL CXX_BOOL",
    "I": "SHORT_INT TWOINT LONG_INT",
    "F": "FLOAT_INT DOUBLE_INT LONG_DOUBLE_INT",
}
_KINDS = {getattr(MPI, name).handle: kind for kind, names in _NAMES_BY_KIND.items() for name in names.split()}
_REPEATING = (MPI.COMBINER_DUP, MPI.COMBINER_CONTIGUOUS)
_IN_BYTES = (MPI.COMBINER_STRUCT, MPI.COMBINER_HINDEXED, MPI.COMBINER_HINDEXED_BLOCK, MPI.COMBINER_HVECTOR)


class Facts(NamedTuple):
    size: int
    extent: int
    true_lb: int
    true_ub: int
    is_dense: bool
    """Whether its items are their own packed form."""
    may_span_objects: bool
    """Whether its displacements may be differences between the addresses of separate buffers."""
    kind: str
    """The number's letter in `ompi_py.kernels.elements`, or an empty string if we have no kernels for it."""


def _combiners(datatype: MPI.Datatype) -> set[int]:
    """Those of the derived types that it is made of, itself included."""
    if datatype.is_predefined:
        return set()
    parts = datatype.contents[-1]
    try:
        return {datatype.combiner}.union(*map(_combiners, parts))
    finally:
        for part in parts:
            part.free()


def facts_of(datatype: MPI.Datatype) -> Facts:
    true_lb, true_extent = datatype.Get_true_extent()
    combiners = _combiners(datatype)
    return Facts(
        datatype.size,
        datatype.extent,
        true_lb,
        true_lb + true_extent,
        # Size and extent do not settle it: a type without gaps may still list its parts out of order.
        datatype.size == datatype.extent and combiners.issubset(_REPEATING),
        not combiners.isdisjoint(_IN_BYTES),
        _KINDS.get(datatype.handle, ""),
    )


@functools.cache
def from_code(code: object) -> MPI.Datatype:
    """The datatype of a type code or buffer format in this machine's byte order."""
    try:
        datatype = MPI.Datatype.fromcode(code) if isinstance(code, str) else MPI.DATATYPE_NULL
    except ValueError:
        datatype = MPI.DATATYPE_NULL
    if not datatype:
        raise KeyError(f"cannot map {code!r} to MPI datatype")
    return datatype

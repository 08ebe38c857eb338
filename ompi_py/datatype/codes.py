"""MPI's predefined datatypes, by type code and by the number that they hold."""

from __future__ import annotations

import functools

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


def kind_of(datatype: MPI.Datatype) -> str:
    """The number's letter in `ompi_py.kernels.elements`, or an empty string if we have no kernels for it."""
    return _KINDS.get(datatype.handle, "")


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

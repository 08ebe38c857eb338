"""The methods that compiled code can call, and where a Call holds their arguments."""

import functools
import inspect

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original

SLOTS = ("receiver", "sendbuf", "recvbuf", "dest", "sendtag", "source", "recvtag", "op", "status")
"""The Arguments of a Call."""

VERSION = CALL_VERSION << 16 | (MPI.ANY_SOURCE & 255) << 8 | MPI.PROC_NULL & 255
"""Numba compiles these constants in, and MPICH has them the other way round than Open MPI."""

cdef dict ALIASES = {
    "buf": "sendbuf", "root": "dest", "tag": "sendtag", "recvcounts": "source", "datatype": "op",
    "statuses": "status",
}


def class_of(int method):
    if method == Scan or method == Exscan:
        return MPI.Intracomm
    return MPI.Comm if method < Wait else MPI.Request if method < Get_source else MPI.Status


@functools.cache
def parameters_of(int method):
    """Without `self`."""
    if method == is_live or method == new_status:
        return ()
    parameters = inspect.signature(original(class_of(method), Method(method).name)).parameters
    return tuple([parameter for name, parameter in parameters.items() if name not in ("self", "cls")])


@functools.cache
def slots_of(int method):
    """By parameter, but for `requests`."""
    names = [parameter.name for parameter in parameters_of(method) if parameter.name != "requests"]
    return {name: SLOTS.index(ALIASES.get(name, name)) for name in names}

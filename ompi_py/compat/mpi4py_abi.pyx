"""mpi4py's C functions, private functions and object layouts.

Checked on mpi4py 4.0.0 and 4.1.2, the latter also built for the stable ABI. Where `find_obstacle` finds one,
the engine does not start and every call stays native. Where `fields_show_settings` fails, small objects go
through `MPI.pickle` like any other.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer

from ompi_py.compat.open_mpi cimport find_yield_flag
from ompi_py.system.libmpi cimport MpiStatus, handle_of, read_handle

import functools
import sys
import threading

from ompi_py.compat.mpi4py_types import can_replace_methods
from ompi_py.system import libmpi


cdef AddressOf find_address_of(str class_name) except NULL:
    """mpi4py's function that tells where an object of the class keeps its handle, or its MPI_Status."""
    name, signature = f"PyMPI{class_name}_Get", f"MPI_{class_name} *(PyObject *)".encode()
    return <AddressOf>PyCapsule_GetPointer(sys.modules["mpi4py.MPI"].__pyx_capi__[name], signature)


cdef size_t size_of(mpi_class) except 0:
    """That of its C type."""
    return sys.modules["mpi4py.MPI"]._sizeof(mpi_class)


def load_library(MPI) -> None:
    """Enough to finalize or abort, whatever the obstacle: a single handle is passed as a word."""
    libmpi.load(MPI, hasattr(MPI, "_sizeof") and size_of(MPI.Comm) == 4, <size_t>find_yield_flag(MPI))


def find_obstacle(MPI) -> str:
    """What keeps us from working on this mpi4py, or an empty string."""
    try:
        if sizeof(void*) != 8 or size_of(MPI.Comm) not in (4, 8) or size_of(MPI.Status) > sizeof(MpiStatus):
            return "its handles or statuses have sizes that we do not know"
        find_address_of("Status")
        samples = {"Comm": MPI.COMM_SELF, "Datatype": MPI.INT, "Op": MPI.SUM, "Request": MPI.REQUEST_NULL}
        for name, sample in samples.items():
            if read_handle(find_address_of(name)(sample)) != handle_of(sample):
                return f"it keeps the handle of a {name} in a way that we do not know"
        MPI._commctx_intra
    except (AttributeError, KeyError, ValueError) as error:
        return f"it lacks something that mpi4py 4.1 has ({error!r})"
    return "" if can_replace_methods(MPI.Comm, "Get_name") else "its methods cannot be replaced"


def private_duplicate(MPI, comm):
    """That which mpi4py keeps for its collectives on objects. It frees COMM_SELF's before MPI_Finalize."""
    return MPI._commctx_intra(comm)[0]


def follow_private_duplicates(MPI, function) -> None:
    """Call `function` with a communicator and that duplicate whenever Python code asks for one."""
    native, lock = MPI._commctx_intra, threading.Lock()

    @functools.wraps(native)
    def _commctx_intra(comm):
        duplicate, tag = native(comm)
        with lock:
            function(comm, duplicate)
        return duplicate, tag

    for module in filter(None, (MPI, sys.modules.get("mpi4py.util.pkl5"))):
        module._commctx_intra = _commctx_intra


def follow_handle_queries(MPI, function) -> None:
    """Give the functions that read an object's handle what `function` makes of that object."""

    def follow(native):
        return functools.wraps(native)(lambda arg: native(function(arg)))

    for name in ("_handleof", "_addressof"):
        if hasattr(MPI, name):
            setattr(MPI, name, follow(getattr(MPI, name)))


def follow_abort_status(MPI, function) -> None:
    """Call `function` with the status with which `python -m mpi4py` will have the job aborted at exit."""
    native = getattr(MPI, "_set_abort_status", None)

    def _set_abort_status(status):
        native(status)
        if isinstance(status, int) and status:
            function(status)

    if native is not None:
        MPI._set_abort_status = _set_abort_status


cdef bint fields_show_settings(MPI) except -1:
    """Whether `have_equal_fields` tells a Pickle that has the default settings from any other."""
    default = MPI.Pickle()
    others = MPI.Pickle(dumps=repr), MPI.Pickle(loads=repr), MPI.Pickle(protocol=2)
    return (
        type(MPI.pickle) is MPI.Pickle
        and have_equal_fields(MPI.Pickle(), default)
        and not any([have_equal_fields(other, default) for other in others])
    )

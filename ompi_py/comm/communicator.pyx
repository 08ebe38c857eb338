"""Our side of each accelerated communicator, found by its MPI handle.

Routing by handle, rather than by object or class, makes every way to reach a communicator agree.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport calloc, free
cimport cython

from ompi_py.runtime.outcomes cimport describe, wind_up
from ompi_py.system cimport caller
from ompi_py.system.libmpi cimport handle_of

from mpi4py import MPI

from ompi_py.comm.errors import CallError, call_error_handler
from ompi_py.errors import StartupError

cdef dict by_handle = {}
latest = None
constants = Constants(MPI.ANY_SOURCE, MPI.ANY_TAG, MPI.PROC_NULL, 0)
try:
    (<void**>&address_of_handle)[0] = PyCapsule_GetPointer(
        MPI.__pyx_capi__["PyMPIComm_Get"], b"MPI_Comm *(PyObject *)"
    )
except (AttributeError, KeyError, ValueError) as error:
    raise StartupError("this mpi4py does not export PyMPIComm_Get as mpi4py 4 does") from error


@cython.final
cdef class Communicator:
    def __dealloc__(self):
        free(self.world_ranks)

    cdef int fail(self, str call, int error_class, str problem) except -1:
        error = CallError(error_class, f"{call}() on rank {self.rank}: {problem}")
        if self.native and not MPI.Is_finalized() and self.engine.failure != caller.FORKED:
            call_error_handler(self.native, error)
        raise error

    cdef int raise_outcome(self, str call, Outcome outcome, object buffers) except -1:
        wind_up(self.pml, outcome, buffers)
        return self.fail(call, error_class_of(outcome), describe(outcome, self.pml))


cdef int error_class_of(Outcome outcome) except -1:
    if outcome == caller.OK:
        return MPI.SUCCESS
    if outcome == caller.TRUNCATED:
        return MPI.ERR_TRUNCATE
    if outcome == caller.NO_MEMORY or outcome == caller.POOL_EXHAUSTED:
        return MPI.ERR_NO_MEM
    return MPI.ERR_NOT_SAME if outcome == caller.OUT_OF_STEP else MPI.ERR_OTHER


cdef Communicator look_up(Handle handle):
    global latest
    cdef Communicator found = by_handle.get(handle)
    if found is not None:
        latest = found
    return found


def is_accelerated(comm) -> bool:
    return ours(comm) is not None


def register(comm, Pml pml not None, world_ranks, uint64_t context, Collectives collectives) -> None:
    cdef Communicator new = Communicator.__new__(Communicator)
    new.engine = pml.engine
    new.pml = pml
    new.handle = handle_of(comm)
    new.context = context
    new.rank = comm.Get_rank()
    new.size = len(world_ranks)
    new.collectives = collectives
    new.native = MPI.Intracomm.fromhandle(comm.handle)
    new.world_ranks = <int*>calloc(new.size, sizeof(int))
    if new.world_ranks == NULL:
        raise MemoryError
    for rank, world_rank in enumerate(world_ranks):
        new.world_ranks[rank] = world_rank
    constants.TAG_UB = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
    by_handle[new.handle] = new


def unregister(comm) -> None:
    """The communicator is being freed, and MPI may give its handle to another."""
    global latest
    cdef Communicator old = by_handle.pop(handle_of(comm))
    old.native = None
    latest = None

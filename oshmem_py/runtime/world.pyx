"""The running OpenSHMEM job as compiled code sees it: each PE's route, and the operations along them.

The operations, in the .pxd, check nothing and need no GIL.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
cimport cython

from ompi_py.channel.node cimport mailbox_of
from ompi_py.coll.coll cimport allreduce
from ompi_py.kernels.elements cimport INT64, MAX, reductions
from ompi_py.runtime.outcomes cimport describe, wind_up
from ompi_py.system.caller cimport NO_MEMORY, OUT_OF_STEP, POOL_EXHAUSTED, STOPPED
from ompi_py.system.caller cimport python_caller, retake_gil

import array

current = None


@cython.final
cdef class World:
    """`copies` and `applies` tell whether spml shm and atomic cpu were chosen for the PEs of this node."""

    def __cinit__(
        self, Pml pml not None, am.ActiveMessages messages not None, Collectives collectives not None,
        bint copies, bint applies
    ):
        cdef Engine* engine = pml.engine
        cdef int index
        self.my_pe = engine.rank
        self.n_pes = engine.size
        self.engine = engine
        self.pml = pml
        self.messenger = messages.messenger
        self.messenger.apply_atomic = atomic_am.apply_for_peer
        self.mixes_paths = copies != applies
        self.collectives = collectives
        self.routes = <Route*>calloc(engine.size, sizeof(Route))
        if self.routes == NULL:
            raise MemoryError
        for index in range(<int>engine.node.size):
            self.routes[engine.node.world_ranks[index]] = Route(
                shm.Neighbour(mailbox_of(&engine.node, index), index - <int>engine.node.rank), copies, applies
            )

    def __dealloc__(self):
        free(self.routes)

    cdef int check(self, str call, Outcome outcome, object buffers) except -1:
        """Raise unless the outcome is OK."""
        if outcome == OK:
            return 0
        wind_up(self.pml, outcome, (self, buffers))
        kinds = {NO_MEMORY: MemoryError, POOL_EXHAUSTED: MemoryError, OUT_OF_STEP: ValueError}
        raise kinds.get(outcome, RuntimeError)(f"{call}() on PE {self.my_pe}: {describe(outcome, self.pml)}")

    @property
    def is_stopped(self) -> bool:
        """Whether MPI has been finalized, which completes all traffic and meets every PE."""
        return load_relaxed(&self.engine.failure) == STOPPED

    def maxima(self, str call, *numbers) -> list[int]:
        """Collective, and a barrier_all. The greatest of each of a few numbers over all PEs."""
        values = array.array("q", numbers)  # Not on the stack: an interrupted transfer may write to it later.
        cdef char* data = <char*><uintptr_t>values.buffer_info()[0]
        cdef size_t size = len(values) * sizeof(int64_t)
        cdef Caller caller = python_caller()
        cdef Collectives group = self.collectives
        cdef Outcome outcome = quiet(self, &caller)
        if outcome == OK:
            outcome = allreduce(group, &caller, data, data, size, &reductions[<int>INT64][<int>MAX])
        retake_gil(&caller)
        self.check(call, outcome, values)
        return values.tolist()


cdef int refuse_call(str call) except -1:
    if current is not None:
        current.check(call, <Outcome>load_relaxed(&current.engine.failure), None)
    raise RuntimeError(f"{call}(): OpenSHMEM has been finalized; call shmem.init() to start it again")


def running_world(str call) -> World:
    return running(call)


def started_world(str call) -> World:
    """The world even if MPI has been finalized under it, for the calls that need no peer."""
    return current if current is not None else running(call)


def set_current(World world) -> None:
    global current
    current = world

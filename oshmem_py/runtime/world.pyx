"""The running OpenSHMEM job as compiled code sees it: each PE's route, and the operations along them.

The operations, in the .pxd, check nothing and need no GIL.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
cimport cython

from ompi_py.channel.node cimport mailbox_of
from ompi_py.coll.coll cimport allreduce
from ompi_py.kernels.elements cimport INT64, MAX, reductions
from ompi_py.pml.departures cimport subscribe, tell_all_known
from ompi_py.pml.engine cimport IS_UNWINDING, leave
from ompi_py.pml.progress cimport progress
from ompi_py.runtime.error_text cimport describe, end_failed_call
from ompi_py.system.atomics cimport load_relaxed64
from ompi_py.system.caller cimport CHECKSUM_FAILED, NO_MEMORY, OUT_OF_STEP, POOL_EXHAUSTED, STOPPED, Lock
from ompi_py.system.caller cimport collective_caller, lock, python_caller, retake_gil, try_lock, unlock
from ompi_py.system.linux cimport MILLISECOND, now_ns
from oshmem_py.spml.answers cimport close_epoch, is_over

import array

from ompi_py.errors import PeerError


cdef enum:
    LEAST_POLL = 200 * MILLISECOND
    LONGEST_PAUSE_IN_POLL = 2000 * MILLISECOND


cdef struct Sample:
    # One of the program's reads since a PE failed.
    Lock lock
    int pe
    const char* address
    uint64_t value
    int64_t first_seen
    int64_t last_seen


cdef Sample sample

current = latest = None
compiled_collectives = 0

cdef list worlds = []
cdef list closed_teams = []  # Kept while compiled code may be using them.


cdef class TeamInfo:
    """A team as one of its members knows it. `pes` are the members' numbers in the world, in order."""

    def __init__(self, int rank, pes, Collectives collectives not None):
        self.pes = <int*>calloc(len(pes), sizeof(int))
        if self.pes == NULL:
            raise MemoryError
        for member, pe in enumerate(pes):
            self.pes[member] = pe
        self.rank = rank
        self.size = len(pes)
        self.collectives = collectives

    def __dealloc__(self):
        free(self.pes)

    def close(self) -> None:
        closed_teams.append((self, self.collectives))
        self.collectives = None
        full_fence()
        if not load_acquire(&compiled_collectives):
            closed_teams.clear()


@cython.final
cdef class World:
    """`copies` and `applies` tell whether spml shm and atomic cpu were chosen for the PEs of this node."""

    def __cinit__(
        self, Pml pml not None, am.ActiveMessages messages not None, TeamInfo everyone not None,
        TeamInfo neighbours not None, bint copies, bint applies
    ):
        cdef Engine* engine = pml.engine
        cdef int index
        self.my_pe = engine.rank
        self.n_pes = engine.size
        self.engine = engine
        self.pml = pml
        self.am_state = messages.am_state
        self.mixes_paths = copies != applies
        from mpi4py import MPI

        self.lacks_helper = engine.remote != NULL and MPI.Query_thread() != MPI.THREAD_MULTIPLE
        aggregation.start_aggregating(self.am_state, engine.remote != NULL and not self.lacks_helper)
        self.everyone = everyone
        self.neighbours = neighbours
        self.kept = []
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
        try:
            end_failed_call(self.pml, outcome, (self, buffers))
        finally:
            self.keep(buffers)
        kinds = {NO_MEMORY: MemoryError, POOL_EXHAUSTED: MemoryError, OUT_OF_STEP: ValueError}
        kinds[CHECKSUM_FAILED] = checksum_error
        kinds[PEER_FAILED] = PeerError
        if outcome == OUT_OF_STEP and has_met_unwinding_pe(self.engine):
            outcome = PEER_FAILED
        return refuse(self, call, kinds.get(outcome, RuntimeError), describe(outcome, self.pml))

    cdef int keep(self, object buffers) except -1:
        """Keep the buffers of an operation that has been started alive, for as long as it may use them."""
        cdef AmState* am_state = self.am_state
        cdef Caller caller = python_caller()
        if load_acquire(&am_state.unanswered):
            self.kept.append((load_relaxed(&am_state.epoch), buffers))
        if len(self.kept) > 1 and not load_relaxed(&self.engine.failure):
            # A program that learns of completion by signals never calls quiet, so epochs must end without.
            lock(&am_state.engine.sink.lock, &caller)
            close_epoch(am_state)
            unlock(&am_state.engine.sink.lock)
            retake_gil(&caller)
        return self.let_go()

    cdef int let_go(self) except -1:
        """Drop the kept buffers that no operation uses any more."""
        cdef Py_ssize_t count = 0 if load_acquire(&self.am_state.unanswered) else len(self.kept)
        while count < len(self.kept) and is_over(self.am_state, self.kept[count][0]):
            count += 1
        del self.kept[:count]
        return 0

    @property
    def is_stopped(self) -> bool:
        """Whether MPI has been finalized, which completes all traffic and meets every PE."""
        return load_relaxed(&self.engine.failure) == STOPPED

    def announce_unwinding(self, bint is_unwinding) -> None:
        """Before and after a collective that this PE enters with an exception under way."""
        cdef Engine* engine = self.engine
        cdef Caller caller = python_caller()
        cdef int pe
        lock(&engine.sink.lock, &caller)
        tell_all_known(engine, IS_UNWINDING if is_unwinding else 0)
        for pe in range(engine.size):  # Any may hear of the mismatch, and only through others.
            if pe != engine.rank:
                subscribe(engine, pe)
        leave(engine, &caller)
        retake_gil(&caller)

    def maxima(self, str call, *numbers) -> list[int]:
        """Collective, and a barrier_all. The greatest of each of a few numbers over all PEs."""
        values = array.array("q", numbers)  # Not on the stack: an interrupted transfer may write to it later.
        cdef char* data = <char*><uintptr_t>values.buffer_info()[0]
        cdef size_t size = len(values) * sizeof(int64_t)
        cdef Caller caller = collective_caller()
        cdef Collectives group = self.everyone.collectives
        cdef Outcome outcome = quiet(self, &caller)
        if outcome == OK:
            outcome = allreduce(group, &caller, data, data, size, &reductions[<int>INT64][<int>MAX])
        retake_gil(&caller)
        self.check(call, outcome, values)
        self.let_go()
        return values.tolist()


cdef bint has_met_unwinding_pe(Engine* engine) noexcept:
    """Its state was sent before its part of the collective, and may have been withdrawn since."""
    cdef Caller caller = python_caller()
    while progress(engine, &caller) and not load_relaxed(&engine.unwinding_peers):
        pass
    retake_gil(&caller)
    cdef int64_t since = load_relaxed64(&engine.unwinding_since)
    return load_relaxed(&engine.unwinding_peers) or (since and now_ns() - since < LONGEST_PAUSE_IN_POLL)


cdef Outcome check_read(
    World world, int pe, const Place* source, const void* value, size_t size
) noexcept nogil:
    """After a failure, a PE may still save what any has stored. Rereading an unchanged word is a poll."""
    cdef uint64_t bits = 0
    cdef bint is_suspect = has_failed(world, pe) or (size <= sizeof(bits) and polls_in_vain(world))
    if not is_suspect or not try_lock(&sample.lock):
        return OK
    memcpy(&bits, value, min(size, sizeof(bits)))
    cdef int64_t now = now_ns()
    cdef bint is_same_place = sample.pe == pe and sample.address == source.address
    cdef bint is_same = is_same_place and sample.value == bits
    if is_same:
        sample.last_seen = now
    elif is_same_place or now - sample.last_seen > LONGEST_PAUSE_IN_POLL:
        sample.pe, sample.address, sample.value = pe, source.address, bits
        sample.first_seen = sample.last_seen = now
    cdef bint is_poll = is_same and now - sample.first_seen > LEAST_POLL
    unlock(&sample.lock)
    return PEER_FAILED if is_poll else OK


cdef object checksum_error(str text):
    from mpi4py import MPI

    from ompi_py.binding.errors import ChecksumError

    return ChecksumError(MPI.ERR_OTHER, text)


cdef int refuse(World world, str call, object kind, str problem) except -1:
    raise kind(f"{call}() on PE {world.my_pe}: {problem}")


cdef int refuse_call(str call) except -1:
    if current is not None:
        current.check(call, <Outcome>load_relaxed(&current.engine.failure), None)
    raise RuntimeError(f"{call}(): OpenSHMEM has not been started, or has been finalized; call shmem.init()")


def running_world(str call) -> World:
    return running(call)


def started_world(str call) -> World:
    """The world even if MPI has been finalized under it, for the calls that need no peer."""
    return current if current is not None else running(call)


def set_current(World world) -> None:
    global current, latest
    if world is not None:
        worlds.append(world)
        latest = world
        release_fence()
    current = world

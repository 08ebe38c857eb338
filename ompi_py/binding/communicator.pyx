"""Our side of each accelerated communicator, found by its MPI handle.

Routing by handle, rather than by object or class, makes every way to reach a communicator agree.
"""

from cpython.array cimport clone
cimport cython

from ompi_py.coll.coll cimport refuse
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.runtime.error_text cimport describe, end_failed_call
from ompi_py.system cimport caller
from ompi_py.system.atomics cimport fetch_add
from ompi_py.system.libmpi cimport create_inherited_key, handle_of, mpi_set_key, mpi_size, mpi_translate_ranks

import functools
import threading

from mpi4py import MPI

from ompi_py.binding.errors import CallError, ChecksumError, call_error_handler
from ompi_py.binding.table import COLLECTIVES
from ompi_py.diagnose import mixed_traffic, wait_reasons
from ompi_py.runtime.abort import abort_now
from ompi_py.runtime.startup import running


cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()


cdef Handle WORLD = handle_of(MPI.COMM_WORLD), SELF = handle_of(MPI.COMM_SELF)
cdef dict by_handle = {}
cdef array counting = array("i")  # 0, 1, 2 and so on.
cdef Handle world_group = 0
cdef int watching_key = 0
cdef object probing = mixed_traffic.probing, LONGEST_PROBE_SECONDS = 5
latest = None
shared = {}  # By handle, what sharing.pyx knows of the communicators whose own traffic is left to MPI.
routing_changes = 1
constants = Constants(MPI.ANY_SOURCE, MPI.ANY_TAG, MPI.PROC_NULL, 0)
address_of_handle = find_address_of("Comm")


@cython.final
cdef class Communicator(Reporter):
    cdef object native(self):
        """An object of mpi4py's for it."""
        return MPI.Comm.fromhandle(self.handle)

    cdef uint64_t next_context(self) noexcept:
        """For a child whose making took all of our ranks, so that they agree on its number.

        The children of one call have no member in common, and can share it.
        """
        self.creations += 1
        cdef uint64_t mixed = self.context + self.creations * 0x9E3779B97F4A7C15ULL
        mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
        mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
        return (mixed ^ mixed >> 32) << 2 | <uint64_t>1 << 63

    cdef int register_duplicate(self, child) except -1:
        if not self.is_watched:
            watch(child)
        cdef Communicator new = enroll(
            child, self.pml, self.selector, self.rank, self.members, self.next_context()
        )
        new.local_members = self.local_members
        return 0

    cdef Communicator everyone(self):
        """Itself, or an intercommunicator's two groups as one."""
        if self.local_members is None:
            return self
        if self.both_groups is None:
            members = sum(sorted([self.local_members, self.members]), array("i"))
            rank = members.index(self.engine.rank)
            both = new_communicator(self.handle, self.pml, self.selector, rank, members, self.context)
            self.both_groups = self.both_groups or both  # Another thread may have run meanwhile.
        return self.both_groups

    cdef int select(self) except -1:
        if self.local_members is not None:
            self.has_selected = True
            return 0
        choice = self.selector.select(self.rank, self.members, self.context + COLLECTIVE_CONTEXT)
        turn = threading.RLock()
        if not self.has_selected:  # Or another thread has, meanwhile.
            self.collectives, self.shortest_native, self.wants_segment = choice
            self.turn, self.has_selected = turn, True
        return 0

    cdef int refuse_collective(self) except -1:
        """This rank is about to raise instead of giving its part. Its next call must not pass for this."""
        cdef caller.Caller refuser = caller.python_caller()
        refuse(self.collectives.group, &refuser)
        caller.retake_gil(&refuser)
        return 0

    cdef int fail(self, str call, int error_class, str problem) except -1:
        if error_class == MPI.ERR_COUNT and call in COLLECTIVES:
            self.refuse_collective()
        from_engine = error_class in (MPI.ERR_OTHER, MPI.ERR_IN_STATUS)
        kind = ChecksumError if from_engine and self.engine.failure == caller.CHECKSUM_FAILED else CallError
        error = kind(error_class, f"{call}() on rank {self.rank}: {problem}")
        if not (self.is_freed or self.engine.failure == caller.FORKED or MPI.Is_finalized()):
            call_error_handler(self.native(), error)
        raise error

    cdef int note_device_buffer(self) except -1:
        if self.engine.checker != NULL:
            from ompi_py.binding.csum_coverage import note_unchecked

            note_unchecked("device buffers", "device buffer", "the copy between a device and the host")
        return 0

    cdef int raise_outcome(self, str call, Outcome outcome, object buffers) except -1:
        end_failed_call(self.pml, outcome, buffers)
        return self.fail(call, error_class_of(outcome), describe(outcome, self.pml))


cdef int error_class_of(Outcome outcome) except -1:
    if outcome == caller.OK:
        return MPI.SUCCESS
    if outcome == caller.TRUNCATED or outcome == caller.PART_TRUNCATED:
        return MPI.ERR_TRUNCATE
    if outcome == caller.MISMATCHED or outcome == caller.PART_MISMATCHED:
        return MPI.ERR_TYPE
    if outcome == caller.NO_MEMORY or outcome == caller.POOL_EXHAUSTED:
        return MPI.ERR_NO_MEM
    return MPI.ERR_NOT_SAME if outcome == caller.OUT_OF_STEP else MPI.ERR_OTHER


cdef Communicator look_up(Handle handle):
    global latest, latest_native
    cdef Communicator found = by_handle.get(handle)
    if found is None:
        latest_native = handle
    else:
        latest = found
    return found


def is_accelerated(comm) -> bool:
    return ours(comm) is not None


def is_shared(comm) -> bool:
    return read_handle(address_of_handle(comm)) in shared


def native_by_context(uint64_t context):
    for comm in list(by_handle.values()):
        if (<Communicator>comm).context == context:
            return (<Communicator>comm).native()


def members_by_context() -> dict:
    """The world ranks of each communicator, under the context of its program's messages."""
    return {(<Communicator>comm).context: (<Communicator>comm).members for comm in list(by_handle.values())}


wait_reasons.members_by_context = members_by_context
mixed_traffic.native_by_context = native_by_context


@functools.cache
def _world_group():
    """The engine's, which may be only a part of COMM_WORLD's."""
    return running().world.Get_group()


def world_ranks_in(group) -> list[int]:
    return group.Translate_ranks(None, _world_group())


cdef int check_mpi(int error) except -1:
    if error:
        raise MPI.Exception(error)
    return 0


cpdef array world_ranks_of(comm):
    """Through mpi4py this would add half to the time of a Split."""
    global counting, world_group
    cdef Handle handle = read_handle(address_of_handle(comm))
    cdef int size = 0, error
    world_group = world_group or handle_of(_world_group())
    with nogil:
        error = mpi_size(handle, &size)
    check_mpi(error)
    if len(counting) < size:
        counting = array("i", range(size))
    cdef array ranks = counting, members = clone(ranks, size, False)
    with nogil:
        error = mpi_translate_ranks(handle, size, ranks.data.as_ints, world_group, members.data.as_ints)
    check_mpi(error)
    return members


cdef Communicator new_communicator(
    Handle handle, Pml pml, selector, int rank, array members, uint64_t context
):
    cdef Communicator new = Communicator.__new__(Communicator)
    new.engine = pml.engine
    new.engine_failure = &pml.engine.failure
    new.pml = pml
    new.handle = handle
    new.context = context
    new.rank = rank
    new.size = len(members)
    new.members = members
    new.world_ranks = members.data.as_ints
    new.selector = selector
    new.is_watched = new.handle != WORLD and new.handle != SELF
    return new


cdef Communicator enroll(comm, Pml pml, selector, int rank, array members, uint64_t context):
    """Makes no MPI call on `comm`, which may be the result of an Idup that has not completed."""
    global latest_native
    cdef Communicator new = new_communicator(
        read_handle(address_of_handle(comm)), pml, selector, rank, members, context
    )
    by_handle[new.handle] = new
    latest_native = 0
    fetch_add(&routing_changes, 1)
    return new


def remote_world_ranks_of(comm) -> list[int]:
    group = MPI.Intercomm(comm).Get_remote_group()
    ranks = world_ranks_in(group)
    group.Free()
    return ranks


cdef int enroll_intercomm(comm, Communicator parent, uint64_t context) except -1:
    cdef array local = world_ranks_of(comm), remote = array("i", remote_world_ranks_of(comm))
    watch(comm)
    cdef Communicator new = enroll(
        comm, parent.pml, parent.selector, local.index(parent.engine.rank), remote, context
    )
    new.local_members = local
    return 0


def register(comm, Pml pml not None, selector, members, uint64_t context) -> None:
    """Collective, since it gets its collective segment at once."""
    global latest_native, watching_key
    watching_key = watching_key or create_watching_key()
    constants.TAG_UB = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
    if comm not in (MPI.COMM_WORLD, MPI.COMM_SELF) and comm.Get_attr(watching_key) is None:
        watch(comm)
    unregister(comm)  # It may have been shared.
    cdef Communicator new = enroll(comm, pml, selector, comm.Get_rank(), members, context)
    del by_handle[new.handle]  # Until the ranks have agreed through it natively.
    new.select()
    if new.wants_segment:
        selector.give_segment(new.collectives, comm)
    by_handle[new.handle], new.wants_segment, latest_native = new, False, 0
    fetch_add(&routing_changes, 1)


def accelerate_duplicate(comm, duplicate) -> None:
    """For one that mpi4py has made for itself."""
    cdef Communicator parent = ours(comm)
    if parent is not None and ours(duplicate) is None:
        parent.register_duplicate(duplicate)


cdef int forget(Handle handle) except -1:
    """The communicator is being freed, and MPI may give its handle to another. Its requests go on."""
    global latest
    cdef Communicator old = by_handle.pop(handle, None)
    shared.pop(handle, None)
    if old is not None:
        old.is_freed = True
        if old.both_groups is not None:
            old.both_groups.is_freed = True
        latest = None
        fetch_add(&routing_changes, 1)
        # A probe that has found it must end first. But MPI might hold a lock that the probe needs.
        if probing.acquire(True, LONGEST_PROBE_SECONDS):
            probing.release()
    return 0


cdef int unregister(comm) except -1:
    return forget(read_handle(address_of_handle(comm)))


cdef void forget_if_freed(Handle handle) noexcept nogil:
    cdef bint has_python = Py_IsInitialized() or PyGILState_GetThisThreadState() != NULL  # In teardown.
    if has_python and handle != WORLD and handle != SELF:  # Those two serve to the last.
        with gil:
            forget(handle)


def create_watching_key() -> int:
    """A communicator with this attribute is unregistered when it is freed.

    A key of mpi4py's would not do. Its callback asks MPI about the dying communicator, which can crash MPICH.
    """
    return create_inherited_key(forget_if_freed)


cdef int watch(comm) except -1:
    """Have it unregistered when anyone frees it, C code too. Its duplicates inherit that."""
    global watching_key
    cdef Handle handle = read_handle(address_of_handle(comm))
    cdef int error
    watching_key = watching_key or create_watching_key()
    with nogil:
        error = mpi_set_key(handle, watching_key)
    return check_mpi(error)


def Abort(Communicator comm, int errorcode=0):
    abort_now("Abort", errorcode)

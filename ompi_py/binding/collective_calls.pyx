"""Carrying out a collective on buffers in any of its three forms, or leaving its data to MPI.

Whether a call is ours, and when a communicator gets its collective segment, depend only on the call's
signature and number, and on what all have heard in a meeting. So ranks that agree on the call agree on those.
"""

from libc.limits cimport INT_MAX
from libc.stdint cimport uint32_t

from ompi_py.binding.collective_request cimport Collective
from ompi_py.binding.pt2pt_args cimport COLLECTIVE
from ompi_py.binding.request cimport Request
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport PERSISTENT, hears_everyone, is_exchange
from ompi_py.coll.coll cimport meet, prepare
from ompi_py.datatype.contents cimport suits_mpi
from ompi_py.kernels.elements cimport BOOL, FLOAT32
from ompi_py.runtime.orphans cimport release_orphans
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, PYTHON_RAISED, has_run_its_course

from ompi_py.coll.coll import CollectiveError
from ompi_py.compat.cpython_signal import uninterrupted


cdef enum:
    # A collective segment costs about as much to make as it saves in this many short calls.
    WORK_FOR_SEGMENT = 500
    BYTES_PER_WORK = 8 << 10
    MOST_BYTES_WITHOUT_WAITING = 64 << 10


cdef bint meet_first(Communicator comm, str name, const Call* call) except -1:
    """A rank that has gone, or is in another call, shows here. All learn whether their buffers suit MPI."""
    cdef uint32_t contents = 0
    cdef Caller caller = python_caller()
    cdef Outcome outcome = meet(comm.collectives.group, &caller, call, &contents)
    retake_gil(&caller)
    return suits_mpi(contents) if outcome == OK else comm.raise_outcome(name, outcome, comm.collectives)


cdef bint is_segment_due(Communicator comm, const Call* call) noexcept nogil:
    """Making it takes every rank, so that is left to a call in which they wait for each other anyway."""
    if comm.collectives.group.begun * (1 + call.size // BYTES_PER_WORK) < WORK_FOR_SEGMENT:
        return False
    return (
        hears_everyone(call.operation) or call.size > MOST_BYTES_WITHOUT_WAITING
        or call.operation >= kinds.ALLTOALLV
    )


cdef int consider_segment(Communicator comm, str name, const Call* call) except -1:
    if not is_segment_due(comm, call):
        return 0
    meet_first(comm, name, call)
    comm.wants_segment = False
    try:
        uninterrupted(comm.selector.give_segment)(comm.collectives)
        return 0
    except BaseException as error:
        comm.collectives.group.state = COLLECTIVE_BROKEN
        if not isinstance(error, CollectiveError):
            raise
        outcome = error.args[0]
    return comm.raise_outcome(name, outcome, None)


cdef bint goes_native(Communicator comm, const Call* call) noexcept nogil:
    """Where MPI has better algorithms than sending each block to its place, and its counts suffice.

    MPI promises neither the same bits in every call, nor to pass a NaN on.
    """
    if call.reduction != NULL and FLOAT32 <= call.reduction.element != BOOL:
        return False
    if call.operation in (kinds.BROADCAST, kinds.REDUCE, kinds.ALLREDUCE):
        return call.callback == NULL and call.size <= INT_MAX
    return call.operation in (kinds.ALLGATHER, kinds.ALLTOALL) and call.size * comm.size <= INT_MAX


cdef size_t bytes_given(const Call* call, int ranks) noexcept:
    """For the profile: this rank's own part."""
    cdef size_t total = 0
    cdef int index
    if call.operation == kinds.ALLGATHERV:
        return call.sent.size
    if not is_exchange(call):
        return call.size * ranks if call.operation == kinds.ALLTOALL else call.size
    for index in range(call.sent.count):
        total += call.sent.blocks[index].size
    return total


cdef int refuse_outcome(
    Communicator comm, str name, Outcome outcome, Buffers buffers, sendbuf, recvbuf
) except -1:
    if has_run_its_course(outcome) and buffers is not None:
        buffers.unpack()
    if outcome != PYTHON_RAISED and buffers is not None and buffers.callback is not None:
        error, buffers.callback.error = buffers.callback.error, None
        if error is not None:
            raise error
    return comm.raise_outcome(name, outcome, (buffers, sendbuf, recvbuf))


cdef object start(Communicator comm, str name, const Call* call, Buffers buffers, sendbuf, recvbuf):
    """The request of a nonblocking or a persistent call, or NotImplemented."""
    if call.callback != NULL and comm.selector.leaves_operators_to_mpi:
        return NotImplemented
    release_orphans()
    cdef Request request = Request.__new__(Request)
    cdef Collective collective = Collective.__new__(Collective)
    collective.collectives, collective.buffers = comm.collectives, buffers
    collective.sendbuf, collective.recvbuf = sendbuf, recvbuf
    request.comm, request.owner, request.operation.mode = comm, collective, COLLECTIVE
    request.is_persistent = call.form == PERSISTENT
    if buffers is not None and not request.is_persistent:
        buffers.pack()
    cdef Caller caller = python_caller()
    cdef Outcome outcome = prepare(
        collective.collectives.group, &caller, call, &collective.schedule, &request.operation.request
    )
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome(name, outcome, None)
    request.is_active = not request.is_persistent
    return request

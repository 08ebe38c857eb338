from ompi_py.binding.collective_args cimport Buffers, read_bcast, read_blocks, read_reduce_scatter
from ompi_py.binding.collective_args cimport read_reduction
from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll.call cimport BARRIER, BLOCKING, BROADCAST, Call, Form, Operation, describe_call
from ompi_py.coll.coll cimport Collectives
from ompi_py.instrument.meter cimport note_collective
from ompi_py.instrument.record cimport is_recording
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil


cdef bint meet_first(Communicator comm, str name, const Call* call) except -1
cdef int consider_segment(Communicator comm, str name, const Call* call) except -1
cdef bint is_segment_due(Communicator comm, const Call* call) noexcept nogil
cdef bint goes_native(Communicator comm, const Call* call) noexcept nogil
cdef size_t bytes_given(const Call* call, int ranks) noexcept
cdef int refuse_outcome(
    Communicator comm, str name, Outcome outcome, Buffers buffers, sendbuf, recvbuf
) except -1
cdef object start(Communicator comm, str name, const Call* call, Buffers buffers, sendbuf, recvbuf)


cdef inline bint serves(Communicator comm) except -1:
    """Whether its collectives are ours."""
    if not comm.has_selected:
        comm.select()
    return comm.collectives is not None


cdef inline object serve(Communicator comm, str name, const Call* call, Buffers buffers, sendbuf, recvbuf):
    """Gives None, a request, or NotImplemented if MPI is to move the data."""
    if is_recording:
        note_collective(bytes_given(call, comm.size))
    if call.form != BLOCKING:
        return start(comm, name, call, buffers, sendbuf, recvbuf)
    if comm.wants_segment:
        consider_segment(comm, name, call)
    elif call.size >= comm.shortest_native and goes_native(comm, call) and meet_first(comm, name, call):
        return NotImplemented
    if buffers is not None:
        buffers.pack()
    cdef Collectives collectives = comm.collectives
    cdef Caller caller = python_caller()
    cdef Outcome outcome = collectives.run(&caller, call)
    retake_gil(&caller)
    if outcome != OK:
        refuse_outcome(comm, name, outcome, buffers, sendbuf, recvbuf)
    if buffers is not None:
        buffers.unpack()
    settle_orphans()


cdef inline object barrier(Communicator comm, str name, Form form):
    cdef Call call
    describe_call(&call, BARRIER, form, 0)
    if comm.local_members is not None:
        comm = comm.everyone()
    return serve(comm, name, &call, None, None, None) if serves(comm) else NotImplemented


cdef inline object broadcast(Communicator comm, str name, Form form, buf, int root):
    cdef Call call
    if not serves(comm):
        return NotImplemented
    describe_call(&call, BROADCAST, form, root)
    return serve(comm, name, &call, read_bcast(comm, name, &call, buf), buf, None)


cdef inline object move(
    Communicator comm, str name, Operation operation, Form form, sendbuf, recvbuf, int root
):
    cdef Call call
    if not serves(comm):
        return NotImplemented
    describe_call(&call, operation, form, root)
    return serve(comm, name, &call, read_blocks(comm, name, &call, sendbuf, recvbuf), sendbuf, recvbuf)


cdef inline object combine(
    Communicator comm, str name, Operation operation, Form form, sendbuf, recvbuf, op, int root
):
    cdef Call call
    if not serves(comm):
        return NotImplemented
    describe_call(&call, operation, form, root)
    return serve(comm, name, &call, read_reduction(comm, name, &call, sendbuf, recvbuf, op), sendbuf, recvbuf)


cdef inline object combine_and_scatter(
    Communicator comm, str name, Operation operation, Form form, sendbuf, recvbuf, counts, op
):
    cdef Call call
    if not serves(comm):
        return NotImplemented
    describe_call(&call, operation, form, 0)
    cdef Buffers buffers = read_reduce_scatter(comm, name, &call, sendbuf, recvbuf, counts, op)
    return serve(comm, name, &call, buffers, sendbuf, recvbuf)

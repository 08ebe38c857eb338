from libc.stdint cimport int64_t, uint64_t

from ompi_py.binding.communicator cimport SETTLED, Communicator
from ompi_py.coll.coll cimport ALLTOALL, OPERATIONS, Collectives, Operation
from ompi_py.instrument.meter cimport note_collective
from ompi_py.instrument.record cimport is_recording
from ompi_py.kernels.elements cimport OTHER_OPERATOR, Operator
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, OK, Outcome


cdef object IN_PLACE
cdef tuple OPERATORS  # By Operator.

cdef int select_first(Communicator comm) except -1
cdef int prepare(Communicator comm, str call, Operation operation, size_t size) except -1
cdef run_barrier(Communicator comm, str call)
cdef int refuse_root(Communicator comm, str call, int root) except -1
cdef int refuse_in_place(Communicator comm, str call, int root) except -1
cdef Operator operator_equal_to(op) except <Operator>-1


cdef inline Collectives module_for(Communicator comm, str call, Operation operation, size_t size):
    """None if the call is to go to native MPI. `size` is one rank's part, on which all agree."""
    if is_recording:
        note_collective(size * comm.size if operation == ALLTOALL else size)
    if comm.selection != SETTLED:
        prepare(comm, call, operation, size)
    return comm.collectives if <int64_t>size <= comm.most_bytes[<int>operation] else None


cdef inline int check_in_step(Communicator comm, str call) except -1:
    """For a collective that is made of messages, and so does not enter the communicator's module."""
    if comm.collectives.state == COLLECTIVE_BROKEN:
        comm.raise_outcome(call, COLLECTIVE_BROKEN, None)
    return 0


cdef inline int check_step(Communicator comm, str call, Outcome outcome, buffers) except -1:
    """If such a collective fails midway, a second try would take the messages of the others' next call."""
    if outcome != OK:
        comm.collectives.state = COLLECTIVE_BROKEN
        comm.raise_outcome(call, outcome, buffers)
    return 0


cdef inline int check_root(Communicator comm, str call, int root) except -1:
    return 0 if 0 <= root < comm.size else refuse_root(comm, call, root)


cdef inline bint names_in_place(spec) except -1:
    """mpi4py also takes it as the buffer of a longer specification."""
    return spec is IN_PLACE or (isinstance(spec, (list, tuple)) and len(spec) > 1 and spec[0] is IN_PLACE)


cdef inline bint is_in_place(spec) except -1:
    return spec is None or names_in_place(spec)


cdef inline int check_off_root(Communicator comm, str call, spec, int root) except -1:
    return refuse_in_place(comm, call, root) if comm.rank != root and names_in_place(spec) else 0


cdef inline Operator operator_of(op) except <Operator>-1:
    cdef int index
    for index in range(<int>OTHER_OPERATOR):
        if op is OPERATORS[index]:
            return <Operator>index
    return operator_equal_to(op)

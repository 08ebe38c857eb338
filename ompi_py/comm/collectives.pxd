from libc.stdint cimport int64_t, uint64_t

from ompi_py.coll.coll cimport OPERATIONS, Collectives, Operation
from ompi_py.comm.communicator cimport SETTLED, Communicator


cdef enum:
    ON_BUFFERS = 0
    ON_OBJECTS = <int>OPERATIONS


cdef uint64_t* calls_served  # By Operation, plus one of the above.

cdef int select_first(Communicator comm) except -1
cdef int prepare(Communicator comm, str call, Operation operation, size_t size) except -1
cdef int refuse_root(Communicator comm, str call, int root) except -1


cdef inline Collectives module_for(Communicator comm, str call, Operation operation, size_t size):
    """None if the call is to go to native MPI. `size` is one rank's part, on which all agree."""
    if comm.selection != SETTLED:
        prepare(comm, call, operation, size)
    return comm.collectives if <int64_t>size <= comm.most_bytes[<int>operation] else None


cdef inline int check_root(Communicator comm, str call, int root) except -1:
    return 0 if 0 <= root < comm.size else refuse_root(comm, call, root)

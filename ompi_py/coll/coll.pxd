from cpython.array cimport array
from libc.stdint cimport uint32_t

from ompi_py.coll.call cimport ALLGATHER, ALLREDUCE, BARRIER, BLOCKING, BROADCAST, Call, Operation, Side
from ompi_py.coll.call cimport describe_call
from ompi_py.coll.group cimport Group
from ompi_py.coll.schedule cimport Schedule
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.engine cimport Request
from ompi_py.system.caller cimport Caller, Outcome


cdef class Collectives:
    cdef Group* group
    cdef readonly int rank
    cdef readonly int size
    cdef readonly int node_count
    cdef readonly array world_ranks
    cdef object memory

    cdef Outcome run(self, Caller* caller, const Call* call) noexcept nogil


cdef Outcome meet(Group* group, Caller* caller, const Call* call, uint32_t* contents) noexcept nogil
cdef Outcome refuse(Group* group, Caller* caller) noexcept nogil
cdef Outcome prepare(
    Group* group, Caller* caller, const Call* call, Schedule** schedule, Request** request
) noexcept nogil


# Some blocking calls, for those that have no Call at hand. The caller must hold `collectives` in a local
# variable: passing an attribute would have Cython count references after the GIL has been dropped.

cdef inline Outcome barrier(Collectives collectives, Caller* caller) noexcept nogil:
    cdef Call call
    describe_call(&call, BARRIER, BLOCKING, 0)
    return collectives.run(caller, &call)


cdef inline Outcome run_on_parts(
    Collectives collectives, Caller* caller, Operation operation, const char* source, char* target,
    size_t size, const Reduction* reduction, int root
) noexcept nogil:
    """`size` is that of one member's part."""
    cdef Call call
    describe_call(&call, operation, BLOCKING, root)
    call.size, call.reduction, call.is_in_place = size, reduction, source == target
    call.sent, call.received = Side(<char*>source, size, NULL, 0), Side(target, size, NULL, 0)
    return collectives.run(caller, &call)


cdef inline Outcome broadcast(
    Collectives collectives, Caller* caller, const char* source, char* target, size_t size, int root
) noexcept nogil:
    if collectives.rank == root and target != source:
        move_bytes(target, source, size)
    return run_on_parts(collectives, caller, BROADCAST, target, target, size, NULL, root)


cdef inline Outcome allreduce(
    Collectives collectives, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction
) noexcept nogil:
    return run_on_parts(collectives, caller, ALLREDUCE, source, target, size, reduction, 0)


cdef inline Outcome allgather(
    Collectives collectives, Caller* caller, const char* source, char* target, size_t size
) noexcept nogil:
    return run_on_parts(collectives, caller, ALLGATHER, source, target, size, NULL, 0)

from ompi_py.coll.call cimport Call
from ompi_py.coll.group cimport Group
from ompi_py.system.caller cimport Caller, Outcome


cdef enum:
    SHORTEST_SLICE = 16 << 10


cdef Outcome reduce_in_slices(Group* group, Caller* caller, const Call* call) noexcept nogil

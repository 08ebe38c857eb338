from ompi_py.coll.call cimport Call
from ompi_py.coll.group cimport Group
from ompi_py.system.caller cimport Caller, Outcome


cdef Outcome meet_in_segment(Group* group, Caller* caller) noexcept nogil
cdef Outcome run_in_segment(Group* group, Caller* caller, const Call* call) noexcept nogil

from ompi_py.channel.vc cimport VC
from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Caller, Outcome

ctypedef bint (*Condition)(void* subject) noexcept nogil


cdef enum Awaiting:
    NODE_PEER  # What ends the wait comes from this node,
    ANY_PEER  # or may come from another,
    MEMORY  # or is a store into our symmetric memory.


cdef int progress(Engine* engine, Caller* caller) noexcept nogil
cdef int progress_watchfully(Engine* engine, Caller* caller) noexcept nogil
cdef int progress_thoroughly(Engine* engine, Caller* caller) noexcept nogil
cdef Outcome look_around(Engine* engine, Caller* caller) noexcept nogil
cdef Outcome wait_until(
    Engine* engine, Caller* caller, Condition condition, void* subject, Awaiting awaiting, VC* peer
) noexcept nogil

cimport cython

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am_protocol cimport AmState, Header


@cython.final
cdef class ActiveMessages:
    cdef AmState* am_state
    cdef list regions


cdef Outcome await_turn(AmState* am_state, Caller* caller, int pe) noexcept nogil
cdef Outcome send_active(
    AmState* am_state, Caller* caller, int pe, int verb, const Header* header,
    const char* data, size_t size
) noexcept nogil
cdef Outcome ask(
    AmState* am_state, Caller* caller, int pe, int verb, Header* header, char* reply, size_t size
) noexcept nogil
cdef Outcome put(
    AmState* am_state, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil
cdef Outcome get(
    AmState* am_state, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil
cdef Outcome await_answers(AmState* am_state, Caller* caller) noexcept nogil
cdef Outcome quiet(AmState* am_state, Caller* caller) noexcept nogil

cimport cython

from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am_protocol cimport Header, Messenger


@cython.final
cdef class ActiveMessages:
    cdef Messenger* messenger
    cdef list regions


cdef Outcome await_turn(Messenger* messenger, Caller* caller, int pe) noexcept nogil
cdef Outcome tell(
    Messenger* messenger, Caller* caller, int pe, int verb, const Header* header,
    const char* data, size_t size
) noexcept nogil
cdef Outcome ask(
    Messenger* messenger, Caller* caller, int pe, int verb, Header* header, char* reply, size_t size
) noexcept nogil
cdef Outcome put(
    Messenger* messenger, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil
cdef Outcome get(
    Messenger* messenger, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil
cdef Outcome await_answers(Messenger* messenger, Caller* caller) noexcept nogil
cdef Outcome quiet(Messenger* messenger, Caller* caller) noexcept nogil

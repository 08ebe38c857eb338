from ompi_py.system.caller cimport Caller, Outcome
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml.am_protocol cimport Header, Messenger
from oshmem_py.spml.runs cimport Runs


cdef struct Sequel:
    # An atomic that is to follow a put.
    int verb
    Header header


cdef Outcome put_nbi(
    Messenger* messenger, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    Sequel* sequel
) noexcept nogil
cdef Outcome get_nbi(
    Messenger* messenger, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil
cdef Outcome fetch_nbi(
    Messenger* messenger, Caller* caller, int pe, int verb, Header* header, char* fetched
) noexcept nogil
cdef Outcome put_runs(
    Messenger* messenger, Caller* caller, int pe, const Place* target, const char* source, Runs runs
) noexcept nogil
cdef Outcome get_runs_nbi(
    Messenger* messenger, Caller* caller, int pe, char* target, const Place* source, Runs runs
) noexcept nogil

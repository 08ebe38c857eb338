from libc.stdint cimport uint64_t, uintptr_t


cdef struct MpiCall:
    # What tells one call from the next.
    uintptr_t frame  # The caller's stack pointer.
    uintptr_t return_address
    uint64_t registers  # A digest of those that the caller keeps across the call.
    uint64_t stack  # And of its stack.
    uintptr_t entry  # Some address in the function that it has called.


cdef enum Finding:
    NO_SAMPLE  # The thread sleeps, or is in a long system call.
    UNCLEAR  # It runs where its stack may not be unwound, and nothing shows that it has left the known call.
    ELSEWHERE  # It is outside MPI, or moves data.
    IN_CALL


cdef void choose_this_thread() noexcept nogil
cdef Finding sample(const MpiCall* known, MpiCall* found) noexcept nogil
cdef bint count_other_threads(int* count) noexcept nogil
cdef const char* name_of_function(const MpiCall* call) noexcept nogil
cdef const char* name_of_caller(const MpiCall* call) noexcept nogil

ctypedef bint (*Predicate)() noexcept nogil

cdef char* find_yield_flag(MPI) except? NULL
cdef bint keep_helper_to_transports(MPI, Predicate runs_helper) except -1

ctypedef bint (*Predicate)() noexcept nogil

cdef bint keep_helper_to_transports(MPI, Predicate runs_helper) except -1

from libc.stdint cimport int32_t, uint32_t


cdef struct Callee:
    # A method or function that is measured. The first two are offsets in the record's text.
    uint32_t name
    uint32_t kind
    int32_t other_sites  # Where its calls count when the table is full.


cdef int describe_callee(Callee* callee, str name, str kind) except -1
cdef int32_t site_of_caller(Callee* callee) except -2
cdef uint32_t name_this_thread() except? 0

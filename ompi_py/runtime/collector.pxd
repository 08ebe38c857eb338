from libc.stdint cimport int64_t

from ompi_py.system.caller cimport Caller

cdef void send_record(Caller* caller) noexcept nogil
cdef void take_record(int rank, int part, const char* data, size_t size) noexcept nogil
cdef void output_records(Caller* caller, bint has_drained) noexcept nogil
cdef int64_t time_to_output() noexcept nogil

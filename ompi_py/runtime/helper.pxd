from ompi_py.pml.engine cimport Engine


cdef int start_helper(Engine* engine, bint may_call_mpi) noexcept nogil
cdef void stop_helper() noexcept nogil

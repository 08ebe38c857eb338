from ompi_py.pml.engine cimport Engine


cdef int start_helper(Engine* engine, bint may_call_mpi) noexcept nogil
cdef void stop_helper() noexcept nogil
cdef void ban_from_polling() noexcept nogil
cdef void lift_ban() noexcept nogil
cdef bint is_helper_thread() noexcept nogil

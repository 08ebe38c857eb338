from ompi_py.pml.engine cimport Engine
from ompi_py.system.libmpi cimport Handle


cdef int start_helper(Engine* engine, bint may_call_mpi) noexcept nogil
cdef void stop_helper() noexcept nogil
cdef void ban_from_polling() noexcept nogil
cdef void lift_ban() noexcept nogil
cdef void ban_while_pending(const void** requests, size_t count, Handle null) noexcept nogil
cdef bint is_helper_thread() noexcept nogil

from ompi_py.system.libmpi cimport Hook


cdef void call_on_leaving(Hook hook) noexcept nogil

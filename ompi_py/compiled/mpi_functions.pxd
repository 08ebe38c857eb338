from ompi_py.compiled.call cimport Release


cdef void hold(const void* request, void* owned, Release release) noexcept nogil

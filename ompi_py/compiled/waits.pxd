from ompi_py.compiled.argument cimport CallStatus
from ompi_py.compiled.call cimport Call


cdef CallStatus complete(const Call* call) noexcept nogil

from ompi_py.pml.engine cimport Engine
from ompi_py.system.caller cimport Caller


cdef void accept_overflow(Engine* engine, Caller* caller) noexcept nogil

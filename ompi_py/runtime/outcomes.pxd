from ompi_py.pml.assembly cimport Pml
from ompi_py.system.caller cimport Outcome


cdef int wind_up(Pml pml, Outcome outcome, object buffers) except -1
cpdef str describe(Outcome outcome, Pml pml)

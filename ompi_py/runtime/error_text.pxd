from ompi_py.pml.create cimport Pml
from ompi_py.system.caller cimport Outcome


cdef int end_failed_call(Pml pml, Outcome outcome, object buffers) except -1
cpdef str describe(Outcome outcome, Pml pml)

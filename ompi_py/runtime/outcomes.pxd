from ompi_py.pml.assembly cimport Pml
from ompi_py.system.caller cimport Outcome


cdef int raise_pending() except -1
cpdef str describe(Outcome outcome, Pml pml)

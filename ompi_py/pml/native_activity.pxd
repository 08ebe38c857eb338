from ompi_py.system.libmpi cimport Handle


cdef void time_idle_turns(Handle wire) noexcept nogil
cdef bint mpi_seems_busy(Handle wire) noexcept nogil

from ompi_py.system.libmpi cimport Handle


cdef void time_idle_turns(Handle idle_comm) noexcept nogil
cdef bint mpi_seems_busy(Handle idle_comm) noexcept nogil

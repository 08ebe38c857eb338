from ompi_py.instrument.record cimport ClockOffset
from ompi_py.system.libmpi cimport Handle, MpiRequest

cdef int await_mpi(MpiRequest* request) noexcept nogil
cdef int ask_time(Handle comm, int rank, ClockOffset* offset) noexcept nogil
cdef int tell_time(Handle comm, int asker) noexcept nogil

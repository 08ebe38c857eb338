from libc.stdint cimport uint32_t

from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.system.caller cimport Caller
from ompi_py.system.libmpi cimport Handle
from ompi_py.system.memory cimport Allocator


cdef Btl* open_mpi(
    Sink* sink, Allocator* allocator, Handle comm, int rank, int size, uint32_t tag_limit
) noexcept nogil
cdef void await_turn(Btl* btl, Caller* caller) noexcept nogil
cdef void close_mpi(Btl* btl, Caller* caller) noexcept nogil

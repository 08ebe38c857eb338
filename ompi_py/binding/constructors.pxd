from libc.stdint cimport uint64_t

from ompi_py.binding.communicator cimport Communicator


cdef object construct(Communicator parent, native, comm, tuple args, dict kwargs)
cdef int meet_among(Communicator parent, str name, list members, uint64_t context, int tag) except -1

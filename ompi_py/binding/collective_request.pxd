cimport cython

from ompi_py.binding.collective_args cimport Buffers
from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll.coll cimport Collectives
from ompi_py.coll.schedule cimport Schedule
from ompi_py.pml.engine cimport Request


@cython.final
cdef class Collective:
    cdef Collectives collectives
    cdef Schedule* schedule
    cdef Buffers buffers
    cdef object sendbuf, recvbuf

    cdef int restart(self, Communicator comm, str name, Request** request) except -1
    cdef int unpack(self) except -1
    cdef str describe_failure(self, Communicator comm)

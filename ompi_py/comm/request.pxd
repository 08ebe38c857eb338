from ompi_py.comm.communicator cimport Communicator
from ompi_py.pml cimport engine
from ompi_py.pml.ob1 cimport Receipt
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport Caller, Outcome

cimport cython


@cython.final
cdef class Request:
    cdef Communicator comm  # None once the request is null.
    cdef engine.Request* pending  # NULL if the engine's part is over.
    cdef object buffer
    cdef bint is_send
    cdef bint is_claimed  # A thread is completing it, perhaps without the GIL.
    cdef Receipt receipt
    cdef object __weakref__

    cdef int claim(self, str call) except -1
    cdef Outcome collect(self, Caller* caller) noexcept nogil
    cdef void make_null(self) noexcept
    cdef bint conclude(self, str call, status, bint blocking) except -1


cdef int release_orphans(engine.Engine* owner) except -1


cdef inline Request new_request(Communicator comm, bint is_send):
    if load_relaxed(&comm.engine.has_orphans):
        release_orphans(comm.engine)
    cdef Request request = Request.__new__(Request)
    request.comm = comm
    request.is_send = is_send
    return request

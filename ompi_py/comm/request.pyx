"""Requests of our engine, which pass for mpi4py's in Python and are refused by compiled code.

A subclass of mpi4py's would carry a null handle, which native calls take for a finished request.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
cimport cython

from ompi_py.comm.status cimport check_status, describe_truncation, empty_receipt, fill_status
from ompi_py.pml.ob1 cimport abandon, finish, is_done, next_orphaned_keepsake, wait_for
from ompi_py.pml.progress cimport look_around
from ompi_py.system.caller cimport OK, TRUNCATED, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.errors import not_carried

cdef object NativeRequest = MPI.Request


cdef refuse(name):
    raise not_carried(f"Request.{name}()")


cdef int release_orphans(engine.Engine* owner) except -1:
    """Let go of the buffers of dropped requests that have since finished."""
    cdef Caller caller = python_caller()
    cdef void* buffer
    while True:
        buffer = next_orphaned_keepsake(owner, &caller)
        retake_gil(&caller)
        if buffer == NULL:
            return 0
        Py_DECREF(<object>buffer)


cdef void let_go(Request request) noexcept:
    """The transfer goes on without the request, and keeps the buffer alive."""
    cdef Caller caller = python_caller()
    cdef engine.Request* pending = request.pending
    if pending == NULL:
        return
    request.pending = NULL
    Py_INCREF(request.buffer)
    cdef bint goes_on = abandon(request.comm.engine, &caller, pending, <void*>request.buffer)
    retake_gil(&caller)
    if not goes_on:
        Py_DECREF(request.buffer)


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Request:
    """A nonblocking operation on an accelerated communicator."""

    def __dealloc__(self):
        let_go(self)

    @property
    def __class__(self):
        return NativeRequest

    def __bool__(self):
        return self.comm is not None

    def __eq__(self, other):
        if not isinstance(other, NativeRequest):
            return NotImplemented
        return self is other or not (self or other)

    def __repr__(self):
        return f"<ompi_py request, {'active' if self else 'null'}, at {id(self):#x}>"

    def __reduce__(self):
        raise ValueError("cannot serialize object")

    def __getattr__(self, name):
        # mpi4py's class methods, such as Waitall, may be reached through an instance.
        if isinstance(NativeRequest.__dict__.get(name), classmethod):
            return getattr(NativeRequest, name)
        if name.lower() in ("cancel", "get_status"):
            return lambda status=None: refuse(name)
        raise AttributeError(f"a request of an accelerated communicator has no attribute {name!r}")

    cdef int claim(self, str call) except -1:
        if self.is_claimed:
            self.comm.fail(
                call, MPI.ERR_REQUEST, "the request is listed twice, or another thread is completing it"
            )
        self.is_claimed = True
        return 0

    cdef Outcome collect(self, Caller* caller) noexcept nogil:
        """Take over the result of a transfer that is done."""
        cdef Outcome outcome = OK
        if self.pending != NULL:
            outcome = finish(self.comm.engine, caller, self.pending, NULL if self.is_send else &self.receipt)
            self.pending = NULL
        return outcome

    cdef void make_null(self) noexcept:
        self.is_claimed = False
        self.comm = None
        self.buffer = None

    cdef bint conclude(self, str call, status, bint blocking) except -1:
        """Wait or Test."""
        cdef Caller caller = python_caller()
        cdef Communicator comm = self.comm
        cdef Outcome outcome = OK
        if status is not None:
            check_status(status)
        if comm is not None:
            self.claim(call)
        if self.pending != NULL and not is_done(self.pending):
            if blocking:
                outcome = wait_for(comm.engine, &caller, self.pending)
            else:
                outcome = look_around(comm.engine, &caller)
            if (blocking and outcome != OK) or not is_done(self.pending):
                retake_gil(&caller)
                self.is_claimed = False
                return outcome != OK and comm.raise_outcome(call, outcome, None)
        outcome = self.collect(&caller)
        retake_gil(&caller)
        if comm is None or self.is_send:
            self.receipt = empty_receipt()
        self.make_null()
        if status is not None:
            fill_status(status, &self.receipt)
        if outcome == TRUNCATED:
            comm.fail(call, MPI.ERR_TRUNCATE, describe_truncation(&self.receipt))
        return True

    def Wait(self, status=None):
        """Wait for the operation to complete."""
        return self.conclude("Wait", status, True)

    def Test(self, status=None):
        """Tell whether the operation has completed."""
        return self.conclude("Test", status, False)

    def wait(self, status=None):
        """As Wait. A buffer's request has no object to give."""
        self.conclude("wait", status, True)

    def test(self, status=None):
        """As Test. A buffer's request has no object to give."""
        return self.conclude("test", status, False), None

    def Free(self):
        """Give up the request. The operation still completes."""
        if self.comm is None:
            raise MPI.Exception(MPI.ERR_REQUEST)
        self.claim("Free")
        let_go(self)
        self.make_null()

    def free(self):
        """Call `Free` if not null."""
        if self.comm is not None:
            self.Free()

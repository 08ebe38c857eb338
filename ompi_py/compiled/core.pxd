from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ompi_py.compiled.argument cimport CallStatus
from ompi_py.compiled.call cimport Call


cdef CallStatus carry_out(const Call* call) noexcept nogil

# Numba's code is linked to the rest. The first checks the call's version.
cdef CallStatus enter(const Call* call) noexcept nogil
# Their caller has the GIL, but not the binding lock. They leave an exception set if they give 0.
cdef int64_t unbox_request(PyObject* request) except 0 with gil
cdef object box_request(int64_t handle) with gil
# The destructors of cells that hold a request's handle, or a reference. A cell may hold 0.
cdef void drop_request(int64_t* cell) noexcept nogil
cdef void drop_object(PyObject** cell) noexcept nogil

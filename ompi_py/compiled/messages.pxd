from ompi_py.compiled.argument cimport Argument, CallStatus
from ompi_py.compiled.call cimport Call
from ompi_py.pml.ob1 cimport Status


cdef int* fields_of(const Argument* status) noexcept nogil
cdef bint is_status(const Argument* status) noexcept nogil
cdef void give_status(const Argument* status, const Status* pml_status) noexcept nogil
cdef CallStatus exchange(const Call* call) noexcept nogil
cdef CallStatus start(const Call* call) noexcept nogil

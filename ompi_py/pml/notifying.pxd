from ompi_py.pml.engine cimport Engine, Notifier, Request
from ompi_py.pml.ob1 cimport Transfer
from ompi_py.system.caller cimport Caller


cdef bint begin_notifying(Engine* engine, Caller* caller, Request* request, Notifier* notifier) noexcept nogil
cdef void end_notifying(Engine* engine, Caller* caller, Request* request) noexcept nogil
cdef Request* next_done(Engine* engine, Caller* caller, Notifier* notifier) noexcept nogil
cdef bint take_back(Engine* engine, Caller* caller, Request* receive) noexcept nogil
cdef void post_again(
    Engine* engine, Caller* caller, Request* receive, const Transfer* transfer, int mode
) noexcept nogil

from libc.stdint cimport uint64_t

from ompi_py.coll.call cimport Fault, Signature
from ompi_py.coll.group cimport Group
from ompi_py.coll.schedule cimport Schedule
from ompi_py.kernels.elements cimport Reduction
from ompi_py.pml.engine cimport Request
from ompi_py.pml.wait_reasons cimport WaitReasons
from ompi_py.system.caller cimport Caller, Outcome
from ompi_py.system.lists cimport ListItem


cdef class Callback:
    cdef Reduction reduction
    cdef object error

    cdef int apply(self, char* result, const char* left, const char* right, size_t size) except -1


cdef ListItem schedules  # Those that are running, and the persistent ones. Under the engine's lock.

cdef Outcome run_schedule(Schedule* schedule, Caller* caller) noexcept nogil
cdef void end_schedule(Schedule* schedule, Caller* caller) noexcept nogil
cdef Outcome start_schedule(Schedule* schedule, Caller* caller, Request** request) noexcept nogil
cdef void keep_schedule(Schedule* schedule, Caller* caller) noexcept nogil
cdef void call_off(Schedule* schedule, Fault fault) noexcept nogil
cdef void add_awaited_member(
    WaitReasons* reasons, const Group* group, Signature signature, int member, bint needs_its_program,
    bint is_deserted
) noexcept nogil

from libc.stdint cimport uint32_t

from ompi_py.coll.call cimport Operation, hears_everyone
from ompi_py.coll.group cimport DIGESTS_DIFFER, NEWS_FLAGS, Group
from ompi_py.coll.schedule cimport Pace
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport store_release
from ompi_py.system.caller cimport OK, Caller, Outcome, has_run_its_course


cdef void answer_inquiries(Engine* engine) noexcept nogil
cdef bint is_called_off(Group* group, Caller* caller, uint32_t awaited, Pace* pace) noexcept nogil
cdef Outcome look_back(Group* group, Caller* caller) noexcept nogil
cdef Outcome conclude_failure(Group* group, Caller* caller, Outcome outcome) noexcept nogil


cdef inline Outcome conclude(
    Group* group, Caller* caller, Operation operation, Outcome outcome
) noexcept nogil:
    """End a blocking call, and free the group for the next."""
    if not has_run_its_course(outcome):
        return conclude_failure(group, caller, outcome)
    if hears_everyone(operation):
        if group.news & NEWS_FLAGS == DIGESTS_DIFFER:
            outcome = look_back(group, caller)
        group.digest = group.has_raised_fault = 0
        group.last_meeting = group.begun
    store_release(&group.state, OK)
    return outcome

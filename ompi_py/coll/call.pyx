"""One call of a collective: its arguments, its signature, and what can be wrong with it.

The members number their calls. A call's *key* is a hash of that number and of its signature, and labels each
of its messages and steps. So data only ever passes between members that agree on the call, and those that do
not agree wait, until `inquiry` finds out why.
"""

from libc.string cimport memcpy

from ompi_py.system.caller cimport MEMBER_GAVE_UP, OUT_OF_STEP, PART_MISMATCHED, PART_TRUNCATED


cdef extern from *:
    """
    static _Thread_local uint64_t ompi_py_fault[8];
    """
    uint64_t thread_memory "ompi_py_fault"[8]  # Holds a Fault.


cdef Outcome report_fault(Fault fault) noexcept nogil:
    """Gives its outcome, and keeps it for the error that this thread is about to raise."""
    memcpy(thread_memory, &fault, sizeof(Fault))
    if fault.cause >= TOO_LONG:
        return PART_TRUNCATED if fault.cause == TOO_LONG else PART_MISMATCHED
    return MEMBER_GAVE_UP if fault.cause == GAVE_UP else OUT_OF_STEP


cdef Fault latest_fault() noexcept nogil:
    cdef Fault fault
    memcpy(&fault, thread_memory, sizeof(Fault))
    return fault

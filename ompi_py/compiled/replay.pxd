from ompi_py.compiled.argument cimport DONE, CallStatus
from ompi_py.compiled.call cimport Call
from ompi_py.compiled.routes cimport Route
from ompi_py.pml.ob1 cimport Status, Transfer
from ompi_py.runtime.orphans cimport has_finished, visible_count
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport Outcome


cdef CallStatus keep(error) noexcept
cdef CallStatus in_python(const Call* call) noexcept nogil
cdef CallStatus refuse_stale() noexcept nogil
cdef CallStatus refuse_claim(const Call* call) noexcept nogil
cdef CallStatus report(const Call* call, const Route* route, Outcome outcome) noexcept nogil
cdef CallStatus report_receive(
    const Call* call, const Route* route, Outcome outcome, const Transfer* incoming, const Status* status
) noexcept nogil
cdef CallStatus look_further(const Call* call, const Route* route) noexcept nogil
cdef CallStatus settle_in_python() noexcept nogil


cdef inline CallStatus settle() noexcept nogil:
    """As `settle_orphans`."""
    return settle_in_python() if visible_count or load_relaxed(&has_finished) else DONE

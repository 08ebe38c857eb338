from ompi_py.compiled.argument cimport CallStatus
from oshmem_py.compiled.call cimport Call


cdef CallStatus my_pe(const Call* call) noexcept nogil
cdef CallStatus n_pes(const Call* call) noexcept nogil
cdef CallStatus put(const Call* call) noexcept nogil
cdef CallStatus get(const Call* call) noexcept nogil
cdef CallStatus p(const Call* call) noexcept nogil
cdef CallStatus g(const Call* call) noexcept nogil
cdef CallStatus fence(const Call* call) noexcept nogil
cdef CallStatus quiet(const Call* call) noexcept nogil
# This needs `fetch` and `result` set. `amo` is an Amo, INCREMENT, or -1 if `op` says which.
cdef CallStatus atomic(const Call* call, int amo) noexcept nogil
cdef CallStatus put_signal(const Call* call) noexcept nogil
cdef CallStatus update_signal(const Call* call, int amo) noexcept nogil
cdef CallStatus signal_fetch(const Call* call) noexcept nogil
cdef CallStatus signal_wait_until(const Call* call) noexcept nogil
cdef CallStatus wait_until(const Call* call) noexcept nogil
cdef CallStatus test(const Call* call) noexcept nogil
# These need `ctx` set, for the team, and the last needs `op`.
cdef CallStatus barrier(const Call* call) noexcept nogil
cdef CallStatus sync(const Call* call) noexcept nogil
cdef CallStatus broadcast(const Call* call) noexcept nogil
cdef CallStatus reduce(const Call* call) noexcept nogil

from oshmem_py.api.calls cimport Call, Status


cdef Status my_pe(const Call* call) noexcept nogil
cdef Status n_pes(const Call* call) noexcept nogil
cdef Status put(const Call* call) noexcept nogil
cdef Status get(const Call* call) noexcept nogil
cdef Status p(const Call* call) noexcept nogil
cdef Status g(const Call* call) noexcept nogil
cdef Status fence(const Call* call) noexcept nogil
cdef Status quiet(const Call* call) noexcept nogil
# This needs `fetch` and `result` set. `amo` is an Amo, INCREMENT, or -1 if `op` says which.
cdef Status atomic(const Call* call, int amo) noexcept nogil
cdef Status put_signal(const Call* call) noexcept nogil
cdef Status update_signal(const Call* call, int amo) noexcept nogil
cdef Status signal_fetch(const Call* call) noexcept nogil
cdef Status signal_wait_until(const Call* call) noexcept nogil
cdef Status wait_until(const Call* call) noexcept nogil
cdef Status test(const Call* call) noexcept nogil
# These need `ctx` set, for the team, and the last needs `op`.
cdef Status barrier(const Call* call) noexcept nogil
cdef Status sync(const Call* call) noexcept nogil
cdef Status broadcast(const Call* call) noexcept nogil
cdef Status reduce(const Call* call) noexcept nogil

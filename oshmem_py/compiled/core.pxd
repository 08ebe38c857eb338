from ompi_py.compiled.argument cimport CallStatus
from oshmem_py.compiled.call cimport Call


cdef enum:
    # The bits of a `form`.
    IS_PUT = 1
    HAS_BLOCKS = 2
    WAITS = 4
    WANTS_ANY = 8
    IS_VECTOR = 16


# These two need `ctx` set, for the team.
cdef CallStatus my_pe(const Call* call) noexcept nogil
cdef CallStatus n_pes(const Call* call) noexcept nogil
cdef CallStatus put(const Call* call) noexcept nogil
cdef CallStatus get(const Call* call) noexcept nogil
cdef CallStatus put_nbi(const Call* call) noexcept nogil
cdef CallStatus get_nbi(const Call* call) noexcept nogil
cdef CallStatus p(const Call* call) noexcept nogil
cdef CallStatus g(const Call* call) noexcept nogil
cdef CallStatus fence(const Call* call) noexcept nogil
cdef CallStatus quiet(const Call* call) noexcept nogil
# This needs `fetch` and `result` set. `amo` is an Amo, INCREMENT, or -1 if `op` says which.
cdef CallStatus atomic(const Call* call, int amo) noexcept nogil
cdef CallStatus put_signal(const Call* call) noexcept nogil
cdef CallStatus put_signal_nbi(const Call* call) noexcept nogil
cdef CallStatus update_signal(const Call* call, int amo) noexcept nogil
cdef CallStatus signal_fetch(const Call* call) noexcept nogil
cdef CallStatus signal_wait_until(const Call* call) noexcept nogil
cdef CallStatus wait_until(const Call* call) noexcept nogil
cdef CallStatus test(const Call* call) noexcept nogil
cdef CallStatus strided(const Call* call, int form) noexcept nogil
cdef CallStatus compare_many(const Call* call, int form) noexcept nogil
cdef CallStatus take_lock(const Call* call, int form) noexcept nogil
cdef CallStatus clear_lock(const Call* call) noexcept nogil
# For the calls whose work dwarfs the cost of the GIL.
cdef CallStatus through_python(const Call* call) noexcept nogil
# These need `ctx` set, for the team, and the last two need `op`.
cdef CallStatus fcollect(const Call* call) noexcept nogil
cdef CallStatus barrier(const Call* call) noexcept nogil
cdef CallStatus sync(const Call* call) noexcept nogil
cdef CallStatus broadcast(const Call* call) noexcept nogil
cdef CallStatus reduce(const Call* call) noexcept nogil
cdef CallStatus allreduce(const Call* call) noexcept nogil

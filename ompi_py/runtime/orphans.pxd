from libc.stdint cimport uint32_t, uint64_t

from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Request
from ompi_py.system.atomics cimport load_relaxed

ctypedef int (*Unpack)(object owner, uint64_t size) except -1

cdef uint32_t has_finished  # Some orphan is done, and not released. Read without the lock.
cdef size_t visible_count  # Orphans that hold a buffer of the program's. Under the GIL.

cdef void adopt(Pml pml, Request* request, owner, bint is_visible, bint receives, Unpack unpack) noexcept
cdef int release_finished() except -1
cdef int catch_up() except -1
cdef void release_at_shutdown() noexcept nogil


cdef inline int release_orphans() except -1:
    """For a call that starts a transfer, so that orphans do not pile up."""
    return release_finished() if load_relaxed(&has_finished) else 0


cdef inline int settle_orphans() except -1:
    """The last step of any call from which the program could learn that an orphan is done."""
    return catch_up() if visible_count else release_orphans()

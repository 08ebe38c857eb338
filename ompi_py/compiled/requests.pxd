from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t
cimport cython

from ompi_py.compiled.call cimport Owner
from ompi_py.compiled.routes cimport Route
from ompi_py.datatype.contents cimport contents_differ
from ompi_py.pml.ob1 cimport SENDS, Operation, is_done
from ompi_py.system.atomics cimport exchange, load_pointer, store_release
from ompi_py.system.caller cimport OK, Caller


cdef enum:
    # A handle is a generation, which begins at 1, and a place in the table. So a stale one is null, as 0 is.
    CHUNK_BITS = 10
    PLACE_BITS = 20


cdef struct Pending:
    int64_t handle  # Negated while the place is free.
    uint32_t is_claimed  # By the one thread that may use the rest.
    bint has_peer
    Pending* next_free
    PyObject* in_python  # If this is set, it is the request, and the next three are unused.
    Route* route
    Operation operation
    PyObject* view
    Owner owner


@cython.final
cdef class Keeper:
    cdef PyObject* view
    cdef Owner owner


cdef Pending* chunks[1 << PLACE_BITS - CHUNK_BITS]

cdef Pending* new_pending() noexcept nogil
cdef Pending* pending_for_python() except NULL
cdef void retire(Pending* pending, Caller* caller) noexcept nogil
cdef object as_python(Pending* pending)
cdef bint cancel_if_live(int64_t handle) except -1
cdef void drop(int64_t handle) noexcept nogil


cdef inline Pending* place_of(int64_t handle) noexcept nogil:
    cdef size_t place = handle & (1 << PLACE_BITS) - 1
    cdef Pending* chunk = <Pending*>load_pointer(<void**>&chunks[place >> CHUNK_BITS])
    return NULL if chunk == NULL else &chunk[place & (1 << CHUNK_BITS) - 1]


cdef inline Pending* pending_of(int64_t handle) noexcept nogil:
    """NULL for a null request."""
    cdef Pending* pending = place_of(handle) if handle > 0 else NULL
    return pending if pending != NULL and pending.handle == handle else NULL


cdef inline bint claim(Pending* pending) noexcept nogil:
    return not exchange(&pending.is_claimed, True)  # Pairs with the release in `unclaim`.


cdef inline void unclaim(Pending* pending) noexcept nogil:
    store_release(&pending.is_claimed, False)


cdef inline bint is_ready(const Pending* pending) noexcept nogil:
    return pending.operation.request == NULL or is_done(pending.operation.request)


cdef inline bint has_gone_well(const Pending* ready) noexcept nogil:
    if ready.operation.request == NULL or ready.operation.mode & SENDS:
        return True
    if ready.operation.request.outcome != OK or ready.operation.request.is_cancelled:
        return False
    return not contents_differ(ready.operation.request.contents, ready.operation.transfer.contents)

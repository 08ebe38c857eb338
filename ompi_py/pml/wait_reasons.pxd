from libc.stdint cimport uint64_t

from ompi_py.pml.engine cimport Request
from ompi_py.pml.matching cimport Key


cpdef enum ReasonKind:
    A_RECEIVE  # That has not matched.
    AN_ARRIVAL  # The rest of a message that has.
    A_SEND
    A_REFUSED_SEND
    A_PROBE
    A_MEMBER  # Of a collective.
    AN_ANSWER  # From the peer's engine, whatever its program is doing.
    A_STORE  # Into our symmetric memory.
    A_LOCK
    EXIT_BARRIER
    A_NATIVE_REQUEST
    NOTHING  # The wait is about to end.


cdef enum:
    OF_A_COLLECTIVE = -2  # As a key's source. Its context and the size are then the call's signature.


cdef struct WaitReason:
    ReasonKind kind
    int peer  # In the world. Negative: any.
    Key key
    uint64_t size


cdef struct WaitReasons:
    bint needs_all  # Otherwise any one ends the wait.
    bint is_cut_short  # For want of memory.
    WaitReason* items
    size_t count
    size_t room


ctypedef void (*Explain)(void* subject, WaitReasons* reasons) noexcept nogil  # Called with the engine's lock.

cdef void add_reason(WaitReasons* reasons, WaitReason reason) noexcept nogil
cdef void add_peer(WaitReasons* reasons, ReasonKind kind, int peer) noexcept nogil
cdef void add_request(WaitReasons* reasons, const Request* request) noexcept nogil

"""What a wait is for, in terms that a report can use. It is asked only once the wait has become long."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport realloc

from ompi_py.pml.engine cimport AWAITING_CLEAR, DONE, MOVING_DIRECT, POSTED, REFUSED, SENDING_ACTIVE
from ompi_py.pml.engine cimport SENDING_ANNOUNCE, SENDING_BODY, SENDING_EAGER, SENDING_MORE, Request
from ompi_py.pml.engine cimport PUSHING, SENDING_PUSHED
from ompi_py.pml.matching cimport Key


cdef enum NeedKind:
    # In the order of `ompi_py.runtime.needs.Kind`.
    A_RECEIVE  # That has not matched.
    AN_ARRIVAL  # The rest of a message that has.
    A_SEND
    A_REFUSED_SEND
    A_PROBE
    A_MEMBER  # Of a collective.
    AN_ANSWER  # From the peer's engine, whatever its program is doing.
    A_STORE  # Into our symmetric memory.
    A_LOCK
    A_ROLL_CALL
    A_NATIVE_REQUEST
    NOTHING  # The wait is about to end.


cdef struct Need:
    NeedKind kind
    int peer  # In the world. Negative: any.
    Key key
    uint64_t size


cdef struct Needs:
    bint needs_all  # Otherwise any one ends the wait.
    bint is_cut_short  # For want of memory.
    Need* items
    size_t count
    size_t room


ctypedef void (*Explain)(void* subject, Needs* needs) noexcept nogil  # Called with the engine's lock.


cdef inline void add_need(Needs* needs, Need need) noexcept nogil:
    cdef Need* items = needs.items
    if needs.count == needs.room:
        items = <Need*>realloc(items, (2 * needs.room + 4) * sizeof(Need))
        if items == NULL:
            needs.is_cut_short = True
            return
        needs.items, needs.room = items, 2 * needs.room + 4
    items[needs.count] = need
    needs.count += 1


cdef inline void add_peer(Needs* needs, NeedKind kind, int peer) noexcept nogil:
    add_need(needs, Need(kind, peer, Key(0, 0, 0), 0))


cdef inline void add_request(Needs* needs, const Request* request) noexcept nogil:
    cdef NeedKind kind = AN_ARRIVAL
    if request.stage == POSTED:
        add_need(needs, Need(A_RECEIVE, request.peer, request.entry.key, request.size))
        return
    if request.stage == DONE:
        add_peer(needs, NOTHING, -1)
        return
    if request.stage == SENDING_ACTIVE:
        kind = AN_ANSWER
    elif request.stage in (
        SENDING_EAGER, SENDING_MORE, SENDING_ANNOUNCE, SENDING_BODY, SENDING_PUSHED, PUSHING
    ):
        kind = A_SEND
    elif request.stage == AWAITING_CLEAR or (request.stage == MOVING_DIRECT and request.direct.is_send):
        kind = A_REFUSED_SEND if request.flags & REFUSED else A_SEND
    add_need(needs, Need(kind, request.vc.rank, request.entry.key, request.length))

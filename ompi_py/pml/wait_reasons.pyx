"""What a wait is for, in terms that a report can use. It is asked only once the wait has become long."""

from libc.stdlib cimport realloc

from ompi_py.pml.engine cimport AWAITING_CTS, DONE, MOVING_DIRECT, POSTED, PUSHING, REFUSED, SENDING_ACTIVE
from ompi_py.pml.engine cimport SENDING_BODY, SENDING_EAGER, SENDING_MORE, SENDING_PUSHED, SENDING_RTS
from ompi_py.pml.engine cimport RUNNING_TASK, Request, Task
from ompi_py.pml.matching cimport Key


cdef void add_reason(WaitReasons* reasons, WaitReason reason) noexcept nogil:
    cdef WaitReason* items = reasons.items
    if reasons.count == reasons.room:
        items = <WaitReason*>realloc(items, (2 * reasons.room + 4) * sizeof(WaitReason))
        if items == NULL:
            reasons.is_cut_short = True
            return
        reasons.items, reasons.room = items, 2 * reasons.room + 4
    items[reasons.count] = reason
    reasons.count += 1


cdef void add_peer(WaitReasons* reasons, ReasonKind kind, int peer) noexcept nogil:
    add_reason(reasons, WaitReason(kind, peer, Key(0, 0, 0), 0))


cdef void add_request(WaitReasons* reasons, const Request* request) noexcept nogil:
    cdef ReasonKind kind = AN_ARRIVAL
    if request.stage == POSTED:
        add_reason(reasons, WaitReason(A_RECEIVE, request.peer, request.entry.key, request.size))
        return
    if request.stage == RUNNING_TASK:
        (<Task*>request.data).explain(<Task*>request.data, reasons)
        return
    if request.stage == DONE:
        add_peer(reasons, NOTHING, -1)
        return
    if request.stage == SENDING_ACTIVE:
        kind = AN_ANSWER
    elif request.stage in (
        SENDING_EAGER, SENDING_MORE, SENDING_RTS, SENDING_BODY, SENDING_PUSHED, PUSHING
    ):
        kind = A_SEND
    elif request.stage == AWAITING_CTS or (request.stage == MOVING_DIRECT and request.direct.is_send):
        kind = A_REFUSED_SEND if request.flags & REFUSED else A_SEND
    add_reason(reasons, WaitReason(kind, request.vc.rank, request.entry.key, request.length))

"""Sending the aggregates that `aggregation` has filled. The engine's lock is held throughout.

An aggregate has all that it needs from the moment that it takes an operation, so nothing here can fail.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from ompi_py.channel.waiting cimport wake
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.pml.engine cimport Engine, Request, free_request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.receiving cimport begin_receive
from ompi_py.pml.sending cimport begin_active
from ompi_py.system.atomics cimport store_relaxed, store_release
from ompi_py.system.caller cimport OK
from ompi_py.system.lists cimport is_empty, unlink
from oshmem_py.spml.am_protocol cimport AGGREGATE, NO_REPLY, Aggregate, AmState, Header, fresh_tag
from oshmem_py.spml.answers cimport note_answer


cdef inline void let_go(Engine* engine, Aggregate* aggregate, Request* request) noexcept nogil:
    if request == aggregate.sending:
        aggregate.sending = NULL
    else:
        aggregate.receiving = NULL
    free_request(engine, request)
    if aggregate.sending == NULL and aggregate.receiving == NULL:
        free(aggregate.records)
        free(aggregate.destinations)
        free(aggregate)


cdef inline void note_sent(Engine* engine, Request* request) noexcept nogil:
    cdef Aggregate* aggregate = <Aggregate*>request.continuation_state
    cdef uint32_t* unsent = &aggregate.am_state.peers[aggregate.pe].unsent
    store_release(unsent, unsent[0] - 1)
    wake(&engine.mailbox.sleepers)
    let_go(engine, aggregate, request)


cdef inline void deposit_fetched(Engine* engine, Request* request) noexcept nogil:
    cdef Aggregate* aggregate = <Aggregate*>request.continuation_state
    cdef const char* fetched = request.data
    cdef size_t index
    if request.outcome == OK and request.length == request.size:
        for index in range(aggregate.fetches):
            move_bytes(aggregate.destinations[index].address, fetched, aggregate.destinations[index].size)
            fetched += aggregate.destinations[index].size
    else:
        aggregate.am_state.was_refused = True
    note_answer(aggregate.am_state, aggregate.epoch)
    let_go(engine, aggregate, request)


cdef inline void ship(AmState* am_state, int pe) noexcept nogil:
    """Whatever is held for the PE. Every other message of ours to it comes after this, to keep the order."""
    cdef Aggregate* aggregate = am_state.peers[pe].filling
    if aggregate == NULL:
        return
    cdef Header header = Header(0, NO_REPLY, 0, aggregate.size, aggregate.reply_size)
    cdef Request* sending = aggregate.sending
    cdef Key key
    am_state.peers[pe].filling = NULL
    unlink(&aggregate.held)
    if aggregate.receiving != NULL:
        header.reply_tag = fresh_tag(am_state)
        key = Key(am_state.context, pe, header.reply_tag)
        aggregate.receiving.on_done, aggregate.receiving.continuation_state = deposit_fetched, aggregate
        # The records have all left by the time that the reply takes their place.
        begin_receive(am_state.engine, aggregate.receiving, &key, aggregate.records, aggregate.reply_size)
    sending.on_done, sending.continuation_state = note_sent, aggregate
    store_relaxed(&am_state.peers[pe].unsent, am_state.peers[pe].unsent + 1)
    begin_active(am_state.engine, sending, sending.vc, AGGREGATE, &header, aggregate.records, aggregate.size)


cdef inline void ship_all(AmState* am_state) noexcept nogil:
    while not is_empty(&am_state.held):
        ship(am_state, (<Aggregate*>am_state.held.next).pe)
    unlink(&am_state.shipper.queued)
    store_relaxed(&am_state.is_holding, False)

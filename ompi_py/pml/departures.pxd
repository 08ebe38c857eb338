"""What the ranks tell each other of their leaving. The engine's lock is held, unless noted."""

from libc.stdint cimport uint8_t, uint64_t

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport HAS_EXITED, HAS_FAILED, HAS_SUBSCRIBED, IS_UNWINDING, Engine, connection
from ompi_py.pml.sending cimport tell_state
from ompi_py.system.atomics cimport fetch_add, load_relaxed, load_relaxed64, store_relaxed, store_relaxed64
from ompi_py.system.linux cimport MILLISECOND, now_ns


cdef inline void alert_waits(Engine* engine) noexcept nogil:
    """Have this rank's waits consult their watcher soon."""
    fetch_add(&engine.departures, 1)
    wake(&engine.mailbox.sleepers)


cdef inline void take_peer_state(Engine* engine, VC* vc, uint8_t state_bits) noexcept nogil:
    cdef uint8_t changes = vc.heard ^ state_bits
    vc.heard = state_bits
    if changes & HAS_FAILED:
        store_relaxed(&engine.has_failed[vc.rank], True)
        fetch_add(&engine.failed_peers, 1)
    if changes & IS_UNWINDING:
        if not engine.unwinding_peers:
            store_relaxed64(&engine.unwinding_since, now_ns())
        store_relaxed(&engine.last_to_unwind, vc.rank)
        fetch_add(&engine.unwinding_peers, 1 if state_bits & IS_UNWINDING else -1)
    store_relaxed(&engine.is_alert, engine.failed_peers or engine.unwinding_peers)
    if changes & HAS_EXITED:
        alert_waits(engine)


cdef inline void subscribe(Engine* engine, int rank) noexcept nogil:
    """See that a rank knows us, and so tells us when it leaves."""
    cdef VC* vc = connection(engine, rank) if engine.connections[rank] == NULL else NULL
    if vc != NULL:
        tell_state(engine, vc, vc.state_bits | HAS_SUBSCRIBED)


cdef inline void tell_all_known(Engine* engine, uint8_t state_bits) noexcept nogil:
    """Tell the peers our state, and any that we get to know later."""
    cdef VC* vc
    cdef int rank
    cdef uint8_t before = engine.state_bits
    engine.state_bits = state_bits
    for rank in range(engine.size):
        vc = engine.connections[rank]
        if vc != NULL and rank != engine.rank:
            tell_state(engine, vc, vc.state_bits & ~before | state_bits)


cdef inline bint polls_beside_unwinding_peer(Engine* engine) noexcept nogil:
    """For each poll, without the lock. Whether they have long kept a peer's exception from getting out."""
    if not load_relaxed(&engine.unwinding_peers):
        return False
    cdef uint64_t now = now_ns(), first = load_relaxed64(&engine.first_poll_ns)
    if now - load_relaxed64(&engine.last_poll_ns) > 1500 * MILLISECOND or first < engine.unwinding_since:
        first = now
    store_relaxed64(&engine.first_poll_ns, first)
    store_relaxed64(&engine.last_poll_ns, now)
    return now - first > <uint64_t>3000 * MILLISECOND

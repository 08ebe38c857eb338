"""The memory that early messages take. The engine's lock is held throughout.

They may take `unexpected_room`, which doubles up to `pml_unexpected_total` while memory is plentiful.
Past it a sender is told IS_FULL and sends its messages by rendezvous, which costs us little and still lets
them match.
"""

from libc.stdint cimport int64_t, uint64_t

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport IS_FULL, Engine
from ompi_py.pml.sending cimport tell_state
from ompi_py.system.atomics cimport store_relaxed
from ompi_py.system.headroom cimport return_free_memory, spare_memory


cdef enum:
    FIRST_ROOM = 16 << 20  # So much is taken without asking the system, and kept for the next burst.


cdef inline void reset_room(Engine* engine) noexcept nogil:
    engine.unexpected_room = min(<uint64_t>FIRST_ROOM, engine.limits.unexpected_total)


cdef inline void hold_back(Engine* engine, VC* vc) noexcept nogil:
    if not vc.state_bits & IS_FULL:
        engine.peers_held += 1
        tell_state(engine, vc, vc.state_bits | IS_FULL)


cdef inline void count_held(Engine* engine, int change) noexcept nogil:
    store_relaxed(&engine.held_messages, engine.held_messages + change)
    if engine.held_messages == 1 and change > 0:
        wake(&engine.mailbox.helper_bell)  # It sees to it that this is no deadlock.


cdef inline void release_peers(Engine* engine) noexcept nogil:
    cdef VC* vc
    cdef int rank
    engine.peers_held = 0
    for rank in range(engine.size):
        vc = engine.connections[rank]
        if vc != NULL and vc.state_bits & IS_FULL:
            tell_state(engine, vc, vc.state_bits & ~IS_FULL)


cdef inline bint widen_room(Engine* engine) noexcept nogil:
    """Most of the spare memory is left to the program."""
    cdef uint64_t wider = min(2 * engine.unexpected_room, engine.limits.unexpected_total)
    if wider <= engine.unexpected_room:
        return False
    if spare_memory(engine.node.size) < 4 * <int64_t>(wider - engine.unexpected_room):
        return False
    engine.unexpected_room = wider
    return True


cdef inline void weigh_in(Engine* engine, VC* vc, uint64_t weight) noexcept nogil:
    cdef uint64_t total = engine.counters.unexpected_bytes + weight
    engine.counters.unexpected_bytes = total
    if total > engine.unexpected_peak:
        engine.unexpected_peak = total
        engine.counters.most_unexpected_bytes = max(engine.counters.most_unexpected_bytes, total)
    if total > engine.unexpected_room and (engine.peers_held or not widen_room(engine)):
        hold_back(engine, vc)


cdef inline void weigh_out(Engine* engine, uint64_t weight) noexcept nogil:
    """The message's memory has been freed."""
    cdef uint64_t total = engine.counters.unexpected_bytes - weight
    engine.counters.unexpected_bytes = total
    if engine.peers_held and total <= engine.unexpected_room // 2:
        release_peers(engine)
    if engine.unexpected_peak > <uint64_t>FIRST_ROOM and total < engine.unexpected_peak // 4:
        return_free_memory()
        engine.unexpected_peak = total
    if total == 0:
        reset_room(engine)

"""Taking in more early messages than the limit allows, where holding their senders back would deadlock.

MPI stores whatever arrives while a rank is inside one of its calls, and holds senders back while it is not.
So do we, once the program has long left the oldest early message where it is, for as long as there is memory.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from posix.time cimport CLOCK_PROCESS_CPUTIME_ID

from ompi_py.compat.cpython_trace cimport probe_python, python_progress
from ompi_py.pml.backpressure cimport release_peers
from ompi_py.pml.engine cimport RTS, WAS_HELD, Unexpected, leave, unexpected_of
from ompi_py.pml.matching cimport Entry
from ompi_py.pml.receiving cimport fetch_held
from ompi_py.system.atomics cimport load_relaxed
from ompi_py.system.caller cimport lock
from ompi_py.system.headroom cimport spare_memory
from ompi_py.system.libmpi cimport mpi4py_calls
from ompi_py.system.linux cimport MILLISECOND, clock_ns, cpu_ns, now_ns
from ompi_py.system.lists cimport ListItem, is_empty


cdef enum:
    INTERVAL = 100 * MILLISECOND
    # Native MPI cannot be told from other compiled code that keeps a core busy, so that takes longer.
    INTERVALS_IN_COMPILED_CODE = 20
    TURNS_IN_COMPILED_CODE = 1024
    BYTES_PER_TURN = 512 << 10  # As in MPI, a program that makes a call now and then takes in little.
    LEAST_DOUBLING = 4 << 20
    RESERVE = 32 << 20


cdef struct Activity:
    int64_t at
    uint64_t oldest  # The serial number of that early message.
    uint32_t turns
    uint32_t python
    int64_t program_cpu


# The helper's alone.
cdef Activity latest
cdef int intervals_in_compiled_code = 0


cdef uint32_t turns_while_blocked(Engine* engine) noexcept nogil:
    """How often the program has been in a call, ours or MPI's, since it last received the oldest message."""
    global latest, intervals_in_compiled_code
    cdef Activity before = latest
    latest = Activity(
        now_ns(), (<Entry*>engine.unexpected.entries.next).serial,
        load_relaxed(&engine.turns) + load_relaxed(&mpi4py_calls), python_progress(),
        clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns()
    )
    if latest.oldest != before.oldest or latest.at - before.at > 10 * <int64_t>INTERVAL:
        intervals_in_compiled_code = 0
        return 0
    if latest.python != before.python or latest.program_cpu - before.program_cpu < INTERVAL // 100:
        intervals_in_compiled_code = 0
    else:
        intervals_in_compiled_code += 1
    if intervals_in_compiled_code == INTERVALS_IN_COMPILED_CODE // 2:
        probe_python()
    if intervals_in_compiled_code < INTERVALS_IN_COMPILED_CODE:
        return latest.turns - before.turns
    intervals_in_compiled_code = 0
    return TURNS_IN_COMPILED_CODE


cdef bint make_room(Engine* engine, uint32_t turns) noexcept nogil:
    cdef int64_t total = engine.counters.unexpected_bytes
    cdef int64_t step = min(max(total, <int64_t>LEAST_DOUBLING), <int64_t>turns * BYTES_PER_TURN)
    if step:
        step = min(step, spare_memory(engine.node.size) // 2 - RESERVE)
    if step > 0:
        engine.unexpected_room = max(engine.unexpected_room, <uint64_t>(total + step))
    return step > 0


cdef void fetch_all_that_fit(Engine* engine) noexcept nogil:
    cdef ListItem* list_item = engine.unexpected.entries.next
    cdef Unexpected* early
    while list_item != &engine.unexpected.entries:
        early = unexpected_of(<Entry*>list_item)
        list_item = list_item.next
        if early.kind == RTS and early.flags & WAS_HELD and early.fetching == NULL:
            if engine.counters.unexpected_bytes > engine.unexpected_room or not fetch_held(engine, early):
                return
    if engine.counters.unexpected_bytes <= engine.unexpected_room:
        release_peers(engine)


cdef void accept_overflow(Engine* engine, Caller* caller) noexcept nogil:
    """For the helper to call again and again while there are `held_messages`."""
    if now_ns() - latest.at < INTERVAL:
        return
    lock(&engine.sink.lock, caller)
    if is_empty(&engine.unexpected.entries):  # Matched probes have taken them.
        latest.at = now_ns()
    elif make_room(engine, turns_while_blocked(engine)) or not engine.peers_held:
        fetch_all_that_fit(engine)
    leave(engine, caller)

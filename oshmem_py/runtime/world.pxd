from libc.stdint cimport uint32_t, uint64_t
cimport cython

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.coll.coll cimport Collectives
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.create cimport Pml
from ompi_py.pml.departures cimport polls_beside_unwinding_peer
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.progress cimport poll_once
from ompi_py.system.atomics cimport full_fence, load_acquire, load_acquire64, load_relaxed, release_fence
from ompi_py.system.caller cimport OK, PEER_FAILED, Caller, Outcome, drop_gil
from oshmem_py.atomic cimport cpu
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime.owners cimport kept_owners, release_owners
from oshmem_py.spml cimport aggregation, am, am_atomics, am_deferred, shm
from oshmem_py.spml.am_protocol cimport AmState, store_bits
from ompi_py.kernels.strided cimport Runs, overlap


cdef struct Route:
    # The components chosen for one PE.
    shm.Neighbour neighbour
    bint copies  # spml shm rather than am.
    bint applies  # atomic cpu rather than am.


cdef class TeamInfo:
    cdef readonly int rank
    cdef readonly int size
    cdef int* pes  # By rank: the number in the world.
    cdef readonly Collectives collectives  # None once the team has been destroyed.


@cython.final
cdef class World:
    cdef readonly int my_pe
    cdef readonly int n_pes
    cdef Engine* engine
    cdef Pml pml
    cdef Route* routes
    cdef AmState* am_state
    cdef bint mixes_paths  # To some PE, puts and atomics go different ways, so a fence has to wait.
    cdef bint lacks_helper  # Other nodes are served only inside our calls, so any read has to poll.
    cdef readonly TeamInfo everyone
    cdef readonly TeamInfo neighbours  # The PEs whose heaps we map.
    cdef list kept
    cdef uint32_t any_turn  # See wait_until.pxd.

    cdef int check(self, str call, Outcome outcome, object buffers) except -1
    cdef int keep(self, object buffers) except -1
    cdef int let_go(self) except -1


cdef World current  # None unless OpenSHMEM is running.
# For threads without the GIL, under which `finalize` or `destroy` must free nothing.
cdef World latest  # The last that has run. No World is ever freed.
cdef uint32_t compiled_collectives  # How many are under way. Each counts itself before it looks at its team.

cdef Outcome check_read(
    World world, int pe, const Place* source, const void* value, size_t size
) noexcept nogil
cdef int refuse_call(str call) except -1
cdef int refuse(World world, str call, object kind, str problem) except -1


cdef inline World running(str call):
    if current is None or load_relaxed(&current.engine.failure):
        refuse_call(call)
    return current


cdef inline bint is_alert(World world) noexcept nogil:
    return load_relaxed(&world.engine.is_alert)


cdef inline bint has_failed(World world, int pe) noexcept nogil:
    return is_alert(world) and load_relaxed(&world.engine.has_failed[pe])


cdef inline bint polls_in_vain(World world) noexcept nogil:
    """Any PE could be the one that is to store what this one is looking for."""
    cdef Engine* engine = world.engine
    return is_alert(world) and (load_acquire(&engine.failed_peers) or polls_beside_unwinding_peer(engine))


cdef inline Outcome after_read(
    World world, Outcome outcome, int pe, const Place* source, const void* value, size_t size
) noexcept nogil:
    return check_read(world, pe, source, value, size) if is_alert(world) and outcome == OK else outcome


cdef inline bint is_in_its_own_way(
    World world, int pe, const Place* symmetric, const char* local, size_t size
) noexcept nogil:
    """Frames would overwrite a source that overlaps its target, so under any spml that is a copy."""
    cdef const shm.Neighbour* neighbour = &world.routes[pe].neighbour
    return neighbour.mailbox != NULL and overlap(shm.address_on(neighbour, symmetric), size, local, size)


cdef inline Outcome put(
    World world, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil:
    if has_failed(world, pe):
        return PEER_FAILED
    if size > LONG_COPY:
        drop_gil(caller)
    cdef Outcome outcome
    if not world.routes[pe].copies:
        if aggregation.is_small(world.am_state, size):
            return aggregation.put(world.am_state, caller, pe, target, source, size, NULL)
        if not is_in_its_own_way(world, pe, target, source, size):
            return am.put(world.am_state, caller, pe, target, source, size)
        outcome = quiet(world, caller)
        if outcome != OK:
            return outcome
    shm.put(&world.routes[pe].neighbour, target, source, size)
    return OK


cdef inline Outcome get(
    World world, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    if size > LONG_COPY:
        drop_gil(caller)
    cdef Outcome outcome
    if not world.routes[pe].copies:
        if not is_in_its_own_way(world, pe, source, target, size):
            outcome = am.get(world.am_state, caller, pe, target, source, size)
            return after_read(world, outcome, pe, source, target, size)
        outcome = quiet(world, caller)
        if outcome != OK:
            return outcome
    shm.get(&world.routes[pe].neighbour, target, source, size)
    return after_read(world, poll(world, caller) if world.lacks_helper else OK, pe, source, target, size)


cdef inline Outcome put_nbi(
    World world, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil:
    """Like the other nonblocking forms, it may go on using the local buffer until the next quiet."""
    if (
        world.routes[pe].copies
        or aggregation.is_small(world.am_state, size)
        or has_failed(world, pe)
        or is_in_its_own_way(world, pe, target, source, size)
    ):
        return put(world, caller, pe, target, source, size)
    return am_deferred.put_nbi(world.am_state, caller, pe, target, source, size, NULL)


cdef inline Outcome get_nbi(
    World world, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    if world.routes[pe].copies or is_in_its_own_way(world, pe, source, target, size):
        return get(world, caller, pe, target, source, size)
    if aggregation.is_small(world.am_state, size):
        return aggregation.get_nbi(world.am_state, caller, pe, target, source, size)
    return am_deferred.get_nbi(world.am_state, caller, pe, target, source, size)


cdef inline bint takes_long(Runs runs) noexcept nogil:
    return runs.count * max(runs.size, <size_t>64) > LONG_COPY  # Each run may cost a cache line.


cdef inline Outcome put_runs(
    World world, Caller* caller, int pe, const Place* target, const char* source, Runs runs
) noexcept nogil:
    """There is at least one run, of at least one byte."""
    if has_failed(world, pe):
        return PEER_FAILED
    if takes_long(runs):
        drop_gil(caller)
    if not world.routes[pe].copies:
        return am_deferred.put_runs(world.am_state, caller, pe, target, source, runs)
    shm.put_runs(&world.routes[pe].neighbour, target, source, runs)
    return OK


cdef inline Outcome get_runs_nbi(
    World world, Caller* caller, int pe, char* target, const Place* source, Runs runs
) noexcept nogil:
    """As `put_runs`. `target` may be written until `await_gets` has succeeded, or the next quiet."""
    if takes_long(runs):
        drop_gil(caller)
    if not world.routes[pe].copies:
        return am_deferred.get_runs_nbi(world.am_state, caller, pe, target, source, runs)
    shm.get_runs(&world.routes[pe].neighbour, target, source, runs)
    return poll(world, caller) if world.lacks_helper else OK


cdef inline Outcome await_gets(World world, Caller* caller, int pe) noexcept nogil:
    return OK if world.routes[pe].copies else am.await_answers(world.am_state, caller)


cdef inline bint polls_before(World world, int pe, cpu.Amo amo) noexcept nogil:
    """Whether a fetching atomic on this node is a read that `poll` goes with."""
    return world.lacks_helper or (amo == cpu.FETCH and pe == world.my_pe)


cdef inline Outcome after_atomic(
    World world, Outcome outcome, int pe, cpu.Amo amo, const Place* word, uint64_t operand,
    uint64_t comparand, const uint64_t* old
) noexcept nogil:
    """One that has changed nothing is a read."""
    if not is_alert(world) or old == NULL or outcome != OK:
        return outcome
    cdef bint is_read = amo == cpu.FETCH or (amo == cpu.ADD and operand == 0)
    is_read |= amo == cpu.COMPARE_SWAP and old[0] != comparand
    return check_read(world, pe, word, old, sizeof(uint64_t)) if is_read else OK


cdef inline Outcome atomic(
    World world, Caller* caller, int pe, cpu.Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, uint64_t* old
) noexcept nogil:
    """`old` is NULL if the old value is not wanted."""
    cdef const Route* route = &world.routes[pe]
    cdef Outcome outcome
    if amo != cpu.FETCH and has_failed(world, pe):
        return PEER_FAILED
    if not route.applies:
        outcome = am_atomics.request(world.am_state, caller, pe, amo, word, width, operand, comparand, old)
        return after_atomic(world, outcome, pe, amo, word, operand, comparand, old)
    if old != NULL and polls_before(world, pe, amo):
        outcome = poll(world, caller)
        if outcome != OK:
            return outcome
    cdef uint64_t found = cpu.apply(amo, shm.address_on(&route.neighbour, word), width, operand, comparand)
    if amo != cpu.FETCH:
        wake_memory_watchers(route.neighbour.mailbox)
    if old != NULL:
        old[0] = found
    return after_atomic(world, OK, pe, amo, word, operand, comparand, old)


cdef inline Outcome atomic_nbi(
    World world, Caller* caller, int pe, cpu.Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, char* fetched
) noexcept nogil:
    cdef uint64_t old = 0
    if not world.routes[pe].applies:
        return am_atomics.request_nbi(
            world.am_state, caller, pe, amo, word, width, operand, comparand, fetched
        )
    cdef Outcome outcome = atomic(world, caller, pe, amo, word, width, operand, comparand, &old)
    if outcome == OK:
        store_bits(fetched, old, width)
    return outcome


cdef inline void end_burst(World world, Caller* caller) noexcept nogil:
    if aggregation.is_in_burst(world.am_state):
        aggregation.end_burst(world.am_state, caller)


cdef inline Outcome notify(
    World world, Caller* caller, int pe, cpu.Amo amo, const Place* word, size_t width, uint64_t value
) noexcept nogil:
    """An atomic that its PE is waiting for, and that is therefore never held."""
    cdef Outcome outcome = atomic(world, caller, pe, amo, word, width, value, 0, NULL)
    if not world.routes[pe].applies:
        end_burst(world, caller)
    return outcome


cdef inline Outcome put_signal(
    World world, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    const Place* signal, cpu.Amo amo, uint64_t value
) noexcept nogil:
    cdef const Route* route = &world.routes[pe]
    cdef am_deferred.TrailingAtomic trailing
    if not (route.copies or route.applies) and size and aggregation.is_small(world.am_state, size):
        if has_failed(world, pe):
            return PEER_FAILED
        trailing = am_atomics.trailing_atomic(pe, amo, signal, sizeof(uint64_t), value)
        return aggregation.put(world.am_state, caller, pe, target, source, size, &trailing)
    cdef Outcome outcome = put(world, caller, pe, target, source, size) if size else OK
    if outcome == OK and route.applies and not route.copies:
        outcome = quiet(world, caller)  # The signal would overtake the frames.
    if outcome == OK:
        outcome = notify(world, caller, pe, amo, signal, sizeof(uint64_t), value)
    return outcome


cdef inline Outcome put_signal_nbi(
    World world, Caller* caller, int pe, const Place* target, const char* source, size_t size,
    const Place* signal, cpu.Amo amo, uint64_t value
) noexcept nogil:
    cdef const Route* route = &world.routes[pe]
    cdef bint is_at_once = route.copies or route.applies or aggregation.is_small(world.am_state, size)
    if is_at_once or is_in_its_own_way(world, pe, target, source, size):
        return put_signal(world, caller, pe, target, source, size, signal, amo, value)
    cdef am_deferred.TrailingAtomic trailing = am_atomics.trailing_atomic(
        pe, amo, signal, sizeof(uint64_t), value
    )
    return am_deferred.put_nbi(world.am_state, caller, pe, target, source, size, &trailing)


cdef inline Outcome poll(World world, Caller* caller) noexcept nogil:
    """Goes with a read on this node that the program may be repeating until another node has written."""
    return OK if world.engine.remote == NULL else poll_once(world.engine, caller)


cdef inline Outcome fetch_own(World world, Caller* caller, const Place* word, uint64_t* seen) noexcept nogil:
    cdef Outcome outcome = poll(world, caller)
    seen[0] = load_acquire64(<uint64_t*>word.address)
    return after_read(world, outcome, world.my_pe, word, seen, sizeof(uint64_t))


cdef inline bint is_quiet(World world) noexcept nogil:
    """All of a quiet, unless frames or arrays are outstanding."""
    full_fence()
    return not (load_acquire(&world.am_state.needs_quiet) | load_relaxed(&kept_owners))


cdef inline Outcome quiet(World world, Caller* caller) noexcept nogil:
    """All contexts share one stream to each PE, so this completes them all."""
    if is_quiet(world):
        return OK
    cdef Outcome outcome = am.quiet(world.am_state, caller)
    if outcome == OK and load_relaxed(&kept_owners):
        release_owners(world.am_state, caller)
    return outcome


cdef inline Outcome fence(World world, Caller* caller) noexcept nogil:
    release_fence()  # Pairs with the acquire of whoever sees a later store.
    end_burst(world, caller)
    return quiet(world, caller) if world.mixes_paths else OK

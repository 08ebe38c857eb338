from libc.stdint cimport uint64_t
cimport cython

from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.coll.coll cimport Collectives
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport full_fence, load_relaxed, release_fence
from ompi_py.system.caller cimport OK, Caller, Outcome, drop_gil
from oshmem_py.atomic cimport am as atomic_am
from oshmem_py.atomic cimport cpu
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.spml cimport am, shm
from oshmem_py.spml.am_protocol cimport Messenger


cdef struct Route:
    # The components chosen for one PE.
    shm.Neighbour neighbour
    bint copies  # spml shm rather than am.
    bint applies  # atomic cpu rather than am.


@cython.final
cdef class World:
    cdef readonly int my_pe
    cdef readonly int n_pes
    cdef Engine* engine
    cdef Pml pml
    cdef Route* routes
    cdef Messenger* messenger
    cdef bint mixes_paths  # To some PE, puts and atomics go different ways, so a fence has to wait.
    cdef Collectives collectives

    cdef int check(self, str call, Outcome outcome, object buffers) except -1


cdef World current  # None unless OpenSHMEM is running.

cdef int refuse_call(str call) except -1


cdef inline World running(str call):
    if current is None or load_relaxed(&current.engine.failure):
        refuse_call(call)
    return current


cdef inline Outcome put(
    World world, Caller* caller, int pe, const Place* target, const char* source, size_t size
) noexcept nogil:
    if size > LONG_COPY:
        drop_gil(caller)
    if not world.routes[pe].copies:
        return am.put(world.messenger, caller, pe, target, source, size)
    shm.put(&world.routes[pe].neighbour, target, source, size)
    return OK


cdef inline Outcome get(
    World world, Caller* caller, int pe, char* target, const Place* source, size_t size
) noexcept nogil:
    if size > LONG_COPY:
        drop_gil(caller)
    if not world.routes[pe].copies:
        return am.get(world.messenger, caller, pe, target, source, size)
    shm.get(&world.routes[pe].neighbour, target, source, size)
    return OK


cdef inline Outcome atomic(
    World world, Caller* caller, int pe, cpu.Amo amo, const Place* word, size_t width, uint64_t operand,
    uint64_t comparand, uint64_t* old
) noexcept nogil:
    """`old` is NULL if the old value is not wanted."""
    cdef const Route* route = &world.routes[pe]
    if not route.applies:
        return atomic_am.request(world.messenger, caller, pe, amo, word, width, operand, comparand, old)
    cdef uint64_t found = cpu.apply(amo, shm.address_on(&route.neighbour, word), width, operand, comparand)
    if amo != cpu.FETCH:
        wake_memory_watchers(route.neighbour.mailbox)
    if old != NULL:
        old[0] = found
    return OK


cdef inline Outcome quiet(World world, Caller* caller) noexcept nogil:
    full_fence()
    return am.quiet(world.messenger, caller) if load_relaxed(&world.messenger.needs_quiet) else OK


cdef inline Outcome fence(World world, Caller* caller) noexcept nogil:
    release_fence()  # Pairs with the acquire of whoever sees a later store.
    return quiet(world, caller) if world.mixes_paths else OK

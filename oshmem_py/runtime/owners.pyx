"""Keeping Numba's arrays alive while nonblocking operations use them, as `World.keep` does Python's.

An array is entered after its operation has begun, with the epoch by whose end that is complete. Dropping a
reference may take the GIL, so only the program's threads do it, and under no lock.
"""

from libc.stdlib cimport realloc

from ompi_py.system.atomics cimport load_acquire, load_relaxed, store_relaxed
from ompi_py.system.caller cimport Lock, lock, unlock
from oshmem_py.spml.answers cimport close_epoch, is_over


cdef enum:
    RECENT = 4  # A loop mostly fills the same few arrays, and each needs only one reference.


cdef struct Kept:
    Owner owner
    uint32_t epoch


cdef Lock guard
cdef Kept* kept = NULL
cdef size_t room = 0
kept_owners = 0


cdef bint has_room() noexcept nogil:
    global kept, room
    cdef Kept* longer = <Kept*>realloc(kept, (2 * room + 64) * sizeof(Kept)) if kept_owners == room else NULL
    if longer != NULL:
        kept, room = longer, 2 * room + 64
    return kept_owners < room


cdef void keep_owner(AmState* am_state, Caller* caller, const Owner* owner) noexcept nogil:
    """If there is no memory to note it, it is kept for good."""
    cdef uint32_t index
    if not load_acquire(&am_state.unanswered):
        return
    lock(&guard, caller)
    cdef uint32_t count = kept_owners, epoch = load_relaxed(&am_state.epoch)
    for index in range(count - min(count, <uint32_t>RECENT), count):
        if kept[index].owner.memory == owner.memory:
            kept[index].epoch = epoch
            unlock(&guard)
            return
    owner.retain(owner.memory)
    if has_room():
        kept[count] = Kept(owner[0], epoch)
        store_relaxed(&kept_owners, count + 1)
    unlock(&guard)
    # A program that learns of completion by signals never calls quiet. Doubling keeps the cost in proportion.
    if count & (count - 1) == 0 and count and not load_relaxed(&am_state.engine.failure):
        lock(&am_state.engine.sink.lock, caller)
        close_epoch(am_state)
        unlock(&am_state.engine.sink.lock)
        release_owners(am_state, caller)


cdef void release_owners(AmState* am_state, Caller* caller) noexcept nogil:
    """Those that no operation uses any more."""
    cdef Owner owner
    cdef uint32_t index = 0
    while True:
        lock(&guard, caller)
        if load_acquire(&am_state.unanswered):
            while index < kept_owners and not is_over(am_state, kept[index].epoch):
                index += 1
        if index >= kept_owners:
            unlock(&guard)
            return
        owner = kept[index].owner
        store_relaxed(&kept_owners, kept_owners - 1)
        kept[index] = kept[kept_owners]
        unlock(&guard)
        owner.release(owner.memory)

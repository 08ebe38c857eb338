"""Queues of posted receives and of unexpected messages, searched in constant time.

Entries stand in one list, oldest first, and most searches end within its first few. Only a search that goes
further builds a hash index, over the entries that the index lacks; so traffic that arrives in order never
hashes. Messages have an index per shape of pattern. Receives have one, under their own keys, which is
probed once per shape. Without memory for an index, the list is searched to its end.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from ompi_py.system.atomics cimport prefetch
from ompi_py.system.lists cimport make_empty
from ompi_py.system.memory cimport PoolItem, allocate_table


cdef enum:
    SHORT_SEARCH = 8
    FIRST_CAPACITY = 64
    SCOUTED = 16  # Entries ahead of the one being filed, so that their cache misses overlap.


cdef void open_queue(MatchQueue* queue) noexcept nogil:
    """`queue` is zeroed memory."""
    make_empty(&queue.entries)


cdef inline Key blur(const Key* key, int shape) noexcept nogil:
    return Key(key.context, ANY if shape & 1 else key.source, ANY if shape & 2 else key.tag)


cdef inline uint64_t hash_of(const Key* key) noexcept nogil:
    cdef uint64_t mixed = key.context * 0xD6E8FEB86659FD93ULL
    mixed = (mixed ^ (<uint64_t><uint32_t>key.source << 32 | <uint32_t>key.tag)) * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    return mixed ^ mixed >> 32


cdef inline void fetch_owner(const Entry* entry) noexcept nogil:
    """Whoever takes an entry also reads the fields around it. Let those cache misses overlap."""
    cdef int line
    for line in range(4):
        prefetch(<const char*>entry - sizeof(PoolItem) + 64 * line)


cdef Slot* find_slot(const Index* index, int shape, const Key* key) noexcept nogil:
    """The slot that holds the key, or else the empty one where it belongs, with its hash filled in."""
    cdef uint64_t hash = hash_of(key)
    cdef size_t place = hash & (index.capacity - 1)
    cdef Slot* slot = &index.slots[place]
    cdef Key filed
    while slot.oldest != NULL:
        if slot.hash == hash:
            fetch_owner(slot.oldest)
            filed = blur(&slot.oldest.key, shape)
            if filed.context == key.context and filed.source == key.source and filed.tag == key.tag:
                return slot
        place = (place + 1) & (index.capacity - 1)
        slot = &index.slots[place]
    slot.hash = hash
    return slot


cdef bint grow(Index* index) noexcept nogil:
    cdef size_t old, place, capacity = max(2 * index.capacity, <size_t>FIRST_CAPACITY)
    cdef Slot* slots = <Slot*>allocate_table(capacity * sizeof(Slot))
    if slots == NULL:
        return False
    for old in range(index.capacity):
        if index.slots[old].oldest != NULL:
            place = index.slots[old].hash & (capacity - 1)
            while slots[place].oldest != NULL:
                place = (place + 1) & (capacity - 1)
            slots[place] = index.slots[old]
    free(index.slots)
    index.slots = slots
    index.capacity = capacity
    return True


cdef void vacate(Index* index, Slot* slot) noexcept nogil:
    """Empty a slot, moving back the later ones that a probe could no longer reach."""
    cdef size_t mask = index.capacity - 1, hole = slot - index.slots, place = (hole + 1) & mask
    while index.slots[place].oldest != NULL:
        if (place - index.slots[place].hash) & mask >= (place - hole) & mask:
            index.slots[hole] = index.slots[place]
            hole = place
        place = (place + 1) & mask
    index.slots[hole].oldest = NULL
    index.used -= 1


cdef inline ListItem* scout_slot(MatchQueue* queue, int shape, ListItem* list_item) noexcept nogil:
    """Fetch what filing this entry will touch. Returns the next entry, or stays at the list's head."""
    cdef Index* index = &queue.indexes[shape]
    if list_item == &queue.entries:
        return list_item
    cdef Key key = blur(&(<Entry*>list_item).key, shape)
    if index.capacity:
        prefetch(&index.slots[hash_of(&key) & (index.capacity - 1)])
    prefetch(&(<Entry*>list_item).twins[shape])
    return list_item.next


cdef bint file_newcomers(MatchQueue* queue, int shape) noexcept nogil:
    """Bring an index up to date. The queue is not empty."""
    cdef Index* index = &queue.indexes[shape]
    cdef ListItem* list_item = &queue.entries
    cdef Entry* entry
    cdef Slot* slot
    cdef Key key
    if (<Entry*>list_item.next).serial >= index.filed_below:
        list_item = list_item.next  # All are new. Walking back would cost a cache miss for each.
    while list_item.previous != &queue.entries and (<Entry*>list_item.previous).serial >= index.filed_below:
        list_item = list_item.previous
    cdef ListItem* scout = list_item
    for _ in range(SCOUTED):
        scout = scout_slot(queue, shape, scout)
    while list_item != &queue.entries:
        scout = scout_slot(queue, shape, scout)
        if 2 * index.used >= index.capacity and not grow(index):
            return False
        entry = <Entry*>list_item
        key = blur(&entry.key, shape)
        slot = find_slot(index, shape, &key)
        if slot.oldest == NULL:
            make_empty(&entry.twins[shape])
            slot.oldest = entry
            index.used += 1
        else:
            append(&slot.oldest.twins[shape], &entry.twins[shape])
        index.filed_below = entry.serial + 1
        queue.filed_below = max(queue.filed_below, index.filed_below)
        list_item = list_item.next
    return True


cdef void unfile(MatchQueue* queue, Entry* entry) noexcept nogil:
    cdef int shape
    cdef Key key
    cdef Slot* slot
    cdef ListItem* twins
    for shape in range(SHAPES):
        if entry.serial >= queue.indexes[shape].filed_below:
            continue
        key = blur(&entry.key, shape)
        slot = find_slot(&queue.indexes[shape], shape, &key)
        twins = &entry.twins[shape]
        if is_empty(twins):
            vacate(&queue.indexes[shape], slot)
        elif slot.oldest == entry:
            slot.oldest = <Entry*>(<char*>twins.next - (<char*>twins - <char*>entry))
        unlink(twins)


cdef ListItem* scan(MatchQueue* queue, const Key* key, bint key_is_pattern, size_t most) noexcept nogil:
    """The first match, the list's head if there is none, or NULL if `most` entries did not settle it."""
    cdef ListItem* list_item = queue.entries.next
    cdef const Key* other
    while list_item != &queue.entries:
        other = &(<Entry*>list_item).key
        if matches(key, other) if key_is_pattern else matches(other, key):
            break
        most -= 1
        if most == 0:
            return NULL
        list_item = list_item.next
    return list_item


cdef bint settle_by_scan(
    MatchQueue* queue, const Key* key, bint key_is_pattern, int shape, Entry** found
) noexcept nogil:
    """False if the answer is to be looked up in the shape's index, which is then up to date."""
    cdef ListItem* list_item = scan(queue, key, key_is_pattern, SHORT_SEARCH)
    if list_item == NULL:
        if file_newcomers(queue, shape):
            return False
        list_item = scan(queue, key, key_is_pattern, <size_t>-1)
    found[0] = NULL if list_item == &queue.entries else <Entry*>list_item
    return True


cdef Entry* search_messages(MatchQueue* queue, const Key* pattern) noexcept nogil:
    cdef Entry* found = NULL
    cdef int shape = (pattern.source == ANY) + 2 * (pattern.tag == ANY)
    if settle_by_scan(queue, pattern, True, shape, &found):
        return found
    found = find_slot(&queue.indexes[shape], shape, pattern).oldest
    if found != NULL:  # Its taker unlinks it.
        prefetch(found.order.next)
        prefetch(found.order.previous)
    return found


cdef Entry* search_receives(MatchQueue* queue, const Key* message) noexcept nogil:
    cdef Entry* found = NULL
    cdef Entry* candidate
    cdef Key pattern
    cdef int shape
    if settle_by_scan(queue, message, False, 0, &found):
        return found
    for shape in range(SHAPES):
        pattern = blur(message, shape)
        candidate = find_slot(&queue.indexes[0], 0, &pattern).oldest
        if candidate != NULL and (found == NULL or candidate.serial < found.serial):
            found = candidate
    return found

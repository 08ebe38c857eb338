from libc.stdint cimport int32_t, uint64_t

from ompi_py.system.lists cimport ListItem, append, is_empty, unlink


cdef enum:
    ANY = -1  # The wildcard, for source and tag alike. MPI's own values are translated at the API.
    # A shape says which fields of a key are wildcards: 1 for the source, plus 2 for the tag.
    SHAPES = 4


cdef struct Key:
    uint64_t context
    int32_t source
    int32_t tag


cdef struct Entry:
    ListItem order
    Key key
    uint64_t serial
    ListItem twins[SHAPES]  # By index: a ring of the entries filed under the same key, oldest first.


cdef struct Slot:
    uint64_t hash
    Entry* oldest


cdef struct Index:
    Slot* slots
    size_t capacity  # Zero or a power of two.
    size_t used
    uint64_t filed_below  # Entries with a lower serial are in this index.


cdef struct MatchQueue:
    # Holds either receives, whose keys may have wildcards, or messages, whose keys do not.
    ListItem entries
    uint64_t next_serial
    uint64_t filed_below  # The greatest of its indexes'.
    Index indexes[SHAPES]


cdef void open_queue(MatchQueue* queue) noexcept nogil
cdef Entry* search_receives(MatchQueue* queue, const Key* message) noexcept nogil
cdef Entry* search_messages(MatchQueue* queue, const Key* pattern) noexcept nogil
cdef void unfile(MatchQueue* queue, Entry* entry) noexcept nogil


cdef inline bint matches(const Key* pattern, const Key* message) noexcept nogil:
    return (
        pattern.context == message.context
        and (pattern.source == message.source or pattern.source == ANY)
        and (pattern.tag == message.tag or pattern.tag == ANY)
    )


cdef inline void push(MatchQueue* queue, Entry* entry) noexcept nogil:
    entry.serial = queue.next_serial
    queue.next_serial += 1
    append(&queue.entries, &entry.order)


cdef inline void remove(MatchQueue* queue, Entry* entry) noexcept nogil:
    unlink(&entry.order)
    if entry.serial < queue.filed_below:
        unfile(queue, entry)


cdef inline Entry* find_receive(MatchQueue* receives, const Key* message) noexcept nogil:
    """The oldest receive that matches the message, or NULL."""
    cdef Entry* oldest = <Entry*>receives.entries.next
    if is_empty(&receives.entries):
        return NULL
    return oldest if matches(&oldest.key, message) else search_receives(receives, message)


cdef inline Entry* find_message(MatchQueue* messages, const Key* pattern) noexcept nogil:
    """The oldest message that the pattern matches, or NULL."""
    cdef Entry* oldest = <Entry*>messages.entries.next
    if is_empty(&messages.entries):
        return NULL
    return oldest if matches(pattern, &oldest.key) else search_messages(messages, pattern)

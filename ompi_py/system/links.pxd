"""Intrusive lists: an item holds its own link, so adding and removing it never allocate."""


cdef struct Link:
    # A circular, doubly linked list. The list itself is a Link that belongs to no item.
    Link* next
    Link* previous


cdef inline void make_empty(Link* head) noexcept nogil:
    head.next = head
    head.previous = head


cdef inline bint is_empty(const Link* head) noexcept nogil:
    return head.next == head


cdef inline void append(Link* head, Link* item) noexcept nogil:
    item.next = head
    item.previous = head.previous
    head.previous.next = item
    head.previous = item


cdef inline void unlink(Link* item) noexcept nogil:
    """Leaves the item linked to itself, so `is_empty(item)` tells that it is in no list."""
    item.previous.next = item.next
    item.next.previous = item.previous
    make_empty(item)


cdef inline void move_all(Link* target, Link* source) noexcept nogil:
    """Make `target`, which need not be initialised, the list that `source` was, and empty `source`."""
    append(source, target)
    unlink(source)

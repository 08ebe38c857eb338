"""Intrusive lists: an item holds its own link, so adding and removing it never allocate."""


cdef struct ListItem:
    # A circular, doubly linked list. The list itself is a ListItem that belongs to no item.
    ListItem* next
    ListItem* previous


cdef inline void make_empty(ListItem* head) noexcept nogil:
    head.next = head
    head.previous = head


cdef inline bint is_empty(const ListItem* head) noexcept nogil:
    return head.next == head


cdef inline void append(ListItem* head, ListItem* item) noexcept nogil:
    item.next = head
    item.previous = head.previous
    head.previous.next = item
    head.previous = item


cdef inline void unlink(ListItem* item) noexcept nogil:
    """Leaves the item linked to itself, so `is_empty(item)` tells that it is in no list."""
    item.previous.next = item.next
    item.next.previous = item.previous
    make_empty(item)


cdef inline void move_all(ListItem* target, ListItem* source) noexcept nogil:
    """Make `target`, which need not be initialised, the list that `source` was, and empty `source`."""
    append(source, target)
    unlink(source)

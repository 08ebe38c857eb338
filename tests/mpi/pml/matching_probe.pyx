"""A match queue whose entries go by number. A key is (context, source, tag)."""

from libc.stdlib cimport calloc, free

from ompi_py.pml cimport matching
from ompi_py.pml.matching cimport Entry, Key, MatchQueue


cdef Key key_of(tuple fields):
    return Key(fields[0], fields[1], fields[2])


cdef class Queue:
    """An entry may be pushed again once it is removed, and keeps its old contents, as a pool's items do."""

    cdef MatchQueue queue
    cdef Entry* entries
    cdef bint holds_receives

    def __cinit__(self, bint holds_receives, size_t capacity):
        self.holds_receives = holds_receives
        self.entries = <Entry*>calloc(capacity, sizeof(Entry))
        assert self.entries != NULL
        matching.open_queue(&self.queue)

    def __dealloc__(self):
        for shape in range(matching.SHAPES):
            free(self.queue.indexes[shape].slots)
        free(self.entries)

    def push(self, size_t number, tuple key):
        self.entries[number].key = key_of(key)
        matching.push(&self.queue, &self.entries[number])

    def remove(self, size_t number):
        matching.remove(&self.queue, &self.entries[number])

    def find(self, tuple key):
        cdef Key wanted = key_of(key)
        cdef Entry* found
        if self.holds_receives:
            found = matching.find_receive(&self.queue, &wanted)
        else:
            found = matching.find_message(&self.queue, &wanted)
        return None if found == NULL else found - self.entries

    def keys_indexed(self):
        """By shape of pattern."""
        return [self.queue.indexes[shape].used for shape in range(matching.SHAPES)]

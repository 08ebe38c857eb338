"""Raising glibc's dynamic mmap threshold, in the way that any program does which frees a long block.

Checked on glibc 2.36, where a ping-pong of pickled 1 MiB arrays takes 1.75 times as long without it. With any
other allocator, or a threshold that the user has set, it costs one unused allocation for each new size.
"""

from libc.stdlib cimport free, malloc


cdef enum:
    LEAST_MAPPED = 128 << 10
    MOST_KEPT_BY_MALLOC = 31 << 20


cdef extern from *:
    "static void *volatile heap_probe;"  # Or the compiler would drop the pair of calls.
    void* heap_probe


cdef size_t heap_serves = 0


cdef void prepare_heap(size_t size) noexcept:
    """See that the next pickle of this size reuses memory, instead of faulting in fresh pages.

    glibc maps each long block afresh until one as long has been freed. pickle's blocks never teach it, since
    they shrink first. So we free one, untouched, that would hold all the copies of a message.
    """
    global heap_serves, heap_probe
    if size >= <size_t>LEAST_MAPPED and heap_serves < min(3 * size, <size_t>MOST_KEPT_BY_MALLOC):
        heap_serves = min(4 * size, <size_t>MOST_KEPT_BY_MALLOC)
        heap_probe = malloc(heap_serves)
        free(heap_probe)

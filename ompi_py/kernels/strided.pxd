"""Strided data: equal runs of bytes at a fixed distance. Packed, they lie end to end."""

from libc.stdint cimport UINT64_MAX, int64_t, uint64_t
from libc.string cimport memmove

from ompi_py.kernels.copy cimport move_bytes


cdef struct Runs:
    size_t count
    size_t size  # Of one run. Like the strides it is in bytes.
    Py_ssize_t target_stride
    Py_ssize_t source_stride


cdef struct Spread:
    # Where a message's bytes lie, in terms that another process can follow.
    uint64_t address  # Of the first run.
    uint64_t run
    int64_t stride


cdef inline Spread without_gaps(uint64_t address) noexcept nogil:
    return Spread(address, UINT64_MAX, 0)


cdef inline bint has_gaps(const Spread* spread) noexcept nogil:
    return spread.run != UINT64_MAX


cdef inline size_t span(const Runs runs, size_t stride) noexcept nogil:
    """From the first run's start to the last one's end, for a stride that is positive."""
    return (runs.count - 1) * stride + runs.size if runs.count else 0


cdef inline bint overlap(const char* one, size_t size, const char* other, size_t other_size) noexcept nogil:
    return <size_t>one < <size_t>other + other_size and <size_t>other < <size_t>one + size


cdef inline void move_items(char* target, const char* source, const Runs runs, size_t size) noexcept nogil:
    """`size` is a constant wherever this is inlined, which makes each move one load and one store."""
    cdef Py_ssize_t run
    for run in range(<Py_ssize_t>runs.count):
        memmove(target + run * runs.target_stride, source + run * runs.source_stride, size)


cdef inline void move_runs(char* target, const char* source, const Runs runs) noexcept nogil:
    cdef Py_ssize_t run
    if runs.size == 8:
        move_items(target, source, runs, 8)
    elif runs.size == 4:
        move_items(target, source, runs, 4)
    elif runs.size == 16:
        move_items(target, source, runs, 16)
    elif runs.size == 2:
        move_items(target, source, runs, 2)
    elif runs.size == 1:
        move_items(target, source, runs, 1)
    else:
        for run in range(<Py_ssize_t>runs.count):
            move_bytes(target + run * runs.target_stride, source + run * runs.source_stride, runs.size)


cdef inline char* run_at(const char* first, Py_ssize_t index, Py_ssize_t stride) noexcept nogil:
    return <char*>(<size_t>first + index * stride)  # The first may be null, as in a datatype of addresses.


cdef inline void pack(
    char* packed, const char* strided, size_t run, Py_ssize_t stride, size_t start, size_t size
) noexcept nogil:
    """Gather the `size` bytes that begin at `start` of the packed form, which may cut runs at either end."""
    cdef size_t head = min(size, (run - start % run) % run), whole = (size - head) // run
    cdef size_t first = (start + head) // run, done = head + whole * run
    move_bytes(packed, run_at(strided, start // run, stride) + start % run, head)
    move_runs(packed + head, run_at(strided, first, stride), Runs(whole, run, run, stride))
    move_bytes(packed + done, run_at(strided, first + whole, stride), size - done)


cdef inline void unpack(
    char* strided, const char* packed, size_t run, Py_ssize_t stride, size_t start, size_t size
) noexcept nogil:
    """The reverse of `pack`."""
    cdef size_t head = min(size, (run - start % run) % run), whole = (size - head) // run
    cdef size_t first = (start + head) // run, done = head + whole * run
    move_bytes(run_at(strided, start // run, stride) + start % run, packed, head)
    move_runs(run_at(strided, first, stride), packed + head, Runs(whole, run, stride, run))
    move_bytes(run_at(strided, first + whole, stride), packed + done, size - done)

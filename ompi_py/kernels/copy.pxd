"""Copying payloads."""

from libc.string cimport memcpy, memmove


cdef extern from "ompi_py/kernels/copy.h" nogil:
    const bint CAN_BYPASS_CACHES "OMPI_PY_CAN_BYPASS_CACHES"
    void copy_bypassing_caches "ompi_py_copy_bypassing_caches"(char* target, const char* source, size_t size)
    void copy_block "ompi_py_copy_block"(char* target, const char* source, size_t size)


cdef enum:
    # A caller drops the GIL before it moves more than this: some microseconds of copying.
    LONG_COPY = 128 << 10


cdef inline void copy_bytes(char* target, const char* source, size_t size) noexcept nogil:
    """memcpy, without the call for the few bytes that latency is made of. Nothing is read if size is 0."""
    if size > 16:
        copy_block(target, source, size)
    elif size == 8:
        memcpy(target, source, 8)
    elif size > 8:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size == 4:
        memcpy(target, source, 4)
    elif size > 0:
        memcpy(target, source, size)


cdef inline void move_bytes(char* target, const char* source, size_t size) noexcept nogil:
    """The same for ranges that may overlap. A word is stored whole, so it can serve as a flag."""
    if size == 8:
        memmove(target, source, 8)
    elif size == 4:
        memmove(target, source, 4)
    elif size == 2:
        memmove(target, source, 2)
    elif <size_t>(target - source) >= size and <size_t>(source - target) >= size:
        copy_bytes(target, source, size)
    else:
        memmove(target, source, size)

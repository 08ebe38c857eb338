from libc.stdint cimport intptr_t, uint64_t, uintptr_t
cimport cython

from ompi_py.channel.copy_tuner cimport CopyTuner, copy_tuned
from ompi_py.datatype.layout cimport Layout
from ompi_py.kernels.copy cimport copy_bytes, move_bytes
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.kernels.strided cimport Spread, without_gaps


cdef enum:
    FEW_LOOPS = 4


@cython.final
cdef class Convertor:
    cdef char* packed  # The packed address of its first byte.
    cdef char* origin  # From which the layout's offsets count.
    cdef const Layout* layout
    cdef Layout* loops  # Room for its own, around the layout of an item.
    cdef Layout few[FEW_LOOPS]
    cdef object holder  # Of that layout.
    cdef bint may_move  # To a snapshot, in the middle of a send. So no peer may be told where its bytes lie.

    cdef int take_layout(self, const Layout* layout) except -1


cdef struct Reach:
    # The real addresses from the lowest byte to beyond the highest.
    uintptr_t low
    uintptr_t high


cdef Convertor new_convertor(char* origin, int loops, object holder)
cdef Reach reach_of_packed(const char* address) noexcept nogil
cdef Spread spread_of_packed(const char* address) noexcept nogil
cdef const char* plain_address(const char* address, size_t size) noexcept nogil
cdef void convert(char* target, const char* source, size_t size) noexcept nogil
cdef void convert_tuned(CopyTuner* tuner, char* target, const char* source, size_t size) noexcept nogil
cdef void convert_and_combine(
    const Reduction* reduction, char* result, const char* left, const char* right, size_t size
) noexcept nogil


cdef inline bint is_packed(const void* address) noexcept nogil:
    """The origin of a datatype of addresses may lie below zero, by as much as the highest real address."""
    return <intptr_t>address < -(1LL << 57)


cdef inline bint either_is_packed(const void* one, const void* other) noexcept nogil:
    """Of addresses at which bytes lie."""
    return <intptr_t>one | <intptr_t>other < 0


cdef inline Reach reach_of(const char* data, size_t size) noexcept nogil:
    if is_packed(data) and size:
        return reach_of_packed(data)
    return Reach(<uintptr_t>data, <uintptr_t>data + size)


cdef inline Spread spread_of(const char* data) noexcept nogil:
    """Its address is still packed, unless the bytes lie in long runs at a fixed distance."""
    return spread_of_packed(data) if is_packed(data) else without_gaps(<uintptr_t>data)


cdef inline bint intersect(Reach one, Reach other) noexcept nogil:
    return max(one.low, other.low) < min(one.high, other.high)


# The kernels of like names, for addresses that may be packed.

cdef inline void copy_data(char* target, const char* source, size_t size) noexcept nogil:
    if either_is_packed(target, source):
        convert(target, source, size)
    else:
        copy_bytes(target, source, size)


cdef inline void move_data(char* target, const char* source, size_t size) noexcept nogil:
    if either_is_packed(target, source):
        convert(target, source, size)
    else:
        move_bytes(target, source, size)


cdef inline void copy_data_tuned(
    CopyTuner* tuner, char* target, const char* source, size_t size
) noexcept nogil:
    if is_packed(source):
        convert_tuned(tuner, target, source, size)
    else:
        copy_tuned(tuner, target, source, size)


cdef inline void combine_data(
    const Reduction* reduction, char* result, const char* left, const char* right, size_t size
) noexcept nogil:
    if either_is_packed(left, right) or is_packed(result):
        convert_and_combine(reduction, result, left, right, size)
    else:
        combine(reduction, result, left, right, size)

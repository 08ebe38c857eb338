"""Elementwise reduction loops, written so that the C compiler vectorises them.

This file is built once for any processor and, on x86-64, once more for AVX2; `elements` picks at run
time. Neither build fuses multiplies with adds, so both give the same bits. MAX and MIN pass a NaN on, as
NumPy's do.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove

from ompi_py.kernels.elements cimport Element, Operator

ctypedef long double long_double

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused real:
    float
    double
    long_double

ctypedef fused number:
    integer
    real


cdef inline void combine_ordered(
    Operator op, number* result, number* left, number* right, size_t count
) noexcept nogil:
    cdef size_t i
    cdef number a, b
    if op == Operator.SUM:
        for i in range(count):
            result[i] = left[i] + right[i]
    elif op == Operator.PROD:
        for i in range(count):
            result[i] = left[i] * right[i]
    elif op == Operator.MAX:
        for i in range(count):
            a, b = left[i], right[i]
            result[i] = a if (a > b) | (a != a) else b
    else:
        for i in range(count):
            a, b = left[i], right[i]
            result[i] = a if (a < b) | (a != a) else b


cdef void combine_reals(Operator op, real* result, real* left, real* right, size_t size) noexcept nogil:
    combine_ordered(op, result, left, right, size // sizeof(real))


cdef void combine_integers(
    Operator op, integer* result, integer* left, integer* right, size_t size
) noexcept nogil:
    cdef size_t i, count = size // sizeof(integer)
    if op == Operator.BIT_AND:
        for i in range(count):
            result[i] = left[i] & right[i]
    elif op == Operator.BIT_OR:
        for i in range(count):
            result[i] = left[i] | right[i]
    elif op == Operator.BIT_XOR:
        for i in range(count):
            result[i] = left[i] ^ right[i]
    elif op == Operator.LOGICAL_AND:
        for i in range(count):
            result[i] = (left[i] != 0) & (right[i] != 0)
    elif op == Operator.LOGICAL_OR:
        for i in range(count):
            result[i] = (left[i] != 0) | (right[i] != 0)
    elif op == Operator.LOGICAL_XOR:
        for i in range(count):
            result[i] = (left[i] != 0) ^ (right[i] != 0)
    else:
        combine_ordered(op, result, left, right, count)


cdef void combine_complex(Operator op, real* result, real* left, real* right, size_t size) noexcept nogil:
    cdef size_t i
    cdef real real_part
    if op == Operator.SUM:
        combine_reals(op, result, left, right, size)
        return
    for i in range(size // (2 * sizeof(real))):
        real_part = left[2 * i] * right[2 * i] - left[2 * i + 1] * right[2 * i + 1]
        result[2 * i + 1] = left[2 * i] * right[2 * i + 1] + left[2 * i + 1] * right[2 * i]
        result[2 * i] = real_part


cdef void combine_pairs(Operator op, number* result, number* left, number* right, size_t size) noexcept nogil:
    """Each value is followed by its int, so neither is aligned."""
    cdef size_t start = 0, item_size = sizeof(number) + sizeof(int32_t)
    cdef number a, b
    cdef int32_t i, j
    while start < size:
        memcpy(&a, <char*>left + start, sizeof(number))
        memcpy(&b, <char*>right + start, sizeof(number))
        memcpy(&i, <char*>left + start + sizeof(number), sizeof(int32_t))
        memcpy(&j, <char*>right + start + sizeof(number), sizeof(int32_t))
        if (a > b if op == Operator.MAX_LOCATION else a < b) or (a == b and i < j):
            memmove(<char*>result + start, <char*>left + start, item_size)
        else:
            memmove(<char*>result + start, <char*>right + start, item_size)
        start += item_size


KERNELS = {
    Element.INT8: <uintptr_t>&combine_integers[int8_t],
    Element.INT16: <uintptr_t>&combine_integers[int16_t],
    Element.INT32: <uintptr_t>&combine_integers[int32_t],
    Element.INT64: <uintptr_t>&combine_integers[int64_t],
    Element.UINT8: <uintptr_t>&combine_integers[uint8_t],
    Element.UINT16: <uintptr_t>&combine_integers[uint16_t],
    Element.UINT32: <uintptr_t>&combine_integers[uint32_t],
    Element.UINT64: <uintptr_t>&combine_integers[uint64_t],
    Element.FLOAT32: <uintptr_t>&combine_reals[float],
    Element.FLOAT64: <uintptr_t>&combine_reals[double],
    Element.LONG_DOUBLE: <uintptr_t>&combine_reals[long_double],
    Element.COMPLEX64: <uintptr_t>&combine_complex[float],
    Element.COMPLEX128: <uintptr_t>&combine_complex[double],
    Element.LONG_COMPLEX: <uintptr_t>&combine_complex[long_double],
    Element.BOOL: <uintptr_t>&combine_integers[uint8_t],
    Element.INT16_PAIR: <uintptr_t>&combine_pairs[int16_t],
    Element.INT32_PAIR: <uintptr_t>&combine_pairs[int32_t],
    Element.INT64_PAIR: <uintptr_t>&combine_pairs[int64_t],
    Element.FLOAT32_PAIR: <uintptr_t>&combine_pairs[float],
    Element.FLOAT64_PAIR: <uintptr_t>&combine_pairs[double],
    Element.LONG_DOUBLE_PAIR: <uintptr_t>&combine_pairs[long_double],
}

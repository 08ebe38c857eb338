"""The rules for arguments, in plain C. `checks` raises for a Python call that breaks one.

A compiled call that breaks one is made again in Python, so both kinds of caller get the same error.
"""

from cpython.object cimport PyObject
from libc.math cimport isinf
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

from ompi_py.kernels.elements cimport Element
from oshmem_py.memheap.blocks cimport Block


cdef extern from "numpy/ndarraytypes.h":
    enum:
        C_ORDER "NPY_ARRAY_C_CONTIGUOUS"
        F_ORDER "NPY_ARRAY_F_CONTIGUOUS"
        CONTIGUOUS "(NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)"  # Most arrays are in both orders.
        WRITABLE "NPY_ARRAY_WRITEABLE"


cdef enum Violation:
    NO_VIOLATION = 0
    NOT_CONTIGUOUS
    READ_ONLY
    NOT_SYMMETRIC
    FREED
    OUTSIDE_BLOCK
    WRONG_ELEMENT
    MISALIGNED


cdef enum Elements:
    # What an atomic or a wait takes.
    INTEGERS  # Of 32 or 64 bits.
    INTEGERS_OR_FLOATS
    INTEGERS_OR_SHORTS


cdef inline Violation array_violation(int flags, bint writable) noexcept nogil:
    if not flags & CONTIGUOUS:
        return NOT_CONTIGUOUS
    return READ_ONLY if writable and not flags & WRITABLE else NO_VIOLATION


cdef inline Violation symmetry_violation(PyObject* block, const char* address, size_t size) noexcept nogil:
    if block == NULL:
        return NOT_SYMMETRIC
    if not (<Block>block).is_live:
        return FREED
    cdef size_t start = address - (<Block>block).place.address, room = (<Block>block).size
    return OUTSIDE_BLOCK if size and (start > room or size > room - start) else NO_VIOLATION


cdef inline bint is_aligned(const char* address, size_t item_size) noexcept nogil:
    return <uintptr_t>address & (item_size - 1) == 0


cdef inline Violation word_violation(
    Element element, Elements accepted, const char* address, size_t item_size
) noexcept nogil:
    """A word is an element that a processor reads and writes whole."""
    if not (
        element in (Element.INT64, Element.UINT64, Element.INT32, Element.UINT32)
        or (accepted == INTEGERS_OR_FLOATS and element in (Element.FLOAT64, Element.FLOAT32))
        or (accepted == INTEGERS_OR_SHORTS and element in (Element.INT16, Element.UINT16))
    ):
        return WRONG_ELEMENT
    return NO_VIOLATION if is_aligned(address, item_size) else MISALIGNED


cdef inline bint share_an_order(int flags, int other_flags) noexcept nogil:
    return flags & other_flags & CONTIGUOUS != 0


cdef inline bint encode_integer(
    uint64_t value, bint value_is_signed, bint is_signed, size_t width, uint64_t* bits
) noexcept nogil:
    """A number of 64 bits as an integer of `width` bytes, zero-extended. False if it does not fit."""
    cdef uint64_t mask = <uint64_t>-1 >> (64 - 8 * width), highest = mask >> is_signed
    bits[0] = value & mask
    return (is_signed and ~value <= highest) if value_is_signed and <int64_t>value < 0 else value <= highest


cdef inline bint encode_real(double value, size_t width, uint64_t* bits) noexcept nogil:
    """Likewise for a float of 4 or 8 bytes."""
    cdef float narrow = value
    bits[0] = (<uint64_t*>&value)[0] if width == 8 else (<uint32_t*>&narrow)[0]
    return width == 8 or isinf(value) or not isinf(narrow)

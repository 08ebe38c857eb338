"""A call from compiled code, with its arguments described in plain C, and the common cases among them.

Nothing here raises or needs the GIL. Each test accepts only what `checks` would accept. What it does not
recognise is not thereby wrong: the Python call has the last word.
"""

from cpython.object cimport PyObject
from libc.math cimport isinf
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
cimport numpy as cnp

from ompi_py.kernels.elements cimport Element
from oshmem_py.api.checks cimport BUILTIN_TYPES, Elements, elements, fits_integer, holds, is_accepted
from oshmem_py.memheap.blocks cimport Block, Place, block_around
from oshmem_py.spml.am_protocol cimport load_bits


cdef enum:
    # Numba's cache keeps machine code across upgrades. Raise this with any change to what that code holds:
    # the declarations below, the functions of core.pxd, or the values of Amo.
    CALL_VERSION = 2


cdef enum Kind:
    ABSENT  # The call has no such argument.
    NONE
    SIGNED  # In `bits`, as are the next two.
    UNSIGNED
    REAL  # A double.
    ITEM  # Any scalar, at `address`.
    ARRAY
    TEXT  # `count` characters of `item_size` bytes.
    OBJECT  # A Python object at `address`, which the caller keeps alive.
    UNKNOWN  # `dtype` names its type.


cdef enum:
    C_ORDER = 1
    F_ORDER = 2
    CONTIGUOUS = C_ORDER | F_ORDER  # Either will do. Most arrays are in both.
    WRITABLE = 4
    HAS_GAPS = 8  # Records, of which only `bits` bytes are in fields.


cdef struct Argument:
    # Only the fields that its kind needs are set.
    int64_t kind
    uint64_t bits
    char* address
    size_t count
    size_t item_size
    int64_t flags
    int64_t number  # NumPy's for the dtype.
    const char* dtype  # As in a .npy file; or NULL if `number` says it all.
    size_t axes  # This and the next are set for an array that is in one order only.
    const int64_t* shape


cdef struct Call:
    # The arguments of the Python call of this name are set, and any others that core.pxd asks for.
    int64_t version
    const char* name
    Argument target  # Or `ivar`.
    Argument source
    Argument fetch
    Argument signal
    Argument value
    Argument cond
    Argument op  # Or `cmp`, or `sigop`.
    Argument pe  # Or `root`.
    Argument size
    Argument ctx  # Or `team`.
    Argument result  # An ITEM to write to, or ABSENT.


cdef enum Status:
    # After a failure, `take_error` has the exception.
    DONE = 0
    FAILED = -1
    FAILED_WITH_BUFFERS_IN_USE = -2  # A transfer that was interrupted may go on using the call's arrays.


cdef inline bint is_below(const Argument* number, uint64_t limit) noexcept nogil:
    return (number.kind == SIGNED or number.kind == UNSIGNED) and number.bits < limit


cdef inline bint is_local(const Argument* array, int flags) noexcept nogil:
    """`flags` is WRITABLE or 0."""
    return array.kind == ARRAY and array.flags & CONTIGUOUS != 0 and array.flags & flags == flags


cdef inline bint is_in(PyObject* block, const Argument* array) noexcept nogil:
    return (
        block != NULL
        and (<Block>block).is_live
        and holds(<Block>block, array.address, array.count * array.item_size)
        and not (array.flags & HAS_GAPS and array.bits < (<Block>block).bytes_in_fields)
    )


cdef inline bint is_symmetric(const Argument* array, int flags, Place* place) noexcept nogil:
    if not is_local(array, flags):
        return False
    cdef PyObject* block = block_around(array.address)
    if not is_in(block, array):
        block = block_around(array.address - 1) if array.count == 0 else NULL  # It may end where one begins.
        if not is_in(block, array):
            return False
    place[0] = (<Block>block).place
    place.address = array.address
    return True


cdef inline bint are_alike(const Argument* one, const Argument* other) noexcept nogil:
    """Whether they hold the same plain data. Equal dtypes of one call share their text."""
    return one.number == other.number and one.dtype == other.dtype and one.number != cnp.NPY_OBJECT


cdef inline Element element_of(const Argument* array) noexcept nogil:
    return elements[array.number] if array.number < BUILTIN_TYPES else Element.OTHER_ELEMENT


cdef inline bint is_aligned(const Argument* array) noexcept nogil:
    """To the size of an element, which is a power of two, and more than a complex number needs."""
    return <uintptr_t>array.address & (array.item_size - 1) == 0


cdef inline bint is_word(const Argument* array, int flags, Elements accepted, Place* place) noexcept nogil:
    return (
        is_symmetric(array, flags, place)
        and array.count == 1
        and is_accepted(element_of(array), accepted)
        and is_aligned(array)
    )


cdef inline bint find_bytes(const Call* call, size_t* total) noexcept nogil:
    """How much a call moves between its two arrays."""
    cdef size_t most = min(call.target.count, call.source.count)
    if not (are_alike(&call.target, &call.source) and call.target.flags & call.source.flags & CONTIGUOUS):
        return False
    if call.size.kind == NONE:
        total[0] = most * call.target.item_size
        return True
    total[0] = call.size.bits * call.target.item_size
    return is_below(&call.size, most + 1)


cdef inline bint find_integer(
    const Argument* value, bint is_signed, size_t width, uint64_t* bits
) noexcept nogil:
    if value.kind != SIGNED and value.kind != UNSIGNED:
        return False
    bits[0] = value.bits & <uint64_t>-1 >> (64 - 8 * width)
    return fits_integer(value.bits, value.kind == SIGNED, is_signed, width)


cdef inline bint find_bits(const Argument* value, const Argument* word, uint64_t* bits) noexcept nogil:
    """The value in the word's dtype, zero-extended, if that is a bool, an integer or a float of 32 or 64."""
    cdef Element element = element_of(word)
    cdef double wide
    cdef float narrow
    if value.kind == ITEM:
        if not are_alike(value, word) or element > Element.FLOAT64:
            return False
        bits[0] = load_bits(value.address, word.item_size)
        return True
    if element <= Element.UINT64:
        return find_integer(value, element <= Element.INT64, word.item_size, bits)
    if word.number == cnp.NPY_BOOL:
        bits[0] = value.bits
        return is_below(value, 2)
    if element > Element.FLOAT64 or not SIGNED <= value.kind <= REAL:
        return False
    if value.kind == REAL:
        wide = (<const double*>&value.bits)[0]
    else:
        wide = <double><int64_t>value.bits if value.kind == SIGNED else <double>value.bits
    narrow = wide
    bits[0] = (<uint64_t*>&wide)[0] if element == Element.FLOAT64 else (<uint32_t*>&narrow)[0]
    return element == Element.FLOAT64 or isinf(wide) or not isinf(narrow)

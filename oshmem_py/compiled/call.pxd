"""A call from compiled code, with its arguments described in plain C, and the common cases among them.

Nothing here raises or needs the GIL. What these tests do not recognise is not thereby wrong: the Python call
has the last word.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
cimport numpy as cnp

from ompi_py.compiled.argument cimport ARRAY, HAS_GAPS, ITEM, NONE, REAL, SIGNED, Argument, is_below
from ompi_py.compiled.argument cimport is_integer
from ompi_py.kernels.elements cimport Element
from oshmem_py.args.checks cimport element_numbered
from oshmem_py.args.rules cimport Elements, array_violation, encode_integer, encode_real, share_an_order
from oshmem_py.args.rules cimport symmetry_violation, word_violation
from oshmem_py.memheap.blocks cimport Block, Place, block_around
from oshmem_py.runtime.owners cimport Owner
from oshmem_py.spml.am_protocol cimport load_bits


cdef enum:
    # Numba's cache keeps machine code across upgrades. Raise this with any change to what that code holds:
    # the Call below, the functions of core.pxd, or the values of Amo.
    CALL_VERSION = 5


cdef struct Call:
    # The arguments of the Python call of this name are set, and any others that core.pxd asks for.
    int64_t version
    const char* name
    Argument target  # replay.py has the parameters that go by other names.
    Argument source
    Argument fetch
    Argument signal
    Argument value
    Argument cond
    Argument op
    Argument pe
    Argument size
    Argument ctx
    Argument indices
    Argument tst
    Argument sst
    Argument result  # An ITEM to write to, an OBJECT for an array of that dtype and so many axes, or ABSENT.
    # Of a nonblocking call's local array. Without `retain`, the caller keeps it alive until the next quiet.
    Owner owner


cdef inline bint is_local(const Argument* array, bint writable) noexcept nogil:
    return array.kind == ARRAY and not array_violation(array.flags, writable)


cdef inline bint is_in(PyObject* block, const Argument* array) noexcept nogil:
    if symmetry_violation(block, array.address, array.count * array.item_size):
        return False
    return not (array.flags & HAS_GAPS and array.bits < (<Block>block).bytes_in_fields)


cdef inline bint is_symmetric(const Argument* array, bint writable, Place* place) noexcept nogil:
    if not is_local(array, writable):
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


cdef inline bint is_word(
    const Argument* array, bint writable, Elements accepted, Place* place
) noexcept nogil:
    return (
        is_symmetric(array, writable, place)
        and array.count == 1
        and not word_violation(element_numbered(array.number), accepted, array.address, array.item_size)
    )


cdef inline bint find_bytes(const Call* call, size_t* total) noexcept nogil:
    """How much a call moves between its two arrays."""
    cdef size_t most = min(call.target.count, call.source.count)
    if not (are_alike(&call.target, &call.source) and share_an_order(call.target.flags, call.source.flags)):
        return False
    if call.size.kind == NONE:
        total[0] = most * call.target.item_size
        return True
    total[0] = call.size.bits * call.target.item_size
    return is_below(&call.size, most + 1)


cdef inline bint find_integer(
    const Argument* value, bint is_signed, size_t width, uint64_t* bits
) noexcept nogil:
    return is_integer(value) and encode_integer(value.bits, value.kind == SIGNED, is_signed, width, bits)


cdef inline bint find_bits(const Argument* value, const Argument* word, uint64_t* bits) noexcept nogil:
    """The value in the word's dtype, zero-extended, if that is a bool, an integer or a float of 32 or 64."""
    cdef Element element = element_numbered(word.number)
    cdef double wide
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
    return encode_real(wide, word.item_size, bits)

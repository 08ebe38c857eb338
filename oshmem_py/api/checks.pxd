from libc.stdint cimport uint64_t, uintptr_t
cimport numpy as cnp

from ompi_py.kernels.elements cimport Element
from ompi_py.system.arrays cimport element_count
from oshmem_py.memheap.blocks cimport Block, Place, block_of
from oshmem_py.runtime.world cimport World


cdef extern from "Python.h":
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow)


cdef enum:
    BUILTIN_TYPES = 24


cdef struct Operand:
    # A checked array.
    Place place  # Only `address` is set unless it is symmetric.
    size_t count
    size_t item_size


cdef Element elements[BUILTIN_TYPES]  # By NumPy's type number.

cdef int refuse(World world, str call, object kind, str problem) except -1
cdef int check_array_slowly(World world, str call, str role, object array, bint writable) except -1
cdef int check_pe_slowly(World world, str call, str role, object pe) except -1
cdef int refuse_asymmetric(World world, str call, str role, Block block) except -1
cdef int check_dtypes_slowly(World world, str call, cnp.ndarray target, cnp.ndarray source) except -1
cdef Py_ssize_t check_size(World world, str call, object size, size_t most) except -1
cdef int convert_slowly(World world, str call, object value, cnp.ndarray word, uint64_t* bits) except -1


cdef inline int check_pe(World world, str call, str role, object pe) except -1:
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(pe, &overflow) if type(pe) is int else -1
    return number if 0 <= number < world.n_pes else check_pe_slowly(world, call, role, pe)


cdef inline int check_default(World world, str call, str name, object value) except -1:
    if value is not None:
        refuse(
            world, call, TypeError, f"{name} must be None, which stands for the default one, not {value!r}"
        )
    return 0


cdef inline int check_array(
    World world, str call, str role, object array, bint writable, Operand* operand
) except -1:
    if not (
        type(array) is cnp.ndarray
        and cnp.PyArray_FLAGS(<cnp.ndarray>array) & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS)
        and (not writable or cnp.PyArray_FLAGS(<cnp.ndarray>array) & cnp.NPY_ARRAY_WRITEABLE)
    ):
        check_array_slowly(world, call, role, array, writable)
    operand.place.address = cnp.PyArray_BYTES(<cnp.ndarray>array)
    operand.count = element_count(<cnp.ndarray>array)
    operand.item_size = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    return 0


cdef inline int check_symmetric(
    World world, str call, str role, object array, bint writable, Operand* operand
) except -1:
    check_array(world, call, role, array, writable, operand)
    cdef Block block = block_of(<cnp.ndarray>array)
    if block is None or not block.is_live:
        refuse_asymmetric(world, call, role, block)
    cdef char* address = operand.place.address
    cdef size_t start = address - block.place.address
    if operand.count and (start > block.size or operand.count * operand.item_size > block.size - start):
        refuse_asymmetric(world, call, role, block)
    operand.place = block.place
    operand.place.address = address
    return 0


cdef inline int check_dtypes(World world, str call, object target, object source) except -1:
    """Both are arrays. They must hold the same plain data."""
    if (
        cnp.PyArray_DESCR(<cnp.ndarray>target) != cnp.PyArray_DESCR(<cnp.ndarray>source)
        or not 0 <= cnp.PyArray_TYPE(<cnp.ndarray>target) < cnp.NPY_OBJECT
    ):
        check_dtypes_slowly(world, call, <cnp.ndarray>target, <cnp.ndarray>source)
    return 0


cdef inline Py_ssize_t count_to_move(World world, str call, object size, size_t most) except -1:
    return most if size is None else check_size(world, call, size, most)


cdef inline Element element_in(object array) noexcept:
    cdef int number = cnp.PyArray_TYPE(<cnp.ndarray>array)
    if not 0 <= number < BUILTIN_TYPES or not cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>array):
        return Element.OTHER_ELEMENT
    return elements[number]


cdef inline int check_word(
    World world, str call, str role, object array, bint writable, bint takes_floats, Operand* operand
) except -1:
    """One aligned, symmetric element of 32 or 64 bits. Returns its Element."""
    check_symmetric(world, call, role, array, writable, operand)
    cdef Element element = element_in(array)
    if not (
        element in (Element.INT64, Element.UINT64, Element.INT32, Element.UINT32)
        or (takes_floats and element in (Element.FLOAT64, Element.FLOAT32))
    ):
        kinds = "integer or float" if takes_floats else "integer"
        problem = f"{role} has dtype {array.dtype}, but must be a native {kinds} of 32 or 64 bits"
        refuse(world, call, TypeError, problem)
    if operand.count != 1:
        refuse(
            world, call, ValueError, f"{role} has {operand.count} elements, but must have one; pass a[i:i+1]"
        )
    if <uintptr_t>operand.place.address & (operand.item_size - 1):
        refuse(world, call, ValueError, f"{role} is not aligned to its {operand.item_size} bytes")
    return element


cdef inline int convert(
    World world, str call, object value, object word, int element, uint64_t* bits
) except -1:
    """The bits of a scalar in the word's dtype, zero-extended."""
    cdef int overflow = 0
    cdef long long number
    if type(value) is int and element < Element.FLOAT32:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow and (element == Element.INT64 or 0 <= number <= 0x7FFFFFFF):
            bits[0] = number
            return 0
    return convert_slowly(world, call, value, <cnp.ndarray>word, bits)

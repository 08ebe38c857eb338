"""Argument checks. The common case is inline, in the .pxd; here are the rare cases and the errors."""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport uint32_t

from ompi_py.kernels.elements cimport element_of

import numbers

import numpy

cnp.import_array()


cdef learn_elements():
    for number in range(BUILTIN_TYPES):
        elements[number] = Element.OTHER_ELEMENT
    for dtype in map(numpy.dtype, "bhilqBHILQfdgFDG"):
        elements[<int>dtype.num] = element_of(dtype.kind, dtype.itemsize)


learn_elements()


cdef int refuse(World world, str call, object kind, str problem) except -1:
    raise kind(f"{call}() on PE {world.my_pe}: {problem}")


cdef int check_array_slowly(World world, str call, str role, object array, bint writable) except -1:
    if not cnp.PyArray_Check(array):
        refuse(world, call, TypeError, f"{role} must be a numpy.ndarray, not {type(array).__name__}")
    cdef int flags = cnp.PyArray_FLAGS(<cnp.ndarray>array)
    if not flags & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS):
        refuse(world, call, ValueError, f"{role} is not contiguous")
    if writable and not flags & cnp.NPY_ARRAY_WRITEABLE:
        refuse(world, call, ValueError, f"{role} is read-only")
    return 0


cdef int refuse_asymmetric(World world, str call, str role, Block block) except -1:
    if block is None:
        problem = "is not symmetric memory; allocate it with shmem.zeros() or shmem.empty()"
    elif not block.is_live:
        problem = "is not symmetric memory any more: it has been freed"
    else:
        problem = "reaches outside its block of symmetric memory"
    return refuse(world, call, ValueError, f"{role} {problem}")


cdef int check_dtypes_slowly(World world, str call, cnp.ndarray target, cnp.ndarray source) except -1:
    target_dtype, source_dtype = (<object>target).dtype, (<object>source).dtype
    if target_dtype.hasobject or source_dtype.hasobject:
        refuse(world, call, TypeError, "an object dtype holds pointers, which mean nothing to another PE")
    if target_dtype != source_dtype:
        refuse(
            world, call, TypeError, f"target has dtype {target_dtype}, but source has dtype {source_dtype}"
        )
    return 0


cdef object check_integer(World world, str call, str role, object value):
    try:
        return PyNumber_Index(value)
    except TypeError:
        pass
    refuse(world, call, TypeError, f"{role} must be an integer, not {value!r}")


cdef int check_pe_slowly(World world, str call, str role, object pe) except -1:
    pe = check_integer(world, call, role, pe)
    if not 0 <= pe < world.n_pes:
        refuse(world, call, ValueError, f"{role} {pe} is out of range; the PEs are 0 to {world.n_pes - 1}")
    return pe


cdef Py_ssize_t check_size(World world, str call, object size, size_t most) except -1:
    size = check_integer(world, call, "size", size)
    if not 0 <= size <= most:
        refuse(
            world, call, ValueError, f"size {size} is out of range; the arrays have room for {most} elements"
        )
    return size


cdef int convert_slowly(World world, str call, object value, cnp.ndarray word, uint64_t* bits) except -1:
    dtype = (<object>word).dtype
    cdef size_t width = 8 * cnp.PyArray_ITEMSIZE(word)
    cdef double wide
    cdef float narrow
    if isinstance(value, (numpy.ndarray, numpy.generic)) and value.size == 1:
        value = value.item()
    if dtype.kind == "f":
        if not isinstance(value, (float, numbers.Real)):
            refuse(
                world, call, TypeError, f"the value must be a real number for dtype {dtype}, not {value!r}"
            )
        wide = value
        narrow = wide
        bits[0] = (<uint64_t*>&wide)[0] if width == 64 else (<uint32_t*>&narrow)[0]
        return 0
    value = check_integer(world, call, f"the value for dtype {dtype}", value)
    values = <object>1 << width
    lowest = -values // 2 if dtype.kind == "i" else 0
    if not lowest <= value < lowest + values:
        refuse(world, call, OverflowError, f"the value {value} does not fit dtype {dtype}")
    bits[0] = value & (values - 1)
    return 0

"""The arguments of batched calls, which have an entry for each element, as plain arrays."""

from libc.stdint cimport uint64_t

from ompi_py.kernels.elements cimport Element
from oshmem_py.args.checks cimport check_integer, convert_slowly, element_in, fitted
from oshmem_py.runtime.world cimport refuse

import numpy

cnp.import_array()


cdef cnp.ndarray as_array(World world, str call, str role, object given):
    try:
        return numpy.asarray(given)
    except ValueError:
        pass
    refuse(world, call, ValueError, f"{role} is ragged")


cdef cnp.ndarray integers(World world, str call, str role, object given):
    """Native ones of 64 bits."""
    cdef object array = as_array(world, call, role, given)
    if element_in(array) in (Element.INT64, Element.UINT64):
        return array
    cdef bint are_values = role not in ("indices", "pes")
    kind = array.dtype.kind
    if kind in "iu" or (kind == "b" and are_values):
        return array.astype(numpy.uint64 if kind == "u" else numpy.int64)
    if kind == "b" or (kind != "O" and isinstance(given, cnp.ndarray) and array.size):
        refuse(world, call, TypeError, f"{role} must be integers, not of dtype {array.dtype}")
    # NumPy makes floats of a list of integers that no one dtype holds, and of an empty one.
    exact = [check_integer(world, call, f"each of {role}", item) for item in numpy.array(given, object).flat]
    lowest, highest = min(exact, default=0), max(exact, default=0)
    if not (0 <= lowest and highest < 2**64 or -2**63 <= lowest and highest < 2**63):
        error = OverflowError if are_values else IndexError if role == "indices" else ValueError
        refuse(world, call, error, f"{role} are out of range: they run from {lowest} to {highest}")
    return numpy.array(exact, numpy.int64 if lowest < 0 else numpy.uint64).reshape(array.shape)


cdef cnp.ndarray values_like(World world, str call, str role, object given, object target):
    """In the target's dtype, by the rules for the value of `p`."""
    cdef uint64_t bits
    dtype = target.dtype
    if type(given) is cnp.ndarray and given.dtype == dtype:
        return given
    if dtype.kind not in "iu":
        return fitted(world, call, given, dtype, None)
    cdef object array = integers(world, call, role, given)
    if array.dtype == dtype:
        return array
    for extreme in (array.min(), array.max()) if array.size else ():
        convert_slowly(world, call, extreme, target, &bits)
    return array.astype(dtype)


cdef tuple broadcast(World world, str call, tuple roles, list columns):
    """Give each column C order and the common shape, which is returned. Scalars stay as they are."""
    cdef cnp.ndarray column
    try:
        shape = numpy.broadcast(*columns).shape
    except ValueError:
        shape = None
    if shape is None:
        shapes = ", ".join([f"{role} {each.shape}" for role, each in zip(roles, columns)])
        refuse(world, call, ValueError, f"these shapes do not broadcast: {shapes}")
    for index, column in enumerate(columns):
        if not cnp.PyArray_ISCARRAY_RO(column) or (<object>column).shape not in (shape, ()):
            columns[index] = numpy.empty(shape, (<object>column).dtype)
            columns[index][...] = column
    return shape

"""The size of a call whose arguments only MPI has parsed. It has returned, so they are valid."""

from cpython.buffer cimport PyBUF_FULL_RO, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
cimport numpy as cnp

from ompi_py.system.arrays cimport element_count

import numpy

cnp.import_array()


cdef uint64_t bytes_in_buffer(argument) except? 0:
    cdef Py_buffer view
    if cnp.PyArray_Check(argument):
        return element_count(<cnp.ndarray>argument) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>argument)
    cdef bint is_scalar = cnp.PyArray_IsAnyScalar(argument) and type(argument) is not bytes
    if is_scalar or not PyObject_CheckBuffer(argument):
        return 0
    PyObject_GetBuffer(argument, &view, PyBUF_FULL_RO)
    cdef uint64_t size = view.len
    PyBuffer_Release(&view)
    return size


cdef uint64_t bytes_in_spec(spec) except? 0:
    """`[buffer, counts, displacements, datatype]`, or any of mpi4py's shorter forms."""
    buffer, last = spec[0], spec[len(spec) - 1]
    cdef bint is_typed = isinstance(last, str) or hasattr(last, "Get_size")
    counts = spec[1] if len(spec) > 1 + is_typed else None
    if type(counts) is tuple and len(counts) == 2 and len(spec) < 4:
        counts = counts[0]
    if counts is None:
        return bytes_in_buffer(buffer)
    if len(spec) > 2 and isinstance(last, (list, tuple)) and hasattr(last[0], "Get_size"):
        return sum([count * datatype.size for count, datatype in zip(counts, last)])
    item = numpy.dtype(last).itemsize if isinstance(last, str) else last.size if is_typed else buffer.itemsize
    return item * (sum(counts) if hasattr(counts, "__len__") else counts)


cdef uint64_t bytes_in_first_buffer(PyObject** args, Py_ssize_t count, PyObject* names) except? 0:
    cdef Py_ssize_t index
    cdef uint64_t size
    for index in range(count + (len(<tuple>names) if names != NULL else 0)):
        argument = <object>args[index]
        try:
            size = bytes_in_spec(argument) if type(argument) in (list, tuple) else bytes_in_buffer(argument)
        except Exception:  # It is no buffer, or the call has not looked at it.
            continue
        if size:
            return size
    return 0

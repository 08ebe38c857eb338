from cpython.object cimport PyObject
from libc.stdint cimport uint32_t
cimport cython
cimport numpy as cnp

from ompi_py.channel.segment cimport Segment


cdef extern from "Python.h":
    """
    /* A released view still holds a pointer to its exporter, which may be gone. */
    static inline PyObject *oshmem_py_exporter(PyObject *view)
    {
        int is_released = ((PyMemoryViewObject *)view)->flags & _Py_MEMORYVIEW_RELEASED;
        return is_released ? NULL : PyMemoryView_GET_BASE(view);
    }
    """
    PyObject* exporter_of "oshmem_py_exporter"(PyObject* view)
    bint is_memoryview "PyMemoryView_Check"(PyObject* candidate)


cdef struct Place:
    # Some bytes of symmetric memory, as this PE sees them.
    char* address
    char* region_base
    size_t region_size  # Also the distance between neighbouring PEs' copies on a node.
    const uint32_t* keys  # By PE.


@cython.final
cdef class Region:
    cdef readonly Segment segment
    cdef readonly size_t own_start
    cdef readonly size_t size
    cdef char* base
    cdef uint32_t* keys


@cython.final
cdef class Block:
    cdef readonly Region region
    cdef readonly size_t offset
    cdef readonly size_t size
    cdef public bint is_live
    cdef Place place
    cdef readonly object lease
    cdef public object records  # Their dtype, if it holds any. Else None.
    cdef public size_t bytes_in_fields  # Of one of them.


cdef PyObject* block_around(const char* address) noexcept nogil
cpdef Block find_block(object holder)
cpdef cnp.ndarray neighbours_view(cnp.ndarray array, Py_ssize_t distance)


cdef inline Block block_of(cnp.ndarray array):
    """The block that the array is a view of, live or not; or None."""
    cdef PyObject* base = cnp.PyArray_BASE(array)
    if base != NULL and type(<object>base) is cnp.ndarray:  # A view, however deep, points at the first.
        base = cnp.PyArray_BASE(<cnp.ndarray>base)
    if base != NULL and is_memoryview(base):
        base = exporter_of(base)
    if base != NULL and type(<object>base) is Block:
        return <Block>base
    return find_block(array)

from libc.stdint cimport int64_t, uint32_t, uint64_t
cimport cython

from ompi_py.datatype.layout cimport Arena, Layout
from ompi_py.datatype.signature cimport Signature, types_of_first
from ompi_py.datatype.staging cimport HeldType
from ompi_py.kernels.elements cimport Element


@cython.final
cdef class Typemap:
    cdef uint64_t handle  # MPI's. 0 for NumPy's records,
    cdef object dtype  # which have this instead.
    cdef int64_t size, extent, true_lb, true_ub
    cdef const Layout* layout  # NULL if only MPI can pack it.
    cdef Arena arena
    cdef bint is_dense  # Its items are their own packed form.
    cdef bint may_span_objects  # Its displacements may lead from one buffer to another.
    cdef Element element
    cdef const Signature* mixed  # NULL unless it has several types, and they are checked.
    cdef uint32_t types  # Or else, as contents.
    cdef HeldType held  # From the first time that it is staged.


cdef Typemap read_datatype(object datatype, bint checks_types)
cdef Typemap read_record(object dtype, bint checks_types)


cdef inline uint32_t types_in(Typemap typemap, uint64_t size) noexcept:
    """Of the first bytes of any number of items."""
    if size == 0:
        return 0
    return typemap.types if typemap.mixed == NULL else types_of_first(typemap.mixed, size)

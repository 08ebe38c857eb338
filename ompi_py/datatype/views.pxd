cimport numpy as cnp

from ompi_py.datatype.convertor cimport Convertor
from ompi_py.datatype.layout cimport Layout


cdef struct Axes:
    int count
    const Py_ssize_t* shape
    const Py_ssize_t* strides
    Py_ssize_t item_size


cdef bint are_nested(const Axes* axes) noexcept nogil
cdef void lay_out(const Axes* axes, Layout* loops) noexcept nogil
cdef Convertor open_view(cnp.ndarray view, bint writable)
cdef int check_array(cnp.ndarray array, bint writable) except -1

cimport numpy as cnp

from ompi_py.datatype.convertor cimport Convertor


cdef Convertor open_view(cnp.ndarray view, bint writable)
cdef int check_array(cnp.ndarray array, bint writable) except -1

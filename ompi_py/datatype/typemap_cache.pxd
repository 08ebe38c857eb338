from ompi_py.datatype.reporter cimport Reporter
from ompi_py.datatype.typemap cimport Typemap


cdef int open_typemaps(bint type_check) except -1
cdef Typemap typemap_of(Reporter reporter, str call, object datatype)
cdef Typemap typemap_of_record(object dtype)
cdef int forget_datatype(object datatype) except -1

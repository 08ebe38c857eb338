from cpython.object cimport Py_TYPE, PyObject
from libc.string cimport memcmp

from ompi_py.system.libmpi cimport AddressOf


cdef AddressOf find_address_of(str class_name) except NULL
cdef size_t size_of(mpi_class) except 0
cdef bint fields_show_settings(MPI) except -1


cdef inline bint have_equal_fields(pickler, other) noexcept:
    """Two MPI.Pickle objects. mpi4py shows neither `dumps` nor `loads`, and only this is quick enough."""
    cdef size_t size = Py_TYPE(other).tp_basicsize - sizeof(PyObject)
    return memcmp(<PyObject*>pickler + 1, <PyObject*>other + 1, size) == 0

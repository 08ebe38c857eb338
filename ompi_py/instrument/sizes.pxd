from cpython.object cimport PyObject
from libc.stdint cimport uint64_t


cdef uint64_t bytes_in_first_buffer(PyObject** args, Py_ssize_t count, PyObject* names) except? 0

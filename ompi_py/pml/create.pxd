from ompi_py.pml.engine cimport Engine


cdef class Pml:
    cdef Engine* engine
    cdef object segment
    cdef readonly list hosts

from ompi_py.pml.engine cimport Engine


cdef class Pml:
    cdef Engine* engine
    cdef object segment


cdef void keep_while_given_up(Pml pml, object buffers) noexcept

from cpython.object cimport PyObject

from ompi_py.instrument.sites cimport Callee


cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count_and_flag)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count_and_flag, PyObject* names)


ctypedef object (*Vectorcall)(Wrapper wrapper, PyObject** args, size_t count_and_flag, PyObject* names)


cpdef enum Trait:
    # Bits that say how a method is measured.
    MESSAGES = 1  # It sends or receives the program's messages, or completes them.
    BUFFERS = 2  # Failing other news, it has moved the bytes that its first buffer names.
    ONE_SIDED = 4  # It waits for no other rank's program.
    POLL = 8  # It does not wait, and its result tells whether that was in vain.
    TRUE_IF_IN_VAIN = 16


cdef class Wrapper:
    cdef Vectorcall vectorcall
    cdef Vectorcall unmeasured
    cdef object wrapped
    cdef Callee callee
    cdef int traits
    cdef object __weakref__


cdef class MethodWrapper(Wrapper):
    pass


cdef void make_callable(type wrapper_class, bint is_method) noexcept

cdef extern from "Python.h" nogil:
    int Py_AtExit(void (*function)() noexcept nogil)


cdef bint enter_python(int* state) noexcept nogil
cdef void leave_python(int state) noexcept nogil
cdef void close_python() noexcept
cdef bint is_python_closed() noexcept nogil

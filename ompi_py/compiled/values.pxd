from ompi_py.compiled.argument cimport Argument


cdef object to_python(const Argument* argument, object keeper)
cdef object room_of(const Argument* item)

cdef bytes dumps(object obj)
cdef object loads(const char* data, size_t size)

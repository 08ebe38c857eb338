cdef object NOT_PLAIN

cdef bytes dump_plain(object obj)
cdef object load_plain(const char* data, size_t size)

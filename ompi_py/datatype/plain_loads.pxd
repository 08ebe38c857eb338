cdef object NOT_PLAIN

cdef object load_plain(const char* data, size_t size, int shortcuts)

cdef bytes dump_plain(object obj, int shortcuts)

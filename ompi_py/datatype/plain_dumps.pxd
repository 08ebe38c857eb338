cdef bytes dump_plain(object obj, bint takes_numpy)

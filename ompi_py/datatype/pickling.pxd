from ompi_py.datatype.block cimport Block


cdef int shortcuts

cdef bint has_default_settings() noexcept
cdef bytes snapshot_at(const char* data, size_t size)
cdef object dumps(object obj, bint borrows, Block* pickle)
cdef void fill_fresh(char* fresh, const char* data, size_t size) noexcept

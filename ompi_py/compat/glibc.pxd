cdef void prepare_heap(size_t size) noexcept

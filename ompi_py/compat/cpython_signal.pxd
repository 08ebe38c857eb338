cdef void defer_handlers() noexcept
cdef void resume_handlers() noexcept

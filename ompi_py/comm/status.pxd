from ompi_py.pml.ob1 cimport Receipt


cdef int check_status(object status) except -1
cdef int fill_status(object status, const Receipt* receipt) except -1
cdef int set_error(object status, int error) except -1
cdef int clear_status(object status) except -1
cdef int copy_status(object status, object source) except -1
cdef list statuses_for(object statuses, Py_ssize_t count)
cdef Receipt empty_receipt() noexcept
cdef Receipt null_receipt() noexcept
cdef str describe_truncation(const Receipt* receipt)

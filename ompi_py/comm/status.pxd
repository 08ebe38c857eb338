from ompi_py.pml.ob1 cimport Receipt


cdef int check_status(object status) except -1
cdef int fill_status(object status, const Receipt* receipt) except -1
cdef Receipt empty_receipt() noexcept
cdef Receipt null_receipt() noexcept
cdef str describe_truncation(const Receipt* receipt)

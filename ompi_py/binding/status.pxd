from ompi_py.pml.ob1 cimport Status


cdef int check_status(object status) except -1
cdef int fill_status(object status, const Status* pml_status) except -1
cdef int set_error(object status, int error) except -1
cdef int clear_status(object status) except -1
cdef int copy_status(object status, object source) except -1
cdef list statuses_for(object statuses, Py_ssize_t count)
cdef int write_status(int* fields, const Status* pml_status) noexcept nogil
cdef int source_in(const int* fields) noexcept nogil
cdef int tag_in(const int* fields) noexcept nogil
cdef Status empty_status() noexcept nogil
cdef Status proc_null_status() noexcept nogil
cdef str describe_truncation(const Status* pml_status)

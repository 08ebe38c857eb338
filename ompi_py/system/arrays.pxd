"""Reading NumPy arrays without a call into NumPy. A module that uses this calls `import_array` first."""

cimport numpy as cnp


cdef inline bint is_exactly_array(object candidate) noexcept:
    return type(candidate) is cnp.ndarray


cdef inline size_t element_count(cnp.ndarray array) noexcept:
    cdef size_t count = 1
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        count *= cnp.PyArray_DIM(array, axis)
    return count

cdef bint has_usual_layout(object cls) noexcept
cdef tuple names_of_global(object obj)
cdef object find_global(str module_name, str name)
cdef dict attributes_of(object instance)
cdef bint overrides_a_hook(dict attributes) except -1

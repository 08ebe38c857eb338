"""The table of reductions by element type and operator, filled from the best kernels for this processor."""

from libc.stdint cimport uintptr_t

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define ompi_py_has_avx2() __builtin_cpu_supports("avx2")
    #else
    #define ompi_py_has_avx2() 0
    #endif
    """
    bint has_avx2 "ompi_py_has_avx2"()

if has_avx2():
    from ompi_py.kernels import combine_avx2 as kernels
else:
    from ompi_py.kernels import combine_plain as kernels

ARITHMETIC = (SUM, PROD)
ORDERED = (*ARITHMETIC, MAX, MIN)
LOGICAL = (LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR)
INTEGRAL = (*ORDERED, BIT_AND, BIT_OR, BIT_XOR, *LOGICAL)

# In the order of Element: NumPy's kind, the item size, and the operators that apply.
ELEMENTS = (
    *((kind, size, INTEGRAL) for kind in "iu" for size in (1, 2, 4, 8)),
    *(("f", size, ORDERED) for size in (4, 8, sizeof(long double))),
    *(("c", size, ARITHMETIC) for size in (8, 16, 2 * sizeof(long double))),
    ("b", 1, LOGICAL),
)


cdef Element element_of(str kind, size_t item_size) noexcept:
    """The element for a NumPy kind and size, in this machine's byte order."""
    for index, (known_kind, known_size, _) in enumerate(ELEMENTS):
        if known_kind == kind and known_size == item_size:
            return <Element><int>index
    return OTHER_ELEMENT


cdef fill_table():
    for element, ((_, item_size, operators), address) in enumerate(zip(ELEMENTS, kernels.addresses())):
        for op in operators:
            reductions[<int>element][<int>op] = Reduction(
                <Combine><uintptr_t>address, <Operator><int>op, <Element><int>element, item_size
            )


fill_table()

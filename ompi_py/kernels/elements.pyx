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

# MPI's name for each.
OPERATOR_NAMES = {
    SUM: "SUM", PROD: "PROD", MAX: "MAX", MIN: "MIN", BIT_AND: "BAND", BIT_OR: "BOR", BIT_XOR: "BXOR",
    LOGICAL_AND: "LAND", LOGICAL_OR: "LOR", LOGICAL_XOR: "LXOR",
    MAX_LOCATION: "MAXLOC", MIN_LOCATION: "MINLOC",
}
# NumPy's name and kind, the item size, and MPI's name.
ELEMENT_TYPES = {
    INT8: ("int8", "i", 1, "INT8_T"), UINT8: ("uint8", "u", 1, "UINT8_T"),
    INT16: ("int16", "i", 2, "INT16_T"), UINT16: ("uint16", "u", 2, "UINT16_T"),
    INT32: ("int32", "i", 4, "INT32_T"), UINT32: ("uint32", "u", 4, "UINT32_T"),
    INT64: ("int64", "i", 8, "INT64_T"), UINT64: ("uint64", "u", 8, "UINT64_T"),
    FLOAT32: ("float32", "f", 4, "FLOAT"), COMPLEX64: ("complex64", "c", 8, "C_FLOAT_COMPLEX"),
    FLOAT64: ("float64", "f", 8, "DOUBLE"), COMPLEX128: ("complex128", "c", 16, "C_DOUBLE_COMPLEX"),
    LONG_DOUBLE: ("longdouble", "f", sizeof(long double), "LONG_DOUBLE"),
    LONG_COMPLEX: ("clongdouble", "c", 2 * sizeof(long double), "C_LONG_DOUBLE_COMPLEX"),
    BOOL: ("bool", "b", 1, "C_BOOL"),
    # The kinds of pairs are our own: "I" where the value is an integer, and "F" where it is a float.
    INT16_PAIR: ("int16 and int", "I", 6, "SHORT_INT"), INT32_PAIR: ("int32 and int", "I", 8, "TWOINT"),
    INT64_PAIR: ("int64 and int", "I", 12, "LONG_INT"),
    FLOAT32_PAIR: ("float32 and int", "F", 8, "FLOAT_INT"),
    FLOAT64_PAIR: ("float64 and int", "F", 12, "DOUBLE_INT"),
    LONG_DOUBLE_PAIR: ("longdouble and int", "F", sizeof(long double) + 4, "LONG_DOUBLE_INT"),
}


cdef Element element_of(str kind, size_t item_size) noexcept:
    """The element for a NumPy kind and size, in this machine's byte order."""
    for element, known in ELEMENT_TYPES.items():
        if known[1] == kind and known[2] == item_size:
            return <Element><int>element
    return OTHER_ELEMENT


cdef fill_table():
    by_kind = {"c": (SUM, PROD), "f": (SUM, PROD, MAX, MIN), "b": (LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR)}
    by_kind |= dict.fromkeys("iu", range(<int>MAX_LOCATION)) | dict.fromkeys(
        "IF", (MAX_LOCATION, MIN_LOCATION)
    )
    for element, (_, kind, item_size, _) in ELEMENT_TYPES.items():
        kernel = kernels.KERNELS[element]
        for op in by_kind[kind]:
            reductions[<int>element][<int>op] = Reduction(
                <Combine><uintptr_t>kernel, <Operator><int>op, <Element><int>element, item_size
            )


fill_table()

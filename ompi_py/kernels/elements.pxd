"""What a reduction works on, and how."""


cdef enum Element:
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64
    FLOAT32
    FLOAT64
    LONG_DOUBLE
    COMPLEX64
    COMPLEX128
    LONG_COMPLEX
    BOOL
    # A value and an int, packed, for MINLOC and MAXLOC.
    INT16_PAIR
    INT32_PAIR
    INT64_PAIR
    FLOAT32_PAIR
    FLOAT64_PAIR
    LONG_DOUBLE_PAIR
    OTHER_ELEMENT


cdef enum Operator:
    SUM
    PROD
    MAX
    MIN
    BIT_AND
    BIT_OR
    BIT_XOR
    LOGICAL_AND
    LOGICAL_OR
    LOGICAL_XOR
    MAX_LOCATION
    MIN_LOCATION
    OTHER_OPERATOR


# result[i] = left[i] OP right[i] over `size` bytes. `result` may be exactly `left` or `right`.
ctypedef void (*Combine)(
    Operator op, char* result, const char* left, const char* right, size_t size
) noexcept nogil


cdef struct Reduction:
    Combine combine  # NULL if we have no kernel, so that Python has to apply the operator.
    Operator op
    Element element
    size_t item_size


cdef Element element_of(str kind, size_t item_size) noexcept
cdef Reduction reductions[<int>OTHER_ELEMENT + 1][<int>OTHER_OPERATOR + 1]


cdef inline void combine(
    const Reduction* reduction, char* result, const char* left, const char* right, size_t size
) noexcept nogil:
    reduction.combine(reduction.op, result, left, right, size)

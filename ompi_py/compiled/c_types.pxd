"""C's types as dtypes, for both packages' `capi`. Users' extensions hold the numbers, which never change."""

ctypedef fused integer:
    # Of 32 or 64 bits. To Cython a `signed long`, such as int64_t, is another type than `long`.
    int
    long
    long long
    signed int
    signed long
    signed long long
    Py_ssize_t
    unsigned int
    unsigned long
    unsigned long long

ctypedef fused word:
    # What can be fetched and set atomically.
    integer
    float
    double

ctypedef fused flag:
    # What can be waited for.
    integer
    short
    signed short
    unsigned short

ctypedef fused integral:
    # Of any size.
    flag
    char
    signed char
    unsigned char

ctypedef fused real:
    # What has an order.
    integral
    float
    double

ctypedef fused element:
    # For any other data, cast the pointers to char* and count bytes.
    real
    float complex
    double complex


cdef enum:
    # A dtype is its size, with one of these unless it is an unsigned integer.
    SIZE_BITS = 31
    SIGNED_INTEGER = 32
    FLOAT = 64
    COMPLEX = 128


cdef inline int dtype_of(const element* _pointer) noexcept nogil:
    if element is float or element is double:
        return FLOAT | sizeof(element)
    elif element in real:
        return (SIGNED_INTEGER if <element>-1 < <element>1 else 0) | sizeof(element)
    else:
        return COMPLEX | sizeof(element)

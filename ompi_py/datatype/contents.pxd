"""Contents: one word that travels with data, and says which types it holds and in what order of axes.

What it says of many senders together is `merged`, which gives one result in whatever order they are heard.
"""

from libc.stdint cimport uint32_t


cdef enum:
    # The types. None means bytes, which suit everything. Numbers of one type have a bit, whatever their sign,
    # and a complex number counts as two real ones. Below MIXED is a digest of the sequence of types instead.
    TYPES = 1023
    MIXED = 512
    MANY_MIXTURES = TYPES
    # Of a whole array of several dimensions.
    C_ORDER = 1 << 10
    FORTRAN_ORDER = 1 << 11
    ORDERS = C_ORDER | FORTRAN_ORDER
    ONLY_OURS = 1 << 12  # mpi4py could not be handed this buffer, or would have to copy it.
    SHAPE_SHIFT = 13  # Above it is a digest of the array's shape.
    MANY_SHAPES = (1 << 32 - SHAPE_SHIFT) - 1
    # No array has a shape but no order, so these are free for the calls on objects.
    IN_PIECES = 1 << SHAPE_SHIFT  # A pickle with long strings of bytes.
    AN_OFFER = 2 << SHAPE_SHIFT  # See binding/object_reductions.pyx.


cdef str describe_difference(uint32_t sent, uint32_t expected, str sender)


cdef inline uint32_t merged(uint32_t one, uint32_t other) noexcept nogil:
    if one == other:
        return one
    cdef uint32_t both = one | other
    if both & MIXED and types_differ(one, other):
        both |= MANY_MIXTURES
    if one & ORDERS and other & ORDERS and (one ^ other) >> SHAPE_SHIFT:
        both |= <uint32_t>MANY_SHAPES << SHAPE_SHIFT
    return both


cdef inline bint types_differ(uint32_t sent, uint32_t expected) noexcept nogil:
    return (sent ^ expected) & TYPES and sent & TYPES and expected & TYPES


cdef inline bint orders_differ(uint32_t sent, uint32_t expected) noexcept nogil:
    return (sent | expected) & ORDERS == ORDERS and sent >> SHAPE_SHIFT == expected >> SHAPE_SHIFT


cdef inline bint contents_differ(uint32_t sent, uint32_t expected) noexcept nogil:
    return sent != expected and (types_differ(sent, expected) or orders_differ(sent, expected))


cdef inline bint suits_mpi(uint32_t everyones) noexcept nogil:
    """No member has a buffer that only we can use, and none can differ from another."""
    cdef uint32_t types = everyones & TYPES
    cdef bint has_many_types = types == MANY_MIXTURES if types & MIXED else types & types - 1 != 0
    return not (has_many_types or everyones & ONLY_OURS or everyones & ORDERS == ORDERS)


cdef inline uint32_t order_of(int dimensions, const Py_ssize_t* shape, bint is_fortran) noexcept nogil:
    cdef uint32_t digest = 0
    cdef int axis, long_axes = 0, first = 0, last = dimensions - 1
    for axis in range(dimensions):
        if shape[axis] != 1:
            digest = ((digest ^ digest >> 15) + <uint32_t>shape[axis]) * 0x9E3779B1U
            long_axes += 1
    if long_axes < 2:
        return 0
    # A shape often meets its reverse on purpose, so one bit tells the two apart for certain.
    while first < last and (shape[first] == 1 or shape[last] == 1 or shape[first] == shape[last]):
        first, last = first + (shape[last] != 1), last - (shape[first] != 1 or shape[last] == 1)
    digest = min(max(digest >> SHAPE_SHIFT + 1, 1U), MANY_SHAPES // 2 - 1U)
    digest = digest << 1 | (shape[first] < shape[last])
    return digest << SHAPE_SHIFT | (FORTRAN_ORDER if is_fortran else C_ORDER)

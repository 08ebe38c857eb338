"""A difference in contents, in words."""

TYPE_NAMES = ("bool", "int16", "int32", "int64", "float16", "float32", "float64", "longdouble")
"""By bit."""


cdef str name_of(uint32_t types):
    if types == MANY_MIXTURES:
        return "several sequences of types"
    if types & MIXED:
        return "records of mixed types"
    return " and ".join([name for bit, name in enumerate(TYPE_NAMES) if types >> bit & 1])


cdef str describe_difference(uint32_t sent, uint32_t expected, str sender):
    cdef uint32_t theirs = sent & TYPES, ours = expected & TYPES
    if types_differ(sent, expected):
        if not (theirs | ours) & MIXED:
            theirs &= ~ours  # Among many senders, some may have had the right type.
        problem = (
            f"element types differ: {sender} sent {name_of(theirs)}, "
            f"but the receive buffer holds {'other ' if theirs & ours & MIXED else ''}{name_of(ours)}"
        )
        remedy = "pass MPI.BYTE as the datatype on both sides to move the bits on purpose"
    else:
        orders = ("Fortran", "C") if expected & C_ORDER else ("C", "Fortran")
        problem = (
            f"memory orders differ: {sender} sent an array in {orders[0]} order, but the receive buffer of "
            f"that shape is in {orders[1]} order"
        )
        remedy = "give both one order, as numpy.ascontiguousarray does"
    return f"{problem}. The bytes have arrived as they were; {remedy}, or set type_check=off"

"""Checking the arguments of Python calls. The common cases are inline, in the .pxd; here are the rest."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.limits cimport CHAR_MIN
from libc.stdint cimport INT64_MIN, UINT64_MAX
cimport cython

from ompi_py.kernels.elements cimport element_of
from oshmem_py.args cimport rules
from oshmem_py.atomic.cpu cimport ADD, AND, OR, SWAP, XOR
from oshmem_py.runtime.wait_until cimport ABOVE, BELOW, EQUAL

import numbers

import numpy

from oshmem_py.args.constants import AMO, CMP, OP, SIGNAL
from oshmem_py.args.errors import integer
from oshmem_py.args.memory_order import order_of, pair_by_index
from oshmem_py.args.records import hides_fields

cnp.import_array()

# By NumPy's kind of a target: the kinds of value that `p` takes for it.
cdef dict SOURCE_KINDS = {"b": "biu", "f": "biuf", "c": "biufc", "S": "S", "U": "U"}


@cython.final
cdef class Choice:
    """An argument that is one of a few things, and what each of its spellings means."""

    def __cinit__(self, str role, dict meanings, str advice):
        self.role = role
        self.meanings = meanings
        self.advice = advice


comparisons = Choice(
    "cmp",
    {
        spelling: accepted
        for member, symbol, accepted in (
            (CMP.EQ, "==", EQUAL),
            (CMP.NE, "!=", BELOW | ABOVE),
            (CMP.GT, ">", ABOVE),
            (CMP.LE, "<=", BELOW | EQUAL),
            (CMP.LT, "<", BELOW),
            (CMP.GE, ">=", ABOVE | EQUAL),
        )
        for spelling in (member, symbol, member.name.lower())
    },
    "a shmem.CMP member, or '==', '<=' etc.",
)
signal_ops = Choice(
    "sigop",
    {SIGNAL.SET: SWAP, SIGNAL.ADD: ADD, "set": SWAP, "add": ADD},
    "shmem.SIGNAL_SET or shmem.SIGNAL_ADD",
)
atomic_ops = Choice(
    "op",
    {AMO.SET: SWAP, AMO.INC: INCREMENT, AMO.ADD: ADD, AMO.AND: AND, AMO.OR: OR, AMO.XOR: XOR},
    f"a shmem.AMO member, or one of {', '.join(AMO)}",
)
operators = Choice(
    "op",
    {
        OP.SUM: Operator.SUM,
        OP.PROD: Operator.PROD,
        OP.MAX: Operator.MAX,
        OP.MIN: Operator.MIN,
        OP.AND: Operator.BIT_AND,
        OP.OR: Operator.BIT_OR,
        OP.XOR: Operator.BIT_XOR,
    },
    "a shmem.OP member, or one of sum, prod, max, min, and, or, xor",
)


cdef learn_elements():
    for number in range(BUILTIN_TYPES):
        elements[number] = Element.OTHER_ELEMENT
    for dtype in map(numpy.dtype, "bhilqBHILQfdgFDG"):
        elements[<int>dtype.num] = element_of(dtype.kind, dtype.itemsize)


learn_elements()


cdef int refuse_non_array(World world, str call, str role, object array) except -1:
    return refuse(world, call, TypeError, f"{role} must be a numpy.ndarray, not {type(array).__name__}")


cdef int refuse_array(
    World world, str call, str role, object array, Violation violation, Elements accepted
) except -1:
    kinds = "integer or float" if accepted == rules.INTEGERS_OR_FLOATS else "integer"
    sizes = "16, 32 or 64" if accepted == rules.INTEGERS_OR_SHORTS else "32 or 64"
    problems = {
        rules.NOT_CONTIGUOUS: "is not contiguous",
        rules.READ_ONLY: "is read-only",
        rules.NOT_SYMMETRIC: "is not symmetric memory; allocate it with shmem.zeros() or shmem.empty()",
        rules.FREED: "is not symmetric memory any more: it has been freed",
        rules.OUTSIDE_BLOCK: "reaches outside its block of symmetric memory",
        rules.WRONG_ELEMENT: f"has dtype {array.dtype}, but must be a native {kinds} of {sizes} bits",
        rules.MISALIGNED: f"is not aligned to its {array.itemsize} bytes",
    }
    kind = TypeError if violation == rules.WRONG_ELEMENT else ValueError
    return refuse(world, call, kind, f"{role} {problems[violation]}")


cdef int check_plain_data(World world, str call, object dtype) except -1:
    if dtype.hasobject:
        refuse(world, call, TypeError, "an object dtype holds pointers, which mean nothing to another PE")
    return 0


cdef bint may_hide_fields(cnp.ndarray records) except -1:
    """Not if they have the very dtype that their memory was allocated with."""
    cdef Block block
    dtype, whole = (<object>records).dtype, (<object>records).base
    if isinstance(whole, cnp.ndarray) and whole.dtype.names is not None:
        return whole.dtype is not dtype
    block = block_of(records)
    return block is not None and block.records is not dtype


cdef int check_dtypes_slowly(World world, str call, cnp.ndarray target, cnp.ndarray source) except -1:
    target_dtype, source_dtype = (<object>target).dtype, (<object>source).dtype
    check_plain_data(world, call, target_dtype)
    check_plain_data(world, call, source_dtype)
    if target_dtype.names is not None and may_hide_fields(target) and hides_fields(target):
        problem = "target has only some fields of its records, and the others would be overwritten"
        refuse(world, call, ValueError, f"{problem}; use shmem.remote()")
    if target_dtype != source_dtype:
        refuse(
            world, call, TypeError, f"target has dtype {target_dtype}, but source has dtype {source_dtype}"
        )
    return 0


cdef object reorder_source(str call, object target, object source, size_t count, Operand* out_of):
    """Where the orders differ. Points `out_of` at the source in the target's order, and returns that."""
    pair = pair_by_index(call, target, source, count)
    if pair is None:
        return source
    staged = numpy.array(pair[1], order=order_of(target))
    out_of.place.address = cnp.PyArray_BYTES(staged)
    return staged


cdef tuple reorder_target(str call, object target, object source, size_t count, Operand* into):
    """Where the orders differ. Points `into` at a new array in the source's order.

    Returns that array and the view to copy it to afterwards, or None if the arrays are taken flat.
    """
    pair = pair_by_index(call, target, source, count)
    if pair is None:
        return None
    staged = numpy.empty_like(pair[1])
    into.place.address = cnp.PyArray_BYTES(staged)
    return staged, pair[0]


cdef object check_integer(World world, str call, str role, object value):
    try:
        return value if type(value) is int else integer(role, value)
    except TypeError as error:
        problem = str(error)
    refuse(world, call, TypeError, problem)


cdef int check_pe_slowly(World world, str call, str role, object pe, int count) except -1:
    pe = check_integer(world, call, role, pe)
    if not 0 <= pe < count:
        whose = "the" if count == world.n_pes else "the team's"
        refuse(world, call, ValueError, f"{role} {pe} is out of range; {whose} PEs are 0 to {count - 1}")
    return pe


cdef Py_ssize_t check_size(World world, str call, str role, object size, size_t most) except -1:
    size = check_integer(world, call, role, size)
    if not 0 <= size <= most:
        refuse(world, call, ValueError, f"{role} {size} is out of range; the arrays have room for {most}")
    return size


cdef Py_ssize_t check_stride(World world, str call, str role, object stride, size_t least) except -1:
    stride = check_integer(world, call, role, stride)
    if stride < least:
        refuse(world, call, ValueError, f"{role} is {stride}, but must be at least {least}")
    return min(stride, <object>PY_SSIZE_T_MAX)


cdef int refuse_many(World world, str call, str role, size_t count) except -1:
    return refuse(world, call, ValueError, f"{role} has {count} elements, but must have one; pass a[i:i+1]")


cpdef int refuse_words(World world, str call, str role, object handle, object kind) except -1:
    if type(handle) is not kind:
        problem = f"{role} must come from shmem.new_{role}(), not be a {type(handle).__name__}"
        if role == "signal" and call != "del_signal":
            problem += "; or pass a[i:i+1] of a symmetric uint64 array"
        refuse(world, call, TypeError, problem)
    return refuse(world, call, ValueError, f"the {role} has been freed")


cdef int look_up(World world, str call, Choice choice, object spelling) except -1:
    """The meaning of an enum's member, its value or its name, in any letter case."""
    is_key = isinstance(spelling, (int, str)) or isinstance(spelling, numpy.integer)
    meaning = choice.meanings.get(spelling) if is_key else None
    if meaning is None and isinstance(spelling, str):
        meaning = choice.meanings.get(spelling.strip().lower())
    if meaning is None:
        refuse(world, call, ValueError, f"unknown {choice.role} {spelling!r}; use {choice.advice}")
    return meaning


cdef const Reduction* reduction_for_others(World world, str call, Operator op, object array) except NULL:
    """As in NumPy, arithmetic on bools is logic. As in shmem4py, the dtype 'c' is C's char."""
    cdef Element element = Element.OTHER_ELEMENT
    dtype = array.dtype
    if dtype.kind == "S" and dtype.itemsize == 1:
        element = Element.INT8 if CHAR_MIN < 0 else Element.UINT8
    elif dtype.kind == "b":
        element = Element.BOOL
        if op == Operator.BIT_XOR:
            op = Operator.LOGICAL_XOR
        elif op in (Operator.SUM, Operator.MAX, Operator.BIT_OR):
            op = Operator.LOGICAL_OR
        else:
            op = Operator.LOGICAL_AND
    if reductions[<int>element][<int>op].combine == NULL:
        refuse(world, call, TypeError, f"this reduction does not apply to dtype {dtype}")
    return &reductions[<int>element][<int>op]


def _overflow(*_):
    raise OverflowError("it is too large")


cdef object fitted(World world, str call, object value, object dtype, object shape):
    """An array of the dtype, and of the value's shape if none is given.

    NumPy alone would parse text, or cut it or a fraction short.
    """
    try:
        given = numpy.asarray(value) if dtype.kind in SOURCE_KINDS else None
        if given is not None and given.size and given.dtype.kind not in SOURCE_KINDS[dtype.kind]:
            raise TypeError("it is another kind of thing")
        if isinstance(value, (numpy.ndarray, numpy.void)) and value.dtype.names not in (None, dtype.names):
            raise TypeError("it has other fields")
        with numpy.errstate(over="call", call=_overflow):
            if shape is None:
                staged = numpy.array(value, dtype)
            else:
                staged = numpy.zeros(shape, dtype)
                staged[:] = value
        if dtype.kind in "bSU" and staged.size and not (staged == given).all():
            raise ValueError("it would be changed")
    except (TypeError, ValueError, OverflowError) as error:
        problem = f"the value {value!r} does not fit dtype {dtype}: {error}"
        kind = next(kind for kind in (TypeError, ValueError, OverflowError) if isinstance(error, kind))
    else:
        return staged
    refuse(world, call, kind, problem)


cdef object one_element(World world, object target, object value):
    """The value of `p` as an array like `target`."""
    cdef uint64_t bits
    if target.dtype.kind in "iu":
        convert_slowly(world, "p", value, target, &bits)
    return fitted(world, "p", value, target.dtype, 1)


cdef int convert_slowly(World world, str call, object value, cnp.ndarray word, uint64_t* bits) except -1:
    dtype = (<object>word).dtype
    cdef size_t width = cnp.PyArray_ITEMSIZE(word)
    if isinstance(value, (numpy.ndarray, numpy.generic)) and value.size == 1:
        value = value.item()
    if dtype.kind != "f":
        value = check_integer(world, call, f"the value for dtype {dtype}", value)
        fits = INT64_MIN <= value <= UINT64_MAX and encode_integer(
            value & UINT64_MAX, value < 0, dtype.kind == "i", width, bits
        )
    elif isinstance(value, (float, numbers.Real)):
        fits = rules.encode_real(value, width, bits)
    else:
        refuse(world, call, TypeError, f"the value must be a real number for dtype {dtype}, not {value!r}")
    return 0 if fits else refuse(world, call, OverflowError, f"the value {value} does not fit dtype {dtype}")

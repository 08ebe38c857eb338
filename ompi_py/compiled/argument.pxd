"""An argument of a call from compiled code, described in plain C. Both packages' calls are made of these.

Numba's cache keeps machine code across upgrades. With any change here, raise both packages' CALL_VERSION.
"""

from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t, uint64_t
cimport numpy as cnp

from ompi_py.compiled.c_types cimport COMPLEX, FLOAT, SIGNED_INTEGER, SIZE_BITS


cdef extern from "Python.h" nogil:
    bint is_instance "PyObject_TypeCheck"(PyObject* candidate, PyTypeObject* kind)


cdef enum ArgumentKind:
    ABSENT  # The call has no such argument, or leaves it to its default.
    NONE
    SIGNED  # In `bits`, as are the next two.
    UNSIGNED
    REAL  # A double.
    ITEM  # Any scalar, at `address`.
    ARRAY
    TEXT  # `count` characters of `item_size` bytes.
    OBJECT  # A Python object at `address`, which the caller keeps alive.
    OBJECTS  # A list of `count` such addresses.
    TUPLE  # `count` Arguments.
    UNKNOWN  # `dtype` names its type.


cdef extern from "numpy/ndarraytypes.h":
    enum:
        IN_C_ORDER "NPY_ARRAY_C_CONTIGUOUS"
        IN_F_ORDER "NPY_ARRAY_F_CONTIGUOUS"
        IN_BOTH_ORDERS "(NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)"
        IS_WRITABLE "NPY_ARRAY_WRITEABLE"


cdef enum:
    # Further flags of an array.
    HAS_GAPS = 8  # Records, of which only `bits` bytes are in fields.
    HAS_SHAPE = 16  # `axes` and `shape` are set. Otherwise it is one contiguous row.


cdef struct Argument:
    # Only the fields that its kind needs are set.
    int64_t kind
    uint64_t bits
    char* address
    size_t count
    size_t item_size
    int64_t flags
    int64_t number  # NumPy's for the dtype.
    const char* dtype  # As in a .npy file; or NULL if `number` says it all.
    size_t axes
    const Py_ssize_t* shape  # The strides follow it.


cdef enum CallStatus:
    # After a failure, `take_error` has the exception.
    DONE = 0
    FAILED = -1
    FAILED_WITH_BUFFERS_IN_USE = -2  # A transfer that was interrupted may go on using the call's arrays.


cdef inline bint is_integer(const Argument* number) noexcept nogil:
    return number.kind == SIGNED or number.kind == UNSIGNED


cdef inline bint is_below(const Argument* number, uint64_t limit) noexcept nogil:
    return is_integer(number) and number.bits < limit


cdef inline bint is_object_of(const Argument* argument, object kind) noexcept nogil:
    return argument.kind == OBJECT and is_instance(<PyObject*>argument.address, <PyTypeObject*>kind)


cdef inline int number_of(int dtype) noexcept nogil:
    """NumPy's, for a dtype of c_types.pxd."""
    cdef int size = dtype & SIZE_BITS
    cdef bint is_signed = dtype & SIGNED_INTEGER
    if dtype & FLOAT:
        return cnp.NPY_FLOAT32 if size == 4 else cnp.NPY_FLOAT64
    if dtype & COMPLEX:
        return cnp.NPY_COMPLEX64 if size == 8 else cnp.NPY_COMPLEX128
    if size == 8:
        return cnp.NPY_INT64 if is_signed else cnp.NPY_UINT64
    if size == 4:
        return cnp.NPY_INT32 if is_signed else cnp.NPY_UINT32
    if size == 2:
        return cnp.NPY_INT16 if is_signed else cnp.NPY_UINT16
    return cnp.NPY_INT8 if is_signed else cnp.NPY_UINT8


cdef inline void set_number(Argument* argument, int kind, uint64_t bits) noexcept nogil:
    argument.kind = kind
    argument.bits = bits


cdef inline void set_object(Argument* argument, object handle) noexcept nogil:
    argument.kind = NONE if handle is None else OBJECT
    argument.address = <char*><PyObject*>handle


cdef inline void set_item(Argument* argument, int dtype, const void* address) noexcept nogil:
    argument.kind = ABSENT if address == NULL else ITEM
    argument.address = <char*>address
    argument.item_size = dtype & SIZE_BITS
    argument.number = number_of(dtype)
    argument.dtype = NULL


cdef inline void set_array(Argument* argument, int dtype, const void* address, size_t count) noexcept nogil:
    set_item(argument, dtype, address)
    argument.kind = NONE if address == NULL and count else ARRAY
    argument.count = count
    argument.flags = IN_BOTH_ORDERS | IS_WRITABLE

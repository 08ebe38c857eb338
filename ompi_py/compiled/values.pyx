"""A compiled caller's arguments as Python's values. Arrays are views of the caller's own memory."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_FromKindAndData
from libc.stdint cimport int64_t
cimport numpy as cnp

from ompi_py.compiled.argument cimport ABSENT, ARRAY, FAILED_WITH_BUFFERS_IN_USE, HAS_GAPS, HAS_SHAPE
from ompi_py.compiled.argument cimport IN_C_ORDER, IN_F_ORDER, IS_WRITABLE, ITEM, NONE, OBJECT, OBJECTS, REAL
from ompi_py.compiled.argument cimport SIGNED, TEXT, TUPLE, UNKNOWN, UNSIGNED

from ompi_py.compiled.dtypes import dtype_from

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.dtype stolen, int axes, const Py_ssize_t* shape, const Py_ssize_t* strides,
        void* data, int flags, void* prototype
    )


cdef object array_at(
    const Argument* argument, int axes, const Py_ssize_t* shape, const Py_ssize_t* strides, int flags
):
    cdef cnp.dtype dtype = (
        cnp.PyArray_DescrFromType(argument.number) if argument.dtype == NULL
        else dtype_from(argument.dtype.decode())
    )
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, axes, shape, strides, argument.address, flags, NULL
    )


cdef object room_of(const Argument* item):
    """An array of that one item."""
    cdef Py_ssize_t one = 1
    return array_at(item, 1, &one, NULL, IS_WRITABLE)


cdef object array_of(const Argument* argument, object keeper):
    cdef Py_ssize_t count = argument.count
    if argument.address == NULL:  # NumPy would take flags for an order.
        return array_at(argument, 1, &count, NULL, 0)
    cdef int flags = argument.flags & IS_WRITABLE
    if argument.flags & HAS_SHAPE:
        array = array_at(argument, argument.axes, argument.shape, argument.shape + argument.axes, flags)
    else:
        array = array_at(argument, 1, &count, NULL, flags)
    if keeper is not None:
        cnp.set_array_base(array, keeper)
    return array


cdef object to_python(const Argument* argument, object keeper):
    """`keeper`, unless it is None, lives as long as the arrays."""
    cdef const Argument* parts = <Argument*>argument.address
    cdef size_t index
    if argument.kind == NONE:
        return None
    if argument.kind == SIGNED:
        return <int64_t>argument.bits
    if argument.kind == UNSIGNED:
        return argument.bits
    if argument.kind == REAL:
        return (<const double*>&argument.bits)[0]
    if argument.kind == TEXT:
        return PyUnicode_FromKindAndData(argument.item_size, argument.address, argument.count)
    if argument.kind == OBJECT:
        return <object><PyObject*>argument.address
    if argument.kind == OBJECTS:
        return [<object>(<PyObject**>argument.address)[index] for index in range(argument.count)]
    if argument.kind == TUPLE:
        return tuple([to_python(&parts[index], keeper) for index in range(argument.count)])
    if argument.kind == UNKNOWN:
        return unknown(argument.dtype.decode())
    return room_of(argument).copy()[0] if argument.kind == ITEM else array_of(argument, keeper)


cdef object unknown(str type_name):
    """Stands for a value of a type that no call takes, in the message that refuses it."""
    return type(type_name, (), {"__repr__": lambda self: f"a {type_name}"})()


# What `numba_arguments` has to know.
CONSTANTS = {
    **{"ABSENT": ABSENT, "NONE": NONE, "SIGNED": SIGNED, "UNSIGNED": UNSIGNED, "REAL": REAL, "ITEM": ITEM},
    **{"ARRAY": ARRAY, "TEXT": TEXT, "OBJECT": OBJECT, "OBJECTS": OBJECTS, "TUPLE": TUPLE},
    **{"C_ORDER": IN_C_ORDER, "F_ORDER": IN_F_ORDER, "WRITABLE": IS_WRITABLE, "HAS_GAPS": HAS_GAPS},
    **{"UNKNOWN": UNKNOWN, "HAS_SHAPE": HAS_SHAPE, "FAILED_WITH_BUFFERS_IN_USE": FAILED_WITH_BUFFERS_IN_USE},
}

from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t
cimport cython
cimport numpy as cnp

from ompi_py.kernels.elements cimport Element, Operator, Reduction, reductions
from ompi_py.system.arrays cimport element_count
from oshmem_py.args.handles cimport Words, team_of_context
from oshmem_py.args.rules cimport INTEGERS, Elements, Violation, array_violation, encode_integer
from oshmem_py.args.rules cimport share_an_order, symmetry_violation, word_violation
from oshmem_py.memheap.blocks cimport Block, Place, block_of
from oshmem_py.runtime.world cimport TeamInfo, World, refuse
from ompi_py.kernels.strided cimport overlap


cdef extern from "Python.h":
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow)


cdef enum:
    BUILTIN_TYPES = 24
    INCREMENT = 64  # Stands beside the Amos, for an ADD of 1.


cdef struct Operand:
    # A checked array.
    Place place  # Only `address` is set unless it is symmetric.
    size_t count
    size_t item_size


@cython.final
cdef class Choice:
    cdef str role
    cdef dict meanings
    cdef str advice


cdef Element elements[BUILTIN_TYPES]  # By NumPy's type number.
cdef Choice comparisons, signal_ops, atomic_ops, operators

cdef int refuse_non_array(World world, str call, str role, object array) except -1
cdef int refuse_array(
    World world, str call, str role, object array, Violation violation, Elements accepted
) except -1
cdef object check_integer(World world, str call, str role, object value)
cdef int check_pe_slowly(World world, str call, str role, object pe, int count) except -1
cdef int check_plain_data(World world, str call, object dtype) except -1
cdef int check_dtypes_slowly(World world, str call, cnp.ndarray target, cnp.ndarray source) except -1
cdef object reorder_source(str call, object target, object source, size_t count, Operand* out_of)
cdef tuple reorder_target(str call, object target, object source, size_t count, Operand* into)
cdef Py_ssize_t check_size(World world, str call, str role, object size, size_t most) except -1
cdef Py_ssize_t check_stride(World world, str call, str role, object stride, size_t least) except -1
cdef int refuse_many(World world, str call, str role, size_t count) except -1
cpdef int refuse_words(World world, str call, str role, object handle, object kind) except -1
cdef int look_up(World world, str call, Choice choice, object spelling) except -1
cdef const Reduction* reduction_for_others(World world, str call, Operator op, object array) except NULL
cdef object fitted(World world, str call, object value, object dtype, object shape)
cdef object one_element(World world, object target, object value)
cdef int convert_slowly(World world, str call, object value, cnp.ndarray word, uint64_t* bits) except -1


cdef inline int check_pe(World world, str call, str role, object pe, int count) except -1:
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(pe, &overflow) if type(pe) is int else -1
    return number if 0 <= number < count else check_pe_slowly(world, call, role, pe, count)


cdef inline int check_peer(World world, str call, object pe, object ctx) except -1:
    """The world's number for a PE of the context's team."""
    if ctx is None:
        return check_pe(world, call, "pe", pe, world.n_pes)
    cdef TeamInfo team_info = team_of_context(world, call, ctx)
    return team_info.pes[check_pe(world, call, "pe", pe, team_info.size)]


cdef inline int check_array(
    World world, str call, str role, object array, bint writable, Operand* operand
) except -1:
    if type(array) is not cnp.ndarray and not cnp.PyArray_Check(array):
        refuse_non_array(world, call, role, array)
    cdef Violation violation = array_violation(cnp.PyArray_FLAGS(<cnp.ndarray>array), writable)
    if violation:
        refuse_array(world, call, role, array, violation, INTEGERS)
    operand.place.address = cnp.PyArray_BYTES(<cnp.ndarray>array)
    operand.count = element_count(<cnp.ndarray>array)
    operand.item_size = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    return 0


cdef inline int check_symmetric(
    World world, str call, str role, object array, bint writable, Operand* operand
) except -1:
    check_array(world, call, role, array, writable, operand)
    cdef Block block = block_of(<cnp.ndarray>array)
    cdef char* address = operand.place.address
    cdef Violation violation = symmetry_violation(
        NULL if block is None else <PyObject*>block, address, operand.count * operand.item_size
    )
    if violation:
        refuse_array(world, call, role, array, violation, INTEGERS)
    operand.place = block.place
    operand.place.address = address
    return 0


cdef inline int check_dtypes(World world, str call, object target, object source) except -1:
    """Both are arrays. They must hold the same plain data."""
    if (
        cnp.PyArray_DESCR(<cnp.ndarray>target) != cnp.PyArray_DESCR(<cnp.ndarray>source)
        or not 0 <= cnp.PyArray_TYPE(<cnp.ndarray>target) < cnp.NPY_OBJECT
    ):
        check_dtypes_slowly(world, call, <cnp.ndarray>target, <cnp.ndarray>source)
    return 0


cdef inline int check_transfer(
    World world, str call, bint is_put, object target, object source, Operand* into, Operand* out_of
) except -1:
    if is_put:
        check_symmetric(world, call, "target", target, True, into)
        check_array(world, call, "source", source, False, out_of)
    else:
        check_array(world, call, "target", target, True, into)
        check_symmetric(world, call, "source", source, False, out_of)
    return check_dtypes(world, call, target, source)


cdef inline bint orders_differ(object target, object source) noexcept:
    """Both are contiguous arrays. Whether one is so only in C order, and the other only in Fortran order."""
    return not share_an_order(cnp.PyArray_FLAGS(<cnp.ndarray>target), cnp.PyArray_FLAGS(<cnp.ndarray>source))


cdef inline Py_ssize_t count_to_move(World world, str call, object size, size_t most) except -1:
    return most if size is None else check_size(world, call, "size", size, most)


cdef inline size_t runs_in(size_t count, size_t run, size_t stride) noexcept nogil:
    """How many runs of elements fit an array."""
    return (count - run) // stride + 1 if count >= run else 0


cdef inline Element element_numbered(int64_t number) noexcept nogil:
    return elements[number] if 0 <= number < BUILTIN_TYPES else Element.OTHER_ELEMENT


cdef inline Element element_in(object array) noexcept:
    cdef int number = cnp.PyArray_TYPE(<cnp.ndarray>array)
    return element_numbered(number) if cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>array) else Element.OTHER_ELEMENT


cdef inline int check_words(
    World world, str call, str role, object array, bint writable, Elements accepted, Operand* operand
) except -1:
    """Aligned, symmetric elements that a processor reads and writes whole. Returns their Element."""
    check_symmetric(world, call, role, array, writable, operand)
    cdef Element element = element_in(array)
    cdef Violation violation = word_violation(element, accepted, operand.place.address, operand.item_size)
    if violation:
        refuse_array(world, call, role, array, violation, accepted)
    return element


cdef inline int check_single(World world, str call, str role, const Operand* operand) except -1:
    return 0 if operand.count == 1 else refuse_many(world, call, role, operand.count)


cdef inline const Place* check_handle(World world, str call, str role, object handle, type kind) except NULL:
    """Where the words of a signal or a lock are."""
    if type(handle) is not kind or (<Words>handle).block is None or not (<Words>handle).block.is_live:
        refuse_words(world, call, role, handle, kind)
    return &(<Words>handle).block.place


cdef inline object check_signal(World world, str call, object signal, type kind, bint writable, Place* place):
    """One from `new_signal`, which has that kind, or an element of a symmetric array. Returns its array."""
    cdef Operand word
    if type(signal) is kind or not cnp.PyArray_Check(signal):
        place[0] = check_handle(world, call, "signal", signal, kind)[0]
        return (<Words>signal)._array
    if element_in(signal) != Element.UINT64:
        refuse(world, call, TypeError, f"signal has dtype {signal.dtype}, but must be a native uint64")
    check_words(world, call, "signal", signal, writable, INTEGERS, &word)
    check_single(world, call, "signal", &word)
    place[0] = word.place
    return signal


cdef inline const Reduction* check_reduction(
    World world, str call, Operator op, object target, object source
) except NULL:
    cdef const Reduction* reduction = &reductions[<int>element_in(target)][<int>op]
    if reduction.combine == NULL:
        reduction = reduction_for_others(world, call, op, target)
    if not (cnp.PyArray_ISALIGNED(<cnp.ndarray>target) and cnp.PyArray_ISALIGNED(<cnp.ndarray>source)):
        refuse(world, call, ValueError, f"target and source must be aligned for their dtype, {target.dtype}")
    return reduction


cdef inline int check_apart(
    World world, str call, const char* target, size_t written, const char* source, size_t read
) except -1:
    if overlap(target, written, source, read):
        refuse(world, call, ValueError, "target and source overlap; they must be the same or apart")
    return 0


cdef inline bint is_number(int element) noexcept nogil:
    """Whether `convert` and `to_number` take it."""
    return element <= Element.UINT64 or element == Element.FLOAT32 or element == Element.FLOAT64


cdef inline int convert(
    World world, str call, object value, object word, int element, uint64_t* bits
) except -1:
    """The bits of a scalar in the word's dtype, zero-extended."""
    cdef int overflow = 0
    cdef long long number
    cdef size_t width
    if type(value) is int and element <= Element.UINT64:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        width = cnp.PyArray_ITEMSIZE(<cnp.ndarray>word)
        if not overflow and encode_integer(number, True, element <= Element.INT64, width, bits):
            return 0
    elif type(value) is float and element == Element.FLOAT64:
        (<double*>bits)[0] = value
        return 0
    return convert_slowly(world, call, value, <cnp.ndarray>word, bits)


cdef inline object to_number(uint64_t bits, int element):
    cdef uint32_t low = bits
    if element == Element.INT64:
        return <int64_t>bits
    if element == Element.INT32:
        return <int32_t>low
    if element == Element.FLOAT64:
        return (<double*>&bits)[0]
    if element == Element.FLOAT32:
        return (<float*>&low)[0]
    if element == Element.INT16:
        return <int16_t>low
    if element == Element.INT8:
        return <int8_t>low
    return bits

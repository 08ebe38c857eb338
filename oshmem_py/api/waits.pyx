"""Waiting for words of our own symmetric memory to change, and testing whether they have."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_signal, check_single, check_words, comparisons, convert
from oshmem_py.args.checks cimport look_up
from oshmem_py.args.rules cimport INTEGERS_OR_SHORTS
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime.wait_until cimport ALL, ANY, SOME, Comparison, Quorum, observe, set_comparison
from oshmem_py.runtime.world cimport World, refuse, running
from oshmem_py.spml.am_protocol cimport store_bits

import numpy

from oshmem_py.api import signals
from oshmem_py.args.memory_order import order_of

cnp.import_array()

cdef type Signal = signals.Signal
cdef object INTS = numpy.dtype(numpy.intc), OBJECTS = numpy.dtype(object)


cdef inline int prepare(
    World world, str call, str role, ivars, cmp, Operand* words, Comparison* comparison
) except -1:
    """Returns the Element."""
    cdef int element = check_words(world, call, role, ivars, False, INTEGERS_OR_SHORTS, words)
    cdef int accepted = look_up(world, call, comparisons, cmp)
    set_comparison(comparison, words.place.address, words.count, words.item_size, element, accepted)
    return element


cdef inline int run(World world, str call, Comparison* comparison, Quorum quorum, bint waits) except -1:
    cdef Caller caller = python_caller()
    cdef Outcome outcome = observe(world, &caller, comparison, quorum, waits)
    retake_gil(&caller)
    return settle_orphans() if outcome == OK else world.check(call, outcome, None)


cdef inline int compare_one(
    World world, str call, bint waits, ivar, cmp, value, Comparison* comparison
) except -1:
    cdef Operand word
    cdef int element = prepare(world, call, "ivar", ivar, cmp, &word, comparison)
    check_single(world, call, "ivar", &word)
    convert(world, call, value, ivar, element, &comparison.value)
    return run(world, call, comparison, ALL, waits)


def wait_until(ivar, cmp, value):
    """Block until `ivar cmp value` holds for this PE's own `ivar`, a symmetric array of one integer.

    `cmp` is a CMP member, its name, or one of '==', '!=', '<', '<=', '>' and '>='.
    """
    cdef Comparison comparison
    compare_one(running("wait_until"), "wait_until", True, ivar, cmp, value, &comparison)


def test(ivar, cmp, value):
    """Tell whether `ivar cmp value` holds for this PE's own `ivar`."""
    cdef Comparison comparison
    compare_one(running("test"), "test", False, ivar, cmp, value, &comparison)
    return comparison.found != 0


def signal_wait_until(signal, cmp, value):
    """Block until `signal cmp value` holds for this PE's own signal, and return the value that it held."""
    cdef World world = running("signal_wait_until")
    cdef Comparison comparison
    cdef Place word
    array = check_signal(world, "signal_wait_until", signal, Signal, False, &word)
    compare_one(world, "signal_wait_until", True, array, cmp, value, &comparison)
    return comparison.seen


cdef cnp.ndarray flat(World world, str call, str role, entries, dtype, ivars, size_t count):
    """At least `count` entries as an aligned array of the dtype.

    With the shape of `ivars` they go by index, and otherwise in memory order.
    """
    cdef bint is_status = role == "status"
    if (
        type(entries) is cnp.ndarray
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>entries)
        and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>ivars)
        and cnp.PyArray_EquivTypes(<cnp.dtype>cnp.PyArray_DESCR(<cnp.ndarray>entries), dtype)
    ):
        array = entries
    else:
        try:
            # No entry of a status may be cut down to zero.
            array = numpy.array(numpy.not_equal(entries, 0) if is_status else entries, dtype)
            array = array.ravel(order_of(ivars) if array.ndim > 1 and array.shape == ivars.shape else "K")
        except (TypeError, ValueError, OverflowError):
            array = None
        if array is None or not numpy.iterable(entries) and not isinstance(entries, numpy.ndarray):
            refuse(world, call, TypeError, f"{role} must be a sequence of integers, not {entries!r}")
    if <size_t>cnp.PyArray_SIZE(<cnp.ndarray>array) < count:
        refuse(world, call, ValueError, f"{role} has {array.size} entries, but ivars has {count}")
    return array


cdef cnp.ndarray operands(World world, str call, values, ivars, int element, size_t count):
    """Values of another type are converted one by one, so that none is rounded or wrapped."""
    dtype = ivars.dtype
    if isinstance(values, cnp.ndarray) and cnp.PyArray_EquivArrTypes(values, <cnp.ndarray>ivars):
        return flat(world, call, "values", values, dtype, ivars, count)
    cdef cnp.ndarray converted = numpy.empty(count, dtype)
    cdef size_t index, width = cnp.PyArray_ITEMSIZE(converted)
    cdef uint64_t bits
    cdef list entries = flat(world, call, "values", values, OBJECTS, ivars, count).ravel().tolist()
    for index in range(count):
        value = entries[index]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        convert(world, call, value, ivars, element, &bits)
        store_bits(cnp.PyArray_BYTES(converted) + index * width, bits, width)
    return converted


cdef object compare_many(str call, Quorum quorum, bint waits, bint is_vector, ivars, cmp, value, status):
    cdef World world = running(call)
    cdef Operand words
    cdef Comparison comparison
    cdef cnp.ndarray values, mask
    cdef size_t index
    cdef int element = prepare(world, call, "ivars", ivars, cmp, &words, &comparison)
    if is_vector:
        values = operands(world, call, value, ivars, element, words.count)
        comparison.values = cnp.PyArray_BYTES(values)
    else:
        convert(world, call, value, ivars, element, &comparison.value)
    if status is not None:
        mask = flat(world, call, "status", status, INTS, ivars, words.count)
        comparison.status = <const int*>cnp.PyArray_DATA(mask)
    if quorum != SOME:
        run(world, call, &comparison, quorum, waits)
        if quorum == ANY:
            return comparison.index if comparison.found else None
        return None if waits else comparison.found == comparison.count
    comparison.indices = <size_t*>PyMem_Malloc(words.count * sizeof(size_t))
    if comparison.indices == NULL:
        raise MemoryError
    try:
        run(world, call, &comparison, SOME, waits)
        return [comparison.indices[index] for index in range(comparison.found)]
    finally:
        PyMem_Free(comparison.indices)


def wait_until_all(ivars, cmp, value, status=None):
    """Block until each of `ivars` has compared with `value` as `cmp` says.

    `status` has an entry for each of `ivars`, and a nonzero one leaves it out. With none left, no call of
    this family blocks.
    """
    return compare_many("wait_until_all", ALL, True, False, ivars, cmp, value, status)


def wait_until_all_vector(ivars, cmp, values, status=None):
    """As `wait_until_all`, comparing entry i with `values[i]`."""
    return compare_many("wait_until_all_vector", ALL, True, True, ivars, cmp, values, status)


def wait_until_any(ivars, cmp, value, status=None):
    """Block until one of `ivars` matches, and return its index; None if `status` leaves all out.

    Repeated calls take turns among the entries that match.
    """
    return compare_many("wait_until_any", ANY, True, False, ivars, cmp, value, status)


def wait_until_any_vector(ivars, cmp, values, status=None):
    """As `wait_until_any`, comparing entry i with `values[i]`."""
    return compare_many("wait_until_any_vector", ANY, True, True, ivars, cmp, values, status)


def wait_until_some(ivars, cmp, value, status=None):
    """Block until one of `ivars` matches, and list the indices of all that do; none if all are left out."""
    return compare_many("wait_until_some", SOME, True, False, ivars, cmp, value, status)


def wait_until_some_vector(ivars, cmp, values, status=None):
    """As `wait_until_some`, comparing entry i with `values[i]`."""
    return compare_many("wait_until_some_vector", SOME, True, True, ivars, cmp, values, status)


def test_all(ivars, cmp, value, status=None):
    """Tell whether all of `ivars` that `status` does not leave out compare with `value` as `cmp` says."""
    return compare_many("test_all", ALL, False, False, ivars, cmp, value, status)


def test_all_vector(ivars, cmp, values, status=None):
    """As `test_all`, comparing entry i with `values[i]`."""
    return compare_many("test_all_vector", ALL, False, True, ivars, cmp, values, status)


def test_any(ivars, cmp, value, status=None):
    """The index of one of `ivars` that matches, or None. Repeated calls take turns among those that do."""
    return compare_many("test_any", ANY, False, False, ivars, cmp, value, status)


def test_any_vector(ivars, cmp, values, status=None):
    """As `test_any`, comparing entry i with `values[i]`."""
    return compare_many("test_any_vector", ANY, False, True, ivars, cmp, values, status)


def test_some(ivars, cmp, value, status=None):
    """The list of the indices of all of `ivars` that match."""
    return compare_many("test_some", SOME, False, False, ivars, cmp, value, status)


def test_some_vector(ivars, cmp, values, status=None):
    """As `test_some`, comparing entry i with `values[i]`."""
    return compare_many("test_some_vector", SOME, False, True, ivars, cmp, values, status)

"""Waiting for a word of our own symmetric memory to change."""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport uint32_t, uint64_t
cimport numpy as cnp

from ompi_py.kernels.elements cimport Element
from ompi_py.pml.progress cimport MEMORY, look_around
from ompi_py.pml.progress cimport wait_until as wait_for_condition
from ompi_py.system.atomics cimport load_acquire, load_acquire64
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.api.checks cimport Operand, check_word, convert, refuse
from oshmem_py.runtime.world cimport World, running

from oshmem_py.api.constants import CMP

cnp.import_array()


cdef enum:
    # A comparison is the set of orderings that satisfy it.
    BELOW = 1
    EQUAL = 2
    ABOVE = 4


cdef struct Comparison:
    const char* word
    bint is_wide
    int accepted
    uint64_t sign  # Flipping this bit makes signed numbers compare as unsigned ones.
    uint64_t value


cdef dict ACCEPTED = {
    spelling: accepted
    for member, symbol, accepted in (
        (CMP.EQ, "==", EQUAL),
        (CMP.NE, "!=", BELOW | ABOVE),
        (CMP.GT, ">", ABOVE),
        (CMP.LE, "<=", BELOW | EQUAL),
        (CMP.LT, "<", BELOW),
        (CMP.GE, ">=", ABOVE | EQUAL),
    )
    for spelling in (member, symbol, member.name)
}


cdef inline bint holds(void* subject) noexcept nogil:
    cdef const Comparison* test = <Comparison*>subject
    # An acquire, so that what was put ahead of the flag is seen after it.
    cdef uint64_t found = (
        load_acquire64(<uint64_t*>test.word) if test.is_wide else load_acquire(<uint32_t*>test.word)
    )
    found ^= test.sign
    return test.accepted & (BELOW if found < test.value else EQUAL if found == test.value else ABOVE)


cdef inline int prepare(World world, str call, ivar, cmp, value, Comparison* test) except -1:
    cdef Operand word
    cdef int element = check_word(world, call, "ivar", ivar, False, False, &word)
    accepted = ACCEPTED.get(cmp) if isinstance(cmp, (int, str)) else None
    if accepted is None:
        accepted = ACCEPTED.get(cmp.strip().upper() if isinstance(cmp, str) else index_or_none(cmp))
    if accepted is None:
        refuse(world, call, ValueError, f"unknown cmp {cmp!r}; use a shmem.CMP member, or '==', '<=' etc.")
    convert(world, call, value, ivar, element, &test.value)
    test.word = word.place.address
    test.is_wide = word.item_size == 8
    test.accepted = accepted
    test.sign = <uint64_t>(element == Element.INT64 or element == Element.INT32) << (8 * word.item_size - 1)
    test.value ^= test.sign
    return 0


cdef index_or_none(value):
    try:
        return PyNumber_Index(value)
    except TypeError:
        return None


def wait_until(ivar, cmp, value):
    """Block until `ivar cmp value` holds for this PE's own `ivar`."""
    cdef World world = running("wait_until")
    cdef Comparison comparison
    cdef Caller caller = python_caller()
    prepare(world, "wait_until", ivar, cmp, value, &comparison)
    cdef Outcome outcome = wait_for_condition(world.engine, &caller, holds, &comparison, MEMORY, NULL)
    retake_gil(&caller)
    if outcome != OK:
        world.check("wait_until", outcome, None)


def test(ivar, cmp, value):
    """Tell whether `ivar cmp value` holds for this PE's own `ivar`."""
    cdef World world = running("test")
    cdef Comparison comparison
    cdef Caller caller = python_caller()
    prepare(world, "test", ivar, cmp, value, &comparison)
    if holds(&comparison):
        return True
    cdef Outcome outcome = look_around(world.engine, &caller)
    retake_gil(&caller)
    world.check("test", outcome, None)
    return holds(&comparison)

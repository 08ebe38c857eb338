"""Atomic memory operations on one symmetric element."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
cimport numpy as cnp

from ompi_py.kernels.elements cimport Element
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.api.checks cimport Operand, check_default, check_pe, check_word, convert
from oshmem_py.atomic.cpu cimport ADD, AND, COMPARE_SWAP, FETCH, OR, SWAP, XOR, Amo
from oshmem_py.runtime.world cimport World, atomic, running

cnp.import_array()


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
    return bits


cdef object run(str call, Amo amo, bint fetches, target, value, cond, pe, ctx):
    cdef World world = running(call)
    cdef Operand word
    cdef uint64_t operand = 0, comparand = 0, old = 0
    role = "source" if amo == FETCH else "target"
    cdef int element = check_word(world, call, role, target, amo != FETCH, amo == FETCH or amo == SWAP, &word)
    cdef int peer = check_pe(world, call, "pe", pe)
    check_default(world, call, "ctx", ctx)
    if amo != FETCH:
        convert(world, call, value, target, element, &operand)
    if amo == COMPARE_SWAP:
        convert(world, call, cond, target, element, &comparand)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = atomic(
        world, &caller, peer, amo, &word.place, word.item_size, operand, comparand, &old if fetches else NULL
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    return to_number(old, element) if fetches else None


def atomic_fetch(source, pe, ctx=None):
    """The value of `source` on PE `pe`."""
    return run("atomic_fetch", FETCH, True, source, None, None, pe, ctx)


def atomic_set(target, value, pe, ctx=None):
    """Store `value` in `target` on PE `pe`."""
    return run("atomic_set", SWAP, False, target, value, None, pe, ctx)


def atomic_swap(target, value, pe, ctx=None):
    """Store `value` in `target` on PE `pe`, and return the old value."""
    return run("atomic_swap", SWAP, True, target, value, None, pe, ctx)


def atomic_compare_swap(target, cond, value, pe, ctx=None):
    """Store `value` in `target` on PE `pe` if that equals `cond`. Return the old value either way."""
    return run("atomic_compare_swap", COMPARE_SWAP, True, target, value, cond, pe, ctx)


def atomic_inc(target, pe, ctx=None):
    """Add 1 to `target` on PE `pe`."""
    return run("atomic_inc", ADD, False, target, 1, None, pe, ctx)


def atomic_fetch_inc(target, pe, ctx=None):
    """Add 1 to `target` on PE `pe`, and return the old value."""
    return run("atomic_fetch_inc", ADD, True, target, 1, None, pe, ctx)


def atomic_add(target, value, pe, ctx=None):
    """Add `value` to `target` on PE `pe`."""
    return run("atomic_add", ADD, False, target, value, None, pe, ctx)


def atomic_fetch_add(target, value, pe, ctx=None):
    """Add `value` to `target` on PE `pe`, and return the old value."""
    return run("atomic_fetch_add", ADD, True, target, value, None, pe, ctx)


def atomic_and(target, value, pe, ctx=None):
    """`target &= value` on PE `pe`."""
    return run("atomic_and", AND, False, target, value, None, pe, ctx)


def atomic_fetch_and(target, value, pe, ctx=None):
    """`target &= value` on PE `pe`; return the old value."""
    return run("atomic_fetch_and", AND, True, target, value, None, pe, ctx)


def atomic_or(target, value, pe, ctx=None):
    """`target |= value` on PE `pe`."""
    return run("atomic_or", OR, False, target, value, None, pe, ctx)


def atomic_fetch_or(target, value, pe, ctx=None):
    """`target |= value` on PE `pe`; return the old value."""
    return run("atomic_fetch_or", OR, True, target, value, None, pe, ctx)


def atomic_xor(target, value, pe, ctx=None):
    """`target ^= value` on PE `pe`."""
    return run("atomic_xor", XOR, False, target, value, None, pe, ctx)


def atomic_fetch_xor(target, value, pe, ctx=None):
    """`target ^= value` on PE `pe`; return the old value."""
    return run("atomic_fetch_xor", XOR, True, target, value, None, pe, ctx)

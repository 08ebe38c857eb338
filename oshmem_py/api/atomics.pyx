"""Atomic memory operations on one symmetric element."""

from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport INCREMENT, Operand, atomic_ops, check_array, check_peer, check_single
from oshmem_py.args.checks cimport check_words, convert, look_up, to_number
from oshmem_py.args.rules cimport INTEGERS, INTEGERS_OR_FLOATS, Elements
from oshmem_py.atomic.cpu cimport ADD, AND, COMPARE_SWAP, FETCH, OR, SWAP, XOR, Amo
from oshmem_py.runtime.world cimport World, atomic, atomic_nbi, refuse, running

cnp.import_array()


cdef struct Update:
    Operand word
    int element
    int peer
    uint64_t operand
    uint64_t comparand


cdef inline int prepare(
    World world, str call, Amo amo, target, value, cond, pe, ctx, Update* update
) except -1:
    role = "source" if amo == FETCH else "target"
    cdef Elements accepted = INTEGERS_OR_FLOATS if amo == FETCH or amo == SWAP else INTEGERS
    update.element = check_words(world, call, role, target, amo != FETCH, accepted, &update.word)
    check_single(world, call, role, &update.word)
    update.peer = check_peer(world, call, pe, ctx)
    update.operand = update.comparand = 0
    if amo != FETCH:
        convert(world, call, value, target, update.element, &update.operand)
    if amo == COMPARE_SWAP:
        convert(world, call, cond, target, update.element, &update.comparand)
    if is_recording:
        note_one_sided(update.peer, amo != FETCH, update.word.item_size)
    return 0


cdef object run(str call, Amo amo, bint fetches, target, value, cond, pe, ctx):
    cdef World world = running(call)
    cdef Update update
    cdef uint64_t old = 0
    prepare(world, call, amo, target, value, cond, pe, ctx, &update)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = atomic(
        world, &caller, update.peer, amo, &update.word.place, update.word.item_size, update.operand,
        update.comparand, &old if fetches else NULL
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    if not fetches:
        return None
    settle_orphans()
    return to_number(old, update.element)


cdef int start(str call, Amo amo, fetch, target, value, cond, pe, ctx) except -1:
    cdef World world = running(call)
    cdef Update update
    cdef Operand into
    prepare(world, call, amo, target, value, cond, pe, ctx, &update)
    check_array(world, call, "fetch", fetch, True, &into)
    if not cnp.PyArray_EquivArrTypes(<cnp.ndarray>fetch, <cnp.ndarray>target):
        refuse(world, call, TypeError, f"fetch has dtype {fetch.dtype}, but the word has {target.dtype}")
    check_single(world, call, "fetch", &into)

    cdef Caller caller = python_caller()
    cdef Outcome outcome = atomic_nbi(
        world, &caller, update.peer, amo, &update.word.place, update.word.item_size, update.operand,
        update.comparand, into.place.address
    )
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, fetch)
    return 0 if world.routes[update.peer].applies else world.keep(fetch)


cdef tuple chosen(str call, op, value):
    cdef int amo = look_up(running(call), call, atomic_ops, op)
    return (ADD, 1) if amo == INCREMENT else (amo, value)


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


def atomic_op(target, value, op, pe, ctx=None):
    """Apply `op`, an AMO member or its name, to `target` on PE `pe`. `inc` ignores `value`."""
    amo, value = chosen("atomic_op", op, value)
    return run("atomic_op", amo, False, target, value, None, pe, ctx)


def atomic_fetch_op(target, value, op, pe, ctx=None):
    """As `atomic_op`, and return the old value."""
    amo, value = chosen("atomic_fetch_op", op, value)
    return run("atomic_fetch_op", amo, True, target, value, None, pe, ctx)


def atomic_fetch_nbi(fetch, source, pe, ctx=None):
    """Start an `atomic_fetch`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_nbi", FETCH, fetch, source, None, None, pe, ctx)


def atomic_swap_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_swap`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_swap_nbi", SWAP, fetch, target, value, None, pe, ctx)


def atomic_compare_swap_nbi(fetch, target, cond, value, pe, ctx=None):
    """Start an `atomic_compare_swap`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_compare_swap_nbi", COMPARE_SWAP, fetch, target, value, cond, pe, ctx)


def atomic_fetch_inc_nbi(fetch, target, pe, ctx=None):
    """Start an `atomic_fetch_inc`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_inc_nbi", ADD, fetch, target, 1, None, pe, ctx)


def atomic_fetch_add_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_add`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_add_nbi", ADD, fetch, target, value, None, pe, ctx)


def atomic_fetch_and_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_and`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_and_nbi", AND, fetch, target, value, None, pe, ctx)


def atomic_fetch_or_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_or`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_or_nbi", OR, fetch, target, value, None, pe, ctx)


def atomic_fetch_xor_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_xor`. Its result is in the array `fetch` after the next `quiet`."""
    start("atomic_fetch_xor_nbi", XOR, fetch, target, value, None, pe, ctx)


def atomic_fetch_op_nbi(fetch, target, value, op, pe, ctx=None):
    """Start an `atomic_fetch_op`. Its result is in the array `fetch` after the next `quiet`."""
    amo, value = chosen("atomic_fetch_op_nbi", op, value)
    start("atomic_fetch_op_nbi", amo, fetch, target, value, None, pe, ctx)

"""Signals: symmetric counters of 64 bits, which a put can update once its data has arrived."""

from libc.stdint cimport uint64_t
cimport cython
cimport numpy as cnp

from ompi_py.instrument.meter cimport note_one_sided
from ompi_py.instrument.record cimport is_recording
from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.kernels.elements cimport Element
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.atomics cimport exchange64
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport Operand, check_handle, check_integer, check_peer, check_transfer, convert
from oshmem_py.args.checks cimport check_signal, count_to_move, look_up, orders_differ, reorder_source
from oshmem_py.args.checks cimport signal_ops
from oshmem_py.args.handles cimport Words
from oshmem_py.atomic.cpu cimport ADD, SWAP, Amo
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime cimport world as operations
from oshmem_py.runtime.world cimport World, refuse, running

from oshmem_py.api.memory import allocate_words, free_words

cnp.import_array()


@cython.final
cdef class Signal(Words):
    """What `new_signal` returns. `signal[0]` reads or assigns this PE's own value."""

    def __getitem__(self, index):
        own_word(running("signal.__getitem__"), "signal.__getitem__", self, index)
        return signal_fetch(self)

    def __setitem__(self, index, value):
        cdef World world = running("signal.__setitem__")
        cdef uint64_t* word = own_word(world, "signal.__setitem__", self, index)
        cdef uint64_t bits
        convert(world, "signal.__setitem__", value, self._array, Element.UINT64, &bits)
        exchange64(word, bits)
        wake_memory_watchers(world.engine.mailbox)


cdef uint64_t* own_word(World world, str call, signal, index) except NULL:
    if check_integer(world, call, "the index", index) != 0:
        refuse(world, call, IndexError, f"the index is {index}, but a signal has one element")
    return <uint64_t*>check_handle(world, call, "signal", signal, Signal).address


def new_signal():
    """A signal that is 0 on every PE. Collective."""
    return Signal(allocate_words("new_signal", 1))


def del_signal(signal):
    """Free a signal. Collective."""
    free_words("del_signal", "signal", signal, Signal)


def signal_fetch(signal):
    """This PE's own value of the signal, read atomically."""
    cdef World world = running("signal_fetch")
    cdef Place word
    check_signal(world, "signal_fetch", signal, Signal, False, &word)
    cdef Caller caller = python_caller()
    cdef uint64_t seen = 0
    cdef Outcome outcome = operations.fetch_own(world, &caller, &word, &seen)
    retake_gil(&caller)
    if outcome != OK:
        world.check("signal_fetch", outcome, None)
    settle_orphans()
    return seen


cdef int update(str call, Amo amo, signal, value, pe, ctx) except -1:
    cdef World world = running(call)
    cdef Place word
    array = check_signal(world, call, signal, Signal, True, &word)
    cdef int peer = check_peer(world, call, pe, ctx)
    cdef uint64_t bits
    convert(world, call, value, array, Element.UINT64, &bits)
    if is_recording:
        note_one_sided(peer, True, sizeof(bits))
    cdef Caller caller = python_caller()
    cdef Outcome outcome = operations.notify(world, &caller, peer, amo, &word, sizeof(uint64_t), bits)
    retake_gil(&caller)
    return 0 if outcome == OK else world.check(call, outcome, None)


def signal_set(signal, value, pe, ctx=None):
    """Store `value` in the signal on PE `pe`. Only a `fence` orders this after earlier puts."""
    update("signal_set", SWAP, signal, value, pe, ctx)


def signal_add(signal, value, pe, ctx=None):
    """Add `value` to the signal on PE `pe`. Only a `fence` orders this after earlier puts."""
    update("signal_add", ADD, signal, value, pe, ctx)


cdef int put_and_signal(str call, bint blocks, target, source, pe, signal, value, sigop, size, ctx) except -1:
    cdef World world = running(call)
    cdef Operand into, out_of
    check_transfer(world, call, True, target, source, &into, &out_of)
    cdef size_t count = count_to_move(world, call, size, min(into.count, out_of.count))
    cdef size_t total = count * into.item_size
    cdef Place word
    array = check_signal(world, call, signal, Signal, True, &word)
    cdef Amo amo = <Amo>look_up(world, call, signal_ops, sigop)
    cdef int peer = check_peer(world, call, pe, ctx)
    cdef uint64_t bits
    convert(world, call, value, array, Element.UINT64, &bits)
    if orders_differ(target, source):
        source = reorder_source(call, target, source, count, &out_of)
    if is_recording:
        note_one_sided(peer, True, total + sizeof(bits))

    cdef Caller caller = python_caller()
    cdef const char* data = out_of.place.address
    cdef Outcome outcome
    if blocks:
        outcome = operations.put_signal(world, &caller, peer, &into.place, data, total, &word, amo, bits)
    else:
        outcome = operations.put_signal_nbi(world, &caller, peer, &into.place, data, total, &word, amo, bits)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, source)
    return 0 if blocks or world.routes[peer].copies else world.keep(source)


def put_signal(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """A `put`, after which the signal on PE `pe` is set to `value` or increased by it, as `sigop` says.

    Whoever sees the signal change also sees the data. An empty put still signals.
    """
    put_and_signal("put_signal", True, target, source, pe, signal, value, sigop, size, ctx)


def put_signal_nbi(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """Start a `put_signal`. Until the next `quiet`, `source` must not change; it is kept alive meanwhile."""
    put_and_signal("put_signal_nbi", False, target, source, pe, signal, value, sigop, size, ctx)

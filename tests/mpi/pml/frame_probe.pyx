"""Hands frames of a test's making to a running engine, as if a transport had brought them."""

from libc.stdint cimport uint32_t, uintptr_t

from ompi_py.btl.btl cimport Sink
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.queue cimport peek
from ompi_py.channel.vc cimport VC
from ompi_py.pml.create cimport Pml
from ompi_py.pml.csum.link cimport Link
from ompi_py.pml.csum.resend cimport link_of
from ompi_py.pml.engine cimport Engine, Unexpected, connection, unexpected_of
from ompi_py.pml.matching cimport Entry
from ompi_py.system.caller cimport Caller, lock, native_caller, unlock
from ompi_py.system.lists cimport is_empty


cdef Engine* locked(Pml pml):
    cdef Caller caller = native_caller(False)
    lock(&pml.engine.sink.lock, &caller)
    return pml.engine


def damage_oldest_unexpected(Pml pml):
    cdef Engine* engine = locked(pml)
    cdef Unexpected* early = unexpected_of(<Entry*>engine.unexpected.entries.next)
    cdef bint is_whole = not is_empty(&engine.unexpected.entries) and early.stored == early.size
    if is_whole:
        early.data[early.size // 2] ^= 1
    unlock(&engine.sink.lock)
    return is_whole


def damage_next_packet(Pml pml, int sender, bint in_shape, invite):
    """Flip a bit of its shape, or of its cell's offset, before the engine sees it."""
    cdef VC* vc = connection(locked(pml), sender)
    invite()
    while peek(&vc.shared.reader) == NULL:
        pass
    if in_shape:
        peek(&vc.shared.reader).shape ^= 4
    else:
        peek(&vc.shared.reader).payload[3] ^= 64
    unlock(&pml.engine.sink.lock)


ctypedef bint (*Deliver)(Sink*, VC*, const Frame*, const char*, size_t) noexcept nogil
cdef Deliver decode


cdef bint ignore(Sink* sink, VC* vc, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    return True


def cut_off(Pml pml):
    """From now on the engine hears only what `offer` gives it, and not its own answers."""
    global decode
    cdef Engine* engine = locked(pml)
    decode, engine.sink.deliver = engine.sink.deliver, ignore
    unlock(&engine.sink.lock)
    return engine.active_context


def awaited(Pml pml):
    """The number that the next frame from this rank to itself must have."""
    cdef VC* vc = connection(locked(pml), 0)
    cdef uint32_t number = link_of(vc).awaited_number if pml.engine.checker else vc.receive_sequence
    unlock(&pml.engine.sink.lock)
    return number


def offer(Pml pml, bytes frame, uintptr_t payload, size_t size):
    """Whether the frame was taken, and whether it failed the engine. The engine is revived for the next."""
    cdef Engine* engine = locked(pml)
    cdef VC* vc = connection(engine, 0)
    cdef uint32_t before = engine.counters.frames_received
    decode(&engine.sink, vc, <const Frame*><const char*>frame, <const char*>payload, size)
    cdef bint is_taken = <uint32_t>engine.counters.frames_received != before, has_failed = engine.failure
    engine.failure = engine.trouble = 0
    if vc.link != NULL:
        (<Link*>vc.link).has_failed = False
    unlock(&engine.sink.lock)
    return is_taken, has_failed

"""Proving a deadlock that the coordinator suspects, on any number of nodes.

It suspects one when every rank has long stayed in one wait, alone, and all frames have arrived. But a rank's
engine says that for it, and its thread may only be slow. So each is asked to describe its wait, which that
thread does once it has tested the wait's condition again. If none has moved in a wave that begins after the
last description, none ever can.

All of this module's state is under the engine's lock.
"""

from libc.stdlib cimport calloc
from libc.string cimport memcpy

from ompi_py.pml.engine cimport leave
from ompi_py.runtime.control cimport COORDINATOR, DESCRIBE_WAIT, IS_DEADLOCKED, LONGEST_WAIT_TEXT, STALLED
from ompi_py.runtime.control cimport IS_MIXED, WAIT_TEXT, control, tell
from ompi_py.system.atomics cimport load_relaxed, load_relaxed64, store_relaxed, store_relaxed64
from ompi_py.system.caller cimport Caller, lock, python_caller, retake_gil, unlock


cdef enum Stage:
    NONE
    ASKING
    DESCRIBED
    PROVEN
    REPORTED


cdef struct WaitText:
    size_t length
    char text[LONGEST_WAIT_TEXT]


cdef Engine* engine = NULL
cdef uint64_t asked = 0  # The latest suspicion of which this rank has heard. Also read without the lock.
cdef WaitText own
# The coordinator's.
cdef unsigned stage = NONE  # Also read without the lock.
cdef uint64_t suspicions = 0
cdef WaitText* texts = NULL
cdef int texts_due = 0


cdef void open_suspicion(Engine* opened) noexcept nogil:
    global engine
    engine = opened


cdef bint suspect_deadlock(bint will_report) noexcept nogil:
    """After each wave that finds all ranks still. True once, with the proof, for one who `will_report` it."""
    global suspicions, texts, texts_due
    cdef Control question = control(COORDINATOR, 0, IS_MIXED if will_report else 0)
    cdef int rank
    if stage == DESCRIBED and will_report:
        store_relaxed(&stage, REPORTED)
        return True
    if stage == DESCRIBED or (stage == ASKING and texts_due == 0):
        store_relaxed(&stage, stage + 1)
    if stage == NONE and texts == NULL:
        texts = <WaitText*>calloc(engine.size, sizeof(WaitText))
    if stage == NONE and texts != NULL:
        suspicions += 1
        question.activity, texts_due = suspicions, engine.size
        store_relaxed(&stage, ASKING)
        for rank in range(engine.size):
            tell(engine, rank, DESCRIBE_WAIT, question, NULL, 0)
    return False


cdef bint is_reported() noexcept nogil:
    return stage == REPORTED


cdef const char* wait_text(int rank, size_t* length) noexcept nogil:
    length[0] = texts[rank].length
    return texts[rank].text


cdef void drop_suspicion() noexcept nogil:
    store_relaxed(&stage, NONE)


cdef void take_suspicion(const Control* header) noexcept nogil:
    store_relaxed64(&asked, header.activity)


cdef void take_wait_text(
    const Control* header, uint64_t offset, const char* data, size_t size
) noexcept nogil:
    global texts_due
    if stage == ASKING and header.activity == suspicions and offset + size <= LONGEST_WAIT_TEXT:
        memcpy(texts[header.rank].text + offset, data, size)
        texts[header.rank].length = offset + size
        texts_due -= offset + size == <uint64_t>header.status


cdef void answer_suspicion(uint64_t suspicion, const char* text, size_t length) noexcept nogil:
    cdef Control header = control(engine.rank, length, 0)
    header.activity = suspicion
    memcpy(own.text, text, length)
    tell(engine, COORDINATOR, WAIT_TEXT, header, own.text, length)


def current_suspicion() -> int:
    """The number of the latest, or 0."""
    return load_relaxed64(&asked)


def send_wait_text(uint64_t suspicion, str text not None) -> None:
    """Once for each suspicion."""
    cdef bytes encoded = text.encode(errors="replace")[:LONGEST_WAIT_TEXT]
    cdef const char* data = encoded
    cdef size_t length = len(encoded)
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    answer_suspicion(suspicion, data, length)
    leave(engine, &caller)
    retake_gil(&caller)


def take_deadlock() -> list[str] | None:
    """On the coordinator's rank, once for each that is proven: every rank's text."""
    if load_relaxed(&stage) != PROVEN:
        return None
    cdef Caller caller = python_caller()
    lock(&engine.sink.lock, &caller)
    cdef bint is_proven = stage == PROVEN
    if is_proven:
        store_relaxed(&stage, REPORTED)  # The texts stay until this rank has moved, and long been still.
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    if not is_proven:
        return None
    return [texts[rank].text[:texts[rank].length].decode(errors="replace") for rank in range(engine.size)]


def release_deadlocked() -> None:
    """Have every rank's wait raise."""
    cdef Caller caller = python_caller()
    cdef int rank
    lock(&engine.sink.lock, &caller)
    for rank in range(engine.size):
        tell(engine, rank, STALLED, control(COORDINATOR, 0, IS_DEADLOCKED), NULL, 0)
    leave(engine, &caller)
    retake_gil(&caller)

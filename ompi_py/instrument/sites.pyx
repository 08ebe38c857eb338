"""Finding the record's entry for a call site, by the caller's code object and instruction. With the GIL."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport calloc

from ompi_py.compat.cpython_frame cimport PyFrameObject, code_of, current_frame, frame_object, instruction_of
from ompi_py.compat.cpython_frame cimport line_of
from ompi_py.instrument.record cimport MOST_SITES, NO_SITE, add_text, lock_record, record
from ompi_py.system.caller cimport unlock

import threading


cdef enum:
    SLOT_BITS = 15  # For twice MOST_SITES.
    TEXT_FOR_CALLEES = 64 << 10


cdef struct Slot:
    PyObject* code
    const Callee* callee  # NULL: the slot is free.
    int instruction
    int32_t site


cdef Slot* slots = NULL
cdef list codes = []  # One for each slot in use. While they live, no other gets their address.
cdef dict files = {}
cdef object all_threads = threading.enumerate, get_ident = threading.get_ident


cdef int describe_callee(Callee* callee, str name, str kind) except -1:
    global slots
    if slots == NULL:
        slots = <Slot*>calloc(1 << SLOT_BITS, sizeof(Slot))
        if slots == NULL:
            raise MemoryError
    callee[0] = Callee(add_text(name, 0), add_text(kind, 0), NO_SITE)
    return 0


cdef inline Slot* slot_for(PyObject* code, int instruction, const Callee* callee) noexcept:
    cdef uint64_t key = <uintptr_t>code + (<uint64_t>instruction << 32) + <uintptr_t>callee * 31
    cdef size_t index = key * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS)
    cdef Slot* slot = &slots[index]
    while slot.callee and (slot.code != code or slot.instruction != instruction or slot.callee != callee):
        index = (index + 1) % (1 << SLOT_BITS)
        slot = &slots[index]
    return slot


cdef int32_t add_site(const Callee* callee, uint32_t file, int line) noexcept:
    if not lock_record():
        return NO_SITE
    cdef int32_t site = record.site_count
    record.sites[site].call, record.sites[site].kind = callee.name, callee.kind
    record.sites[site].file, record.sites[site].line = file, line
    record.sites[site].follows = NO_SITE
    record.site_count += 1
    unlock(&record.lock)
    return site


cdef int32_t learn_site(Callee* callee, PyFrameObject* frame, code) except -2:
    module = frame_object(frame).f_globals.get("__name__") if frame != NULL else None
    cdef bint is_ours = type(module) is str and module.startswith(("ompi_py.", "oshmem_py."))
    cdef uint32_t file = 0
    if frame != NULL and not is_ours and len(codes) < MOST_SITES:
        file = files.get(code.co_filename) or add_text(str(code.co_filename), TEXT_FOR_CALLEES)
        files[code.co_filename] = file
    # No Python code runs from here on, so no other thread does.
    cdef int32_t site = NO_SITE
    if file and len(codes) < MOST_SITES:
        site = add_site(callee, file, line_of(frame))
    elif not is_ours:
        if callee.other_sites == NO_SITE:
            callee.other_sites = add_site(callee, 0, 0)
        site = callee.other_sites
    cdef int instruction = instruction_of(frame) if frame != NULL else 0
    if len(codes) < MOST_SITES:
        codes.append(code)
        slot_for(<PyObject*>code, instruction, callee)[0] = Slot(<PyObject*>code, callee, instruction, site)
    return site


cdef int32_t site_of_caller(Callee* callee) except -2:
    """NO_SITE for a call that our own Python code makes."""
    cdef PyFrameObject* frame = current_frame()
    code = code_of(frame) if frame != NULL else None
    cdef Slot* slot = slot_for(<PyObject*>code, instruction_of(frame) if frame != NULL else 0, callee)
    return slot.site if slot.callee != NULL else learn_site(callee, frame, code)


cdef uint32_t name_this_thread() except? 0:
    """`current_thread` would enter a foreign thread in the program's list of threads."""
    try:
        names = [thread.name for thread in all_threads() if thread.ident == get_ident()]
    except Exception:  # The interpreter is taking itself apart.
        names = []
    return add_text(str(names[0]) if names else "thread", TEXT_FOR_CALLEES)

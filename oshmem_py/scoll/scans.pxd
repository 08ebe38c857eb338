"""Prefix reductions, made of what the modules of `ompi_py.coll` offer.

`source` is `target`, or does not overlap it. An exclusive scan gives member 0 zeros.
"""

from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from ompi_py.coll.coll cimport EXSCAN, SCAN, THIS_CALL, Collectives, Operation, Signature, conclude, enter
from ompi_py.coll.coll cimport keep_own, out_of_step, purpose_of
from ompi_py.coll.p2p cimport PIECE, MessageCollectives
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction, combine
from ompi_py.system.caller cimport NO_MEMORY, OK, OUT_OF_STEP, Caller, Outcome


cdef enum:
    NOBODY = -1
    GATHERED_PIECE = 32 << 10  # Per member.


cdef inline Outcome gather_with_signature(
    Collectives group, Caller* caller, Signature signature, const char* source, size_t size, char* parts
) noexcept nogil:
    """Fill `parts` with each member's Signature and then its data. OUT_OF_STEP on all if any two differ.

    The pieces that an operation goes in would not show that.
    """
    cdef Signature theirs
    cdef size_t member, members = group.size, stride = sizeof(Signature) + size
    for member in range(members + 1):
        group.even_offsets[member] = member * stride
    memcpy(parts + group.rank * stride, &signature, sizeof(Signature))
    copy_bytes(parts + group.rank * stride + sizeof(Signature), source, size)
    cdef Outcome outcome = group.allgather(caller, parts, group.even_offsets)
    for member in range(members if outcome == OK else 0):
        memcpy(&theirs, parts + member * stride, sizeof(Signature))
        if memcmp(&theirs, &signature, sizeof(Signature)):
            return out_of_step(THIS_CALL, -1, signature, theirs)
    return outcome


cdef inline Outcome discard(Collectives group, char* staged, Outcome outcome) noexcept nogil:
    """Free a copy, unless a transfer that a failure gave up may still use it."""
    if outcome == OK or (outcome == OUT_OF_STEP and group.survives_mismatch):
        free(staged)
    return outcome


cdef inline Outcome gather_and_fold(
    Collectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction, Operation operation, int terms
) noexcept nogil:
    """Combine the data of the first `terms` members, from left to right. The caller has claimed the group."""
    cdef size_t count = min(size, <size_t>GATHERED_PIECE), done = 0
    cdef char* parts = <char*>malloc((sizeof(Signature) + count) * group.size)
    if parts == NULL:
        return NO_MEMORY
    cdef char* result = parts + sizeof(Signature)
    cdef Signature signature = Signature(purpose_of(operation, 0, reduction), size)
    cdef Outcome outcome
    cdef int member
    while True:
        outcome = gather_with_signature(group, caller, signature, source + done, count, parts)
        if outcome != OK:
            return discard(group, parts, outcome)
        if terms == 0:
            memset(result, 0, count)
        for member in range(1, terms):
            combine(reduction, result, result, result + member * (sizeof(Signature) + count), count)
        copy_bytes(target + done, result, count)
        done += count
        count = min(size - done, count)
        if count == 0:
            return discard(group, parts, OK)


cdef inline Operation scan_operation(bint is_inclusive) noexcept nogil:
    return SCAN if is_inclusive else EXSCAN


cdef inline Outcome scan_piece(
    MessageCollectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction, bint is_inclusive
) noexcept nogil:
    """Each step doubles the number of members that `partial` covers, up to and with ourselves."""
    cdef char* arrived = group.scratch
    cdef char* partial = target if is_inclusive else group.scratch + size
    cdef int after, before, distance = 1
    cdef Outcome outcome = OK
    keep_own(partial, source, size)
    if group.rank == 0 and not is_inclusive:
        memset(target, 0, size)
    while outcome == OK and distance < group.size:
        after = group.rank + distance if group.rank + distance < group.size else NOBODY
        before = group.rank - distance if group.rank >= distance else NOBODY
        if after != NOBODY or before != NOBODY:
            outcome = group.trade(caller, after, partial, size, before, arrived, size)
        if outcome == OK and before != NOBODY:
            combine(reduction, partial, arrived, partial, size)
            if not is_inclusive and distance == 1:
                copy_bytes(target, arrived, size)
            elif not is_inclusive:
                combine(reduction, target, arrived, target, size)
        distance *= 2
    return outcome


cdef inline Outcome scan_by_doubling(
    MessageCollectives group, Caller* caller, const char* source, char* target, size_t size,
    const Reduction* reduction, bint is_inclusive
) noexcept nogil:
    cdef size_t count, done = 0
    cdef Outcome outcome = group.need_scratch(2 * min(size, <size_t>PIECE))
    group.purpose = purpose_of(scan_operation(is_inclusive), 0, reduction)
    while outcome == OK:
        count = min(size - done, <size_t>PIECE)
        outcome = scan_piece(group, caller, source + done, target + done, count, reduction, is_inclusive)
        done += count
        if done == size:
            break
    return outcome


cdef inline Outcome scan(
    Collectives group, MessageCollectives messages, Caller* caller, const char* source, char* target,
    size_t size, const Reduction* reduction, bint is_inclusive
) noexcept nogil:
    """A way in, like those of `ompi_py.coll.coll`. `messages` is the same group, or None to gather."""
    cdef Outcome outcome = enter(group, caller, size * group.size)
    if outcome != OK:
        return outcome
    if messages is None:
        outcome = gather_and_fold(
            group, caller, source, target, size, reduction, scan_operation(is_inclusive),
            group.rank + is_inclusive
        )
    else:
        outcome = scan_by_doubling(messages, caller, source, target, size, reduction, is_inclusive)
    return conclude(group, outcome)

"""An alltoall of strided elements, as plain ones over packed copies of bounded size."""

from libc.stdlib cimport free, malloc

from ompi_py.coll.call cimport ALLTOALL, BLOCKING, Call, describe_call
from ompi_py.coll.coll cimport Collectives, meet, run_on_parts
from ompi_py.system.caller cimport NO_MEMORY, OK, OUT_OF_STEP, Caller, Outcome
from ompi_py.kernels.strided cimport Runs, pack, unpack


cdef enum:
    MOST_STAGED = 1 << 20


cdef inline Outcome alltoall_runs(
    Collectives group, Caller* caller, const char* source, char* target, Runs runs
) noexcept nogil:
    """`runs.count` elements go to each member."""
    cdef size_t block = runs.count * runs.size, done = 0
    if block == 0 or runs.target_stride == runs.source_stride == runs.size:
        return run_on_parts(group, caller, ALLTOALL, source, target, block, NULL, 0)
    cdef size_t member, piece = min(block, max(<size_t>MOST_STAGED // group.size, <size_t>4096))
    cdef char* staged = <char*>malloc(piece * group.size)
    cdef Outcome outcome = OK if staged != NULL else NO_MEMORY
    cdef Call whole
    if outcome == OK and piece < block:  # The pieces would not show that the members differ in size.
        describe_call(&whole, ALLTOALL, BLOCKING, 1)
        whole.size = block
        outcome = meet(group.group, caller, &whole, NULL)
    while piece and outcome == OK:
        for member in range(group.size):
            pack(staged + member * piece, source, runs.size, runs.source_stride, member * block + done, piece)
        outcome = run_on_parts(group, caller, ALLTOALL, staged, staged, piece, NULL, 0)
        for member in range(group.size if outcome == OK else 0):
            unpack(
                target, staged + member * piece, runs.size, runs.target_stride, member * block + done, piece
            )
        done += piece
        piece = min(block - done, piece)
    if outcome in (OK, OUT_OF_STEP):  # Otherwise a transfer that was given up may still use it.
        free(staged)
    return outcome

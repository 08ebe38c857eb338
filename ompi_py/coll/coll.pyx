"""The interface of a collective module, and its one implementation that needs no peer.

All members call the same operations in the same order, with the same sizes, one at a time. Those that only
give data to a short rooted operation do not wait for the others.

Every module reduces in one order, so a result has the same bits on every member, and by shared memory as by
messages. The first few members pair up, which leaves a power of two of "stand-ins", each for one or two
consecutive ranks. These are the leaves of a balanced tree.
"""

from cpython.exc cimport PyErr_Occurred
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ompi_py.pml.create cimport Pml
from ompi_py.system.caller cimport python_caller, retake_gil


class CollectiveError(RuntimeError):
    """Its argument is the Outcome."""


cdef extern from *:
    """
    static __thread uint64_t ompi_py_mismatch[8];
    """
    uint64_t thread_memory "ompi_py_mismatch"[8]  # Holds a Mismatch.


cdef Outcome out_of_step(Evidence evidence, int peer, Signature ours, Signature theirs) noexcept nogil:
    """Gives OUT_OF_STEP, and keeps what differs for the error that this thread is about to raise."""
    cdef Mismatch mismatch = Mismatch(evidence, peer, ours, theirs)
    memcpy(thread_memory, &mismatch, sizeof(Mismatch))
    return OUT_OF_STEP


cdef Mismatch take_mismatch() noexcept:
    cdef Mismatch mismatch
    memcpy(&mismatch, thread_memory, sizeof(Mismatch))
    memset(thread_memory, 0, sizeof(Mismatch))
    return mismatch


cdef int propagate_exception() except -1:
    return -1 if PyErr_Occurred() != NULL else 0


cdef class Collectives:
    """By itself, the collectives of a group of one."""

    def __init__(self, Pml pml not None, int rank=0, int size=1):
        self.engine = pml.engine
        self.rank = rank
        self.size = size
        self.power = 1
        while self.power <= size // 2:
            self.power *= 2
        self.pairs = size - self.power
        self.even_offsets = <size_t*>malloc((size + 1) * sizeof(size_t))
        if self.even_offsets == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.even_offsets)

    def concatenate(self, bytes own not None) -> bytearray:
        """Every member's bytes, which have one length. For set-up code."""
        whole = bytearray(len(own) * self.size)
        cdef const char* source = own
        cdef char* target = whole
        cdef size_t block = len(own)
        cdef Caller caller = python_caller()
        cdef Outcome outcome = allgather_blocks(self, &caller, source, target, block)
        retake_gil(&caller)
        if outcome != OK:
            Py_INCREF(whole)  # A transfer that was given up may still use it.
            propagate_exception()
            raise CollectiveError(outcome)
        return whole

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        return OK

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        return OK

    cdef Outcome reduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction,
        int root
    ) noexcept nogil:
        """As `allreduce`, but only the root has a `target`."""
        keep_own(target, source, size)
        return OK

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        """`source` is `target`, or does not overlap it."""
        keep_own(target, source, size)
        return OK

    cdef Outcome gather(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        """Each other member's `source` becomes its block of the root's `target`."""
        return OK

    cdef Outcome scatter(
        self, Caller* caller, const char* source, char* target, size_t block, int root
    ) noexcept nogil:
        """Each other member's block of the root's `source` becomes its `target`."""
        return OK

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        """Member i's part lies from offsets[i] to offsets[i + 1] of `target`, where it has put its own."""
        return OK

    cdef Outcome alltoall(
        self, Caller* caller, const char* source, char* target, size_t block
    ) noexcept nogil:
        """Block j of member i's `source` becomes block i of member j's `target`, for j other than i.

        `source` is `target`, or does not overlap it.
        """
        return OK

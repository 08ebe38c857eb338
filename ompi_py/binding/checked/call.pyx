"""What a collective that is written in Python needs of the engine: its buffers as bytes, and messages.

Each call has a tag of its own, so what a failed one leaves behind never reaches a later one. A call that
only some ranks refuse puts those of its name out of step, as in MPI.
"""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
cimport cython

from ompi_py.binding.collectives cimport check_in_step, check_off_root, check_root, check_step, is_in_place
from ompi_py.binding.collectives cimport operator_of, select_first
from ompi_py.binding.communicator cimport CHECKED_CONTEXT, Communicator
from ompi_py.coll cimport coll
from ompi_py.coll.coll cimport Collectives
from ompi_py.datatype.spec cimport Span, Spec, items_in, open_blocks, open_items, pack, read_spec, unpack
from ompi_py.kernels.elements cimport Reduction, combine, reductions
from ompi_py.pml.engine cimport Request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport Status, Transfer, give_up, start_receive, start_send, wait_and_free
from ompi_py.runtime.error_text cimport end_failed_call
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, TRUNCATED, Caller, Outcome, collective_caller, retake_gil

from array import array

from mpi4py import MPI


cdef enum:
    NUMBER_BITS = 26


cdef inline char* start_of(memoryview view):
    return <char*>PyMemoryView_GET_BUFFER(view).buf


@cython.final
cdef class Part:
    """Items of a buffer. A memoryview of it shows their packed bytes, which may be scratch."""

    cdef Span span
    cdef object owner
    cdef bint is_writable

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.span.data, self.span.size, not self.is_writable, flags)

    @property
    def address(self) -> int:
        return <uintptr_t>self.span.data

    @property
    def size(self) -> int:
        return self.span.size

    @property
    def datatype(self):
        return MPI.Datatype.fromhandle(self.span.datatype)

    def read(self) -> memoryview:
        pack(self.owner)
        return memoryview(self)

    def room(self) -> memoryview:
        """Where to put the bytes, before `unpack`."""
        return memoryview(self)

    def unpack(self, size_t size) -> None:
        unpack(self.owner, size)

    def write(self, memoryview data not None) -> None:
        memoryview(self)[: len(data)] = data
        unpack(self.owner, len(data))

    cdef const Reduction* reduction_by(self, op) except NULL:
        return &reductions[<int>self.span.element][<int>operator_of(op)]

    def has_kernel(self, op) -> bool:
        return self.reduction_by(op).combine != NULL

    def run_kernel(self, op, memoryview left not None, memoryview right not None) -> None:
        """right = left OP right, for items of our type."""
        cdef const Reduction* reduction = self.reduction_by(op)
        cdef char* earlier = start_of(left)
        cdef char* later = start_of(right)
        cdef size_t size = min(len(left), len(right))
        with nogil:
            combine(reduction, later, earlier, later, size)


@cython.final
cdef class CheckedCall:
    """One call of the collective `name`. `kind`, below 32, keeps it apart from those of other names."""

    cdef Communicator comm
    cdef str name
    cdef int kind
    cdef int tag  # -1 until the first message: a call that fails its checks does not count.
    cdef readonly int rank
    cdef readonly int size

    def __init__(self, Communicator comm not None, str name not None, int kind):
        self.comm = comm
        self.name = name
        self.kind = kind
        self.tag = -1
        self.rank = comm.rank
        self.size = comm.size

    def fail(self, int error_class, str problem):
        self.comm.fail(self.name, error_class, problem)

    def check_root(self, int root, spec) -> int:
        """The root, as an int. `spec` is the buffer that only it may give as IN_PLACE."""
        check_root(self.comm, self.name, root)
        check_off_root(self.comm, self.name, spec, root)
        return root

    def open(self, spec, bint writable, int blocks=1) -> Part:
        cdef Part part = Part()
        part.owner = open_blocks(self.comm, self.name, spec, writable, blocks, &part.span)
        part.is_writable = writable
        return part

    def read_spec(self, spec, bint writable, bint counts_may_be_list) -> Spec:
        """For a buffer that holds a part for each rank."""
        return read_spec(self.comm, spec, writable, counts_may_be_list)

    def items_in(self, Spec whole not None) -> int:
        return items_in(self.comm, self.name, whole)

    def open_items(self, Spec whole not None, bint writable, int64_t offset, int64_t count, datatype) -> Part:
        cdef Part part = Part()
        part.owner = open_items(self.comm, self.name, whole, offset, count, datatype, &part.span)
        part.is_writable = writable
        return part

    cdef Transfer transfer_with(self, int sender, int peer, memoryview data):
        cdef Key key = Key(self.comm.context + CHECKED_CONTEXT, sender, self.tag)
        return Transfer(key, self.comm.world_ranks[peer], start_of(data), len(data))

    def exchange(self, dict sends not None, dict receives not None) -> dict:
        """Move all these bytes at once, to and from other ranks. Gives each received message's length.

        A message that is longer than its room fills it, and is for the caller to refuse.
        """
        cdef Communicator comm = self.comm
        cdef Caller caller = collective_caller()
        cdef Py_ssize_t index = 0, count = len(receives) + len(sends)
        cdef Transfer transfer
        cdef Status pml_status
        cdef Outcome outcome
        cdef list lengths = []
        select_first(comm)
        check_in_step(comm, self.name)
        cdef Request** requests = <Request**>calloc(count + 1, sizeof(Request*))
        if requests == NULL:
            raise MemoryError
        if self.tag < 0:
            comm.checked_calls[self.kind] += 1
            self.tag = self.kind << NUMBER_BITS | comm.checked_calls[self.kind] % (1 << NUMBER_BITS)
        try:
            for rank, data in (*receives.items(), *sends.items()):
                if index < len(receives):
                    transfer = self.transfer_with(rank, rank, data)
                    outcome = start_receive(comm.engine, &caller, &transfer, 0, &requests[index])
                else:
                    transfer = self.transfer_with(self.rank, rank, data)
                    outcome = start_send(comm.engine, &caller, &transfer, 0, &requests[index])
                retake_gil(&caller)
                check_step(comm, self.name, outcome, None)
                index += 1
            for index in range(count):
                pml_status.length = 0
                outcome = wait_and_free(comm.engine, &caller, requests[index], &pml_status)
                requests[index] = NULL
                retake_gil(&caller)
                check_step(comm, self.name, OK if outcome == TRUNCATED else outcome, None)
                lengths.append(pml_status.length)
        except BaseException:
            for index in range(count):
                give_up(comm.engine, &caller, requests[index])
            retake_gil(&caller)
            end_failed_call(comm.pml, OK, (sends, receives))
            raise
        finally:
            free(requests)
        settle_orphans()
        return dict(zip(receives, lengths))

    def allgather(self, memoryview whole not None, offsets) -> None:
        """Rank i's bytes lie from offsets[i] to offsets[i + 1] of `whole`, where it has put its own."""
        table = memoryview(array("Q", offsets))
        select_first(self.comm)
        cdef Collectives group = self.comm.collectives
        cdef const size_t* starts = <size_t*>start_of(table)
        cdef char* target = start_of(whole)
        cdef char* own = target + starts[self.rank]
        cdef Caller caller = collective_caller()
        cdef Outcome outcome = coll.allgather(group, &caller, own, target, starts)
        retake_gil(&caller)
        if outcome != OK:
            self.comm.raise_outcome(self.name, outcome, (whole, group))
        settle_orphans()


def means_in_place(spec) -> bool:
    return is_in_place(spec)

"""scoll mpi: the MPI library's collectives.

They are started in their nonblocking form and awaited in our own way, so that this PE goes on serving its
peers' puts, gets and atomics at any thread level.
"""

from libc.stdint cimport uintptr_t
cimport cython

from ompi_py.coll.coll cimport ALLGATHER, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, Collectives, Operation
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.kernels.elements cimport Element, Operator, Reduction
from ompi_py.pml.create cimport Pml
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.wait_reasons cimport A_NATIVE_REQUEST, WaitReasons, add_peer
from ompi_py.system.caller cimport OK, TRANSPORT_FAILED, Caller, Outcome, drop_gil
from ompi_py.system.libmpi cimport MpiRequest, mpi_test
from oshmem_py.scoll.scans cimport gather_and_fold

from mpi4py import MPI

from ompi_py.kernels.elements import ELEMENT_TYPES, OPERATOR_NAMES


cdef enum:
    PIECE = 1 << 30  # MPI counts may be ints.


cdef struct NativeCall:
    Operation kind
    char* data
    size_t size
    int root
    const Reduction* reduction
    const size_t* offsets
    const char* source  # Of an alltoall, in which each member's `size` bytes lie `block` after the last's.
    size_t block
    MpiRequest* request
    bint is_done
    int error


cdef inline NativeCall call_for(Operation kind, char* data, size_t size) noexcept nogil:
    return NativeCall(kind, data, size, 0, NULL, NULL, NULL, 0, NULL, False, 0)


cdef inline bint mpi_agrees_with_numpy(const Reduction* reduction) noexcept nogil:
    """MPI's extremes may drop a NaN, and its vector loops may saturate short integers instead of wrapping.

    Releases of both MPICH and Open MPI also compare unsigned integers as signed.
    """
    if reduction.element > Element.LONG_COMPLEX:
        return False
    if reduction.op == Operator.MAX or reduction.op == Operator.MIN:
        return reduction.element <= Element.INT64
    return reduction.item_size >= 4 or reduction.op >= Operator.BIT_AND


cdef void explain_call(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, A_NATIVE_REQUEST, -1)


cdef bint call_is_over(void* subject) noexcept nogil:
    cdef NativeCall* call = <NativeCall*>subject
    if not call.is_done and not call.error:
        call.error = mpi_test(call.request, &call.is_done)
    return call.is_done or call.error


@cython.final
cdef class NativeCollectives(Collectives):
    cdef object comm
    cdef object request

    def __init__(self, Pml pml not None, comm):
        Collectives.__init__(self, pml, comm.Get_rank(), comm.Get_size())
        self.comm = comm

    cdef begin_alltoall(self, const NativeCall* call):
        part = MPI.BYTE.Create_contiguous(call.size)
        spaced = part.Create_resized(0, call.block).Commit()
        cdef size_t span = (self.size - 1) * call.block + call.size
        target = [MPI.buffer.fromaddress(<uintptr_t>call.data, span), 1, spaced]
        source = [MPI.buffer.fromaddress(<uintptr_t>call.source, span), 1, spaced]
        try:
            return self.comm.Ialltoall(MPI.IN_PLACE if call.source == call.data else source, target)
        finally:
            spaced.Free()
            part.Free()

    cdef begin(self, const NativeCall* call):
        if call.kind == ALLTOALL:
            return self.begin_alltoall(call)
        if call.kind == BARRIER:
            return self.comm.Ibarrier()
        memory = MPI.buffer.fromaddress(<uintptr_t>call.data, call.size)
        if call.kind == BROADCAST:
            return self.comm.Ibcast([memory, MPI.BYTE], call.root)
        if call.kind == ALLREDUCE:
            operands = [memory, getattr(MPI, ELEMENT_TYPES[call.reduction.element][3])]
            op = getattr(MPI, OPERATOR_NAMES[call.reduction.op])
            return self.comm.Iallreduce(MPI.IN_PLACE, operands, op)
        starts = [call.offsets[member] for member in range(self.size)]
        sizes = [call.offsets[member + 1] - call.offsets[member] for member in range(self.size)]
        return self.comm.Iallgatherv(MPI.IN_PLACE, [memory, sizes, starts, MPI.BYTE])

    cdef void start(self, NativeCall* call) noexcept with gil:
        try:
            self.request = self.begin(call)
            call.request = <MpiRequest*><uintptr_t>MPI._addressof(self.request)
        except Exception as error:
            call.error = error.Get_error_code() if isinstance(error, MPI.Exception) else MPI.ERR_OTHER

    cdef Outcome run(self, Caller* caller, NativeCall call) noexcept nogil:
        drop_gil(caller)
        halt_if_python_is_ending()
        self.start(&call)
        cdef Outcome outcome = wait_until(
            self.engine, caller, call_is_over, explain_call, &call, ANY_PEER, NULL
        )
        if call.error:
            self.engine.mpi_error = call.error
            return TRANSPORT_FAILED
        return outcome

    cdef Outcome run_in_pieces(self, Caller* caller, NativeCall call) noexcept nogil:
        cdef size_t left = call.size
        cdef Outcome outcome
        while True:
            call.size = min(left, <size_t>PIECE)
            outcome = self.run(caller, call)
            call.data += call.size
            if call.source != NULL:
                call.source += call.size
            left -= call.size
            if outcome != OK or left == 0:
                return outcome

    cdef Outcome barrier(self, Caller* caller) noexcept nogil:
        return self.run(caller, call_for(BARRIER, NULL, 0))

    cdef Outcome broadcast(self, Caller* caller, char* data, size_t size, int root) noexcept nogil:
        cdef NativeCall call = call_for(BROADCAST, data, size)
        call.root = root
        return self.run_in_pieces(caller, call)

    cdef Outcome allreduce(
        self, Caller* caller, const char* source, char* target, size_t size, const Reduction* reduction
    ) noexcept nogil:
        cdef NativeCall call = call_for(ALLREDUCE, target, size)
        if not mpi_agrees_with_numpy(reduction):
            return gather_and_fold(
                self, caller, source, target, size, reduction, Operation.ALLREDUCE, self.size
            )
        call.reduction = reduction
        move_bytes(target, source, size)
        return self.run_in_pieces(caller, call)

    cdef Outcome alltoall(
        self, Caller* caller, const char* source, char* target, size_t block
    ) noexcept nogil:
        cdef NativeCall call = call_for(ALLTOALL, target, block)
        call.source = source
        call.block = block
        return self.run_in_pieces(caller, call) if block else self.barrier(caller)

    cdef Outcome allgather(self, Caller* caller, char* target, const size_t* offsets) noexcept nogil:
        cdef NativeCall call = call_for(ALLGATHER, target, offsets[self.size])
        cdef Outcome outcome = OK
        cdef int member
        call.offsets = offsets
        if call.size <= PIECE:
            return self.run(caller, call)
        for member in range(self.size):
            if outcome == OK:
                outcome = self.broadcast(
                    caller, target + offsets[member], offsets[member + 1] - offsets[member], member
                )
        return outcome

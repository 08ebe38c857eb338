"""scoll mpi: the MPI library's collectives.

They are started in their nonblocking form and awaited in our own way, so that this PE goes on serving its
peers' puts, gets and atomics at any thread level.
"""

from libc.stdint cimport uintptr_t
cimport cython

from ompi_py.coll.call cimport ALLGATHER, ALLGATHERV, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, Call, block_at
from ompi_py.coll.coll cimport Collectives
from ompi_py.coll.group cimport enter
from ompi_py.coll.inquiry cimport conclude
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.datatype.block cimport Block
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.kernels.elements cimport Element, Operator, Reduction
from ompi_py.pml.create cimport Pml
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.wait_reasons cimport A_NATIVE_REQUEST, WaitReasons, add_peer
from ompi_py.system.caller cimport OK, TRANSPORT_FAILED, Caller, Outcome, drop_gil
from ompi_py.system.libmpi cimport MpiRequest, mpi_test

from mpi4py import MPI

from ompi_py.kernels.elements import ELEMENT_TYPES, OPERATOR_NAMES


cdef enum:
    MOST_BYTES = 1 << 30  # MPI counts may be ints.


cdef struct NativeCall:
    MpiRequest* request
    bint is_done
    int error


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


cdef inline bint suits_mpi(const Call* call, int members) noexcept nogil:
    if call.operation in (ALLGATHER, ALLTOALL):
        return call.size * members <= MOST_BYTES
    if call.operation == ALLREDUCE and not mpi_agrees_with_numpy(call.reduction):
        return False
    return call.operation in (BARRIER, BROADCAST, ALLREDUCE, ALLGATHERV) and call.size <= MOST_BYTES


cdef inline list bytes_at(const char* data, size_t size):
    return [MPI.buffer.fromaddress(<uintptr_t>data, size), MPI.BYTE]


@cython.final
cdef class NativeCollectives(Collectives):
    cdef object comm
    cdef object request

    def __init__(self, Pml pml not None, world_ranks, node_of, context, comm):
        Collectives.__init__(self, pml, comm.Get_rank(), world_ranks, node_of, context)
        self.comm = comm

    cdef begin(self, const Call* call):
        """The own part is in its place. The blocks of an allgather lie in a row."""
        cdef char* target = block_at(&call.received, 0).data
        cdef size_t size = call.size * (self.size if call.operation in (ALLGATHER, ALLTOALL) else 1)
        memory = bytes_at(target, size)
        if call.operation == BARRIER:
            return self.comm.Ibarrier()
        if call.operation == BROADCAST:
            return self.comm.Ibcast(memory, call.root)
        if call.operation == ALLTOALL:
            return self.comm.Ialltoall(
                MPI.IN_PLACE if call.is_in_place else bytes_at(call.sent.data, size), memory
            )
        if call.operation == ALLREDUCE:
            operands = [memory[0], getattr(MPI, ELEMENT_TYPES[call.reduction.element][3])]
            return self.comm.Iallreduce(
                MPI.IN_PLACE, operands, getattr(MPI, OPERATOR_NAMES[call.reduction.op])
            )
        sizes = [block_at(&call.received, member).size for member in range(self.size)]
        return self.comm.Iallgatherv(MPI.IN_PLACE, [memory[0], sizes, MPI.BYTE])

    cdef void start(self, const Call* call, NativeCall* native) noexcept with gil:
        try:
            self.request = self.begin(call)
            native.request = <MpiRequest*><uintptr_t>MPI._addressof(self.request)
        except Exception as error:
            native.error = error.Get_error_code() if isinstance(error, MPI.Exception) else MPI.ERR_OTHER

    cdef Outcome run(self, Caller* caller, const Call* call) noexcept nogil:
        """What MPI would get wrong, or cannot count, goes by our messages."""
        if not suits_mpi(call, self.size):
            return Collectives.run(self, caller, call)
        cdef NativeCall native = NativeCall(NULL, False, 0)
        cdef Block own = block_at(&call.received, 0 if call.operation == ALLREDUCE else self.rank)
        cdef Outcome outcome = enter(self.group, caller, call)
        if outcome != OK:
            return outcome
        drop_gil(caller)
        if call.operation in (ALLREDUCE, ALLGATHER, ALLGATHERV):
            move_bytes(own.data, call.sent.data, own.size)
        halt_if_python_is_ending()
        self.start(call, &native)
        outcome = wait_until(self.group.engine, caller, call_is_over, explain_call, &native, ANY_PEER, NULL)
        if native.error:
            self.group.engine.mpi_error, outcome = native.error, TRANSPORT_FAILED
        return conclude(self.group, caller, call.operation, outcome)

"""mpi4py's collective methods.

Whether a call is ours or native depends only on what MPI makes all ranks agree on: the communicator, the
operator and the datatype.
"""

cimport numpy as cnp

from ompi_py.coll cimport coll
from ompi_py.comm.buffers cimport Span, open_spec, pack, unpack
from ompi_py.comm.communicator cimport Communicator, ours
from ompi_py.kernels.elements cimport OTHER_OPERATOR, Operator, Reduction, reductions
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil

from mpi4py import MPI

from ompi_py.comm.patching import original
from ompi_py.runtime.statistics import native_calls

cnp.import_array()

cdef object native_barrier = original(MPI.Comm, "Barrier")
cdef object native_lower_barrier = original(MPI.Comm, "barrier")
cdef object native_allreduce = original(MPI.Comm, "Allreduce")
cdef object IN_PLACE = MPI.IN_PLACE
# In the order of Operator.
cdef tuple OPERATORS = (
    MPI.SUM, MPI.PROD, MPI.MAX, MPI.MIN, MPI.BAND, MPI.BOR, MPI.BXOR, MPI.LAND, MPI.LOR, MPI.LXOR
)


cdef inline Operator operator_of(op) except <Operator>-1:
    cdef int index
    for index in range(<int>OTHER_OPERATOR):
        if op is OPERATORS[index]:
            return <Operator>index
    if isinstance(op, MPI.Op) and op in OPERATORS:  # Another object may stand for the same operator.
        return <Operator><int>OPERATORS.index(op)
    return OTHER_OPERATOR


cdef inline int run_barrier(comm_object, str call, native) except -1:
    cdef Communicator comm = ours(comm_object)
    cdef coll.Collectives group = None if comm is None else comm.collectives
    if group is None:
        if comm is not None:
            native_calls[call] += 1
        native(comm_object)
        return 0
    cdef Caller caller = python_caller()
    cdef Outcome outcome = coll.barrier(group, &caller)
    retake_gil(&caller)
    return 0 if outcome == OK else comm.raise_outcome(call, outcome, None)


def Barrier(self):
    run_barrier(self, "Barrier", native_barrier)


def barrier(self):
    # The same collective, so one rank may spell it this way and another the other.
    run_barrier(self, "barrier", native_lower_barrier)


cdef int check_operands(Communicator comm, const Span* source, const Span* target) except -1:
    if source.datatype != target.datatype:
        raise ValueError("mismatch in send and receive MPI datatypes")
    if source.size != target.size:
        raise ValueError(f"mismatch in send and receive counts: {source.size} bytes against {target.size}")
    if source.data < target.data + target.size and target.data < source.data + source.size:
        comm.fail("Allreduce", MPI.ERR_BUFFER, "sendbuf and recvbuf overlap; pass MPI.IN_PLACE as sendbuf")
    return 0


cdef inline bint try_allreduce(Communicator comm, sendbuf, recvbuf, op) except -1:
    """False if we have no kernel for the operator and datatype."""
    cdef Operator chosen = operator_of(op)
    cdef Span source, target
    if chosen == OTHER_OPERATOR:
        return False
    received = open_spec(comm, "Allreduce", recvbuf, True, &target)
    cdef const Reduction* reduction = &reductions[<int>target.element][<int>chosen]
    if reduction.combine == NULL:
        return False
    source = target
    sent = None
    if sendbuf is not IN_PLACE and sendbuf is not None:
        sent = open_spec(comm, "Allreduce", sendbuf, False, &source)
        check_operands(comm, &source, &target)
    pack(received if sent is None else sent)

    cdef Caller caller = python_caller()
    cdef coll.Collectives group = comm.collectives
    cdef Outcome outcome = coll.allreduce(group, &caller, source.data, target.data, target.size, reduction)
    retake_gil(&caller)
    if outcome != OK:
        comm.raise_outcome("Allreduce", outcome, (sent, received, comm))
    unpack(received, target.size)
    return True


def Allreduce(self, sendbuf, recvbuf, op=MPI.SUM):
    cdef Communicator comm = ours(self)
    if comm is not None:
        if comm.collectives is not None and try_allreduce(comm, sendbuf, recvbuf, op):
            return None
        native_calls["Allreduce"] += 1
    return native_allreduce(self, sendbuf, recvbuf, op)


METHODS = (Barrier, barrier, Allreduce)

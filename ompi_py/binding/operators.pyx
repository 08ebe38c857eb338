"""mpi4py's operators: which of our kernels each is, and applying those that have none.

A function from `Op.Create` is called directly. Through MPI it would wait for the GIL under a lock of MPI's.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
cimport cython

from ompi_py.coll.call cimport BLOCKING
from ompi_py.compat.free_threading cimport apply_unlocked
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.convertor cimport copy_data, either_is_packed
from ompi_py.datatype.spec cimport Span, open_spec, pack_staged, unpack_staged
from ompi_py.datatype.staging cimport HeldType, hold, hold_record
from ompi_py.datatype.typemap cimport Typemap
from ompi_py.kernels.elements cimport Reduction
from ompi_py.system.libmpi cimport AddressOf, handle_of, read_handle

from mpi4py import MPI

from ompi_py.coll.executor import allow_callbacks
from ompi_py.kernels.elements import OPERATOR_NAMES


cdef enum:
    ALIGNMENT = 64


OPERATORS = tuple([getattr(MPI, OPERATOR_NAMES[op]) for op in range(<int>OTHER_OPERATOR)])
cdef type Op = MPI.Op
cdef object memory_at = MPI.buffer.fromaddress, datatype_with = MPI.Datatype.fromhandle
cdef AddressOf address_of_operator = find_address_of("Op")
cdef Handle operator_handles[<int>OTHER_OPERATOR]
cdef int position
for position in range(<int>OTHER_OPERATOR):
    operator_handles[position] = handle_of(OPERATORS[position])


cdef Operator operator_with(Handle handle) noexcept nogil:
    cdef int index
    for index in range(<int>OTHER_OPERATOR):
        if handle == operator_handles[index]:
            return <Operator>index
    return OTHER_OPERATOR


cdef Operator operator_equal_to(op) except <Operator>-1:
    """Another object may stand for the same operator."""
    return operator_with(read_handle(address_of_operator(op))) if isinstance(op, Op) else OTHER_OPERATOR


@cython.final
@cython.internal
cdef class Spread:
    """Scratch in which items lie as their datatype says, since that is how an operator expects them."""

    cdef char* memory
    cdef char* origin
    cdef object staging
    cdef Span span

    def __dealloc__(self):
        free(self.memory)

    cdef int fill(self, const char* packed) except -1:
        copy_data(self.span.data, packed, self.span.size)
        return unpack_staged(self.staging, self.span.size)


cdef Spread new_spread(Communicator comm, str call, int64_t count, datatype, Typemap typemap):
    cdef Spread spread = Spread.__new__(Spread)
    cdef int64_t stride = (count - 1) * typemap.extent
    # An operator may view whole extents from the origin, unless the type holds absolute addresses.
    cdef int64_t first = 0 if 0 <= typemap.true_lb < typemap.extent else typemap.true_lb
    cdef int64_t low = first + min(stride, 0)
    cdef int64_t high = max(typemap.true_ub, first + typemap.extent) + max(stride, 0)
    spread.memory = <char*>calloc(high - low + ALIGNMENT, 1)
    if spread.memory == NULL:
        comm.fail(call, MPI.ERR_NO_MEM, f"no memory for an operand that spans {high - low} bytes")
    spread.origin = spread.memory - low + -<uintptr_t>(spread.memory - low) % ALIGNMENT
    spec = memory_at(<uintptr_t>spread.origin, 0), count, datatype
    spread.staging = open_spec(comm, call, spec, True, &spread.span)
    return spread


@cython.final
@cython.internal
cdef class OperatorCallback(Callback):
    cdef object function  # None if MPI has to apply `op`.
    cdef object op, datatype
    cdef HeldType held
    cdef int64_t count, extent
    cdef Spread earlier, later  # None if the operands have no gaps.

    cdef int call(self, const char* earlier, char* later) except -1:
        cdef int64_t length = max(self.count * self.extent, 0)
        one, other = memory_at(<uintptr_t>earlier, length), memory_at(<uintptr_t>later, length)
        if self.function is None:
            self.op.Reduce_local((one, self.count, self.datatype), (other, self.count, self.datatype))
        else:
            apply_unlocked(self.function, (one, other, self.datatype), None)
        return 0

    cdef int apply(self, char* result, const char* left, const char* right, size_t size) except -1:
        if self.earlier is not None:
            self.earlier.fill(left)
            self.later.fill(right)
            self.call(self.earlier.origin, self.later.origin)
            pack_staged(self.later.staging)
            copy_data(result, self.later.span.data, size)
            return 0
        cdef char* later = <char*>malloc(size) if result == left else result
        if later == NULL:
            raise MemoryError
        try:
            if later != right:
                copy_data(later, right, size)
            self.call(left, later)
            if later != result:
                copy_data(result, later, size)
        finally:
            if later != result:
                free(later)
        return 0


cdef object function_of(op):
    """mpi4py pickles an operator as the call that would make it again."""
    try:
        recipe = op.__reduce__()
    except ValueError:  # Compiled code has made it.
        return None
    return None if isinstance(recipe, str) else recipe[1][0]


cdef Callback callback_for(Communicator comm, str name, op, Typemap typemap, const Call* call):
    """An operator that does not suit the datatype raises here, and so on every rank."""
    if not isinstance(op, Op):
        raise TypeError(f"{name}(): op must be an MPI.Op, not {type(op).__name__}")
    cdef OperatorCallback callback = OperatorCallback.__new__(OperatorCallback)
    callback.function = function_of(op)
    if typemap.dtype is None:
        callback.datatype = datatype_with(typemap.handle)
    else:
        callback.held = hold_record(comm, typemap.dtype)
        callback.datatype = callback.held.datatype
    callback.reduction = Reduction(NULL, operator_of(op), typemap.element, max(typemap.size, 1))
    callback.count, callback.extent = call.size // callback.reduction.item_size, typemap.extent
    if callback.function is None:
        callback.op = Op(op)
        try:
            op.Reduce_local((bytearray(1), 0, callback.datatype), (bytearray(1), 0, callback.datatype))
        except MPI.Exception as error:
            comm.fail(name, error.error_class, f"MPI cannot apply this operator to this datatype: {error}")
    if callback.count and (not typemap.is_dense or either_is_packed(call.sent.data, call.received.data)):
        callback.earlier = new_spread(comm, name, callback.count, callback.datatype, typemap)
        callback.later = new_spread(comm, name, callback.count, callback.datatype, typemap)
    if call.form != BLOCKING:
        callback.held = callback.held or hold(comm, callback.datatype)  # The program may free it meanwhile.
        allow_callbacks(comm.pml, MPI.Query_thread() == MPI.THREAD_MULTIPLE)
    return callback

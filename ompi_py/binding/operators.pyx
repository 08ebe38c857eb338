"""mpi4py's operators: which of our kernels each is, and applying those that have none.

A function from `Op.Create` is called directly. Through MPI it would wait for the GIL under a lock of MPI's.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
cimport cython

from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.spec cimport Layout, layout_unless_null, open_spec, pack, unpack
from ompi_py.datatype.staging cimport hold
from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.kernels.elements cimport Reduction
from ompi_py.system.libmpi cimport AddressOf, Handle, handle_of, read_handle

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


cdef Operator operator_equal_to(op) except <Operator>-1:
    """Another object may stand for the same operator."""
    cdef int index
    if not isinstance(op, Op):
        return OTHER_OPERATOR
    cdef Handle handle = read_handle(address_of_operator(op))
    for index in range(<int>OTHER_OPERATOR):
        if handle == operator_handles[index]:
            return <Operator>index
    return OTHER_OPERATOR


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
        copy_bytes(self.span.data, packed, self.span.size)
        return unpack(self.staging, self.span.size)


cdef Spread new_spread(Communicator comm, str call, int64_t count, datatype, Layout layout):
    cdef Spread spread = Spread.__new__(Spread)
    cdef int64_t stride = (count - 1) * layout.extent
    # An operator may view whole extents from the origin, unless the type holds absolute addresses.
    cdef int64_t first = 0 if 0 <= layout.true_lb < layout.extent else layout.true_lb
    cdef int64_t low = first + min(stride, 0), high = max(layout.true_ub, first + layout.extent) + max(stride, 0)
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
    cdef object op, datatype, held
    cdef int64_t count, extent
    cdef Spread earlier, later  # None if the datatype is dense.

    cdef int call(self, const char* earlier, char* later) except -1:
        cdef int64_t length = max(self.count * self.extent, 0)
        one, other = memory_at(<uintptr_t>earlier, length), memory_at(<uintptr_t>later, length)
        if self.function is None:
            self.op.Reduce_local((one, self.count, self.datatype), (other, self.count, self.datatype))
        else:
            self.function(one, other, self.datatype)
        return 0

    cdef int apply(self, char* result, const char* left, const char* right, size_t size) except -1:
        if self.earlier is not None:
            self.earlier.fill(left)
            self.later.fill(right)
            self.call(self.earlier.origin, self.later.origin)
            pack(self.later.staging)
            copy_bytes(result, self.later.span.data, size)
            return 0
        cdef char* later = <char*>malloc(size) if result == left else result
        if later == NULL:
            raise MemoryError
        try:
            if later != right:
                copy_bytes(later, right, size)
            self.call(left, later)
            if later != result:
                copy_bytes(result, later, size)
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


cdef Callback callback_for(Communicator comm, str call, op, const Span* operand, bint is_blocking):
    """An operator that does not suit the datatype raises here, and so on every rank."""
    if not isinstance(op, Op):
        raise TypeError(f"{call}(): op must be an MPI.Op, not {type(op).__name__}")
    cdef OperatorCallback callback = OperatorCallback.__new__(OperatorCallback)
    callback.function, callback.datatype = function_of(op), datatype_with(operand.datatype)
    cdef Layout layout = layout_unless_null(comm, call, callback.datatype)
    callback.reduction = Reduction(NULL, operator_of(op), operand.element, max(layout.size, 1))
    callback.count, callback.extent = operand.size // callback.reduction.item_size, layout.extent
    if callback.function is None:
        callback.op = Op(op)
        try:
            op.Reduce_local((bytearray(1), 0, callback.datatype), (bytearray(1), 0, callback.datatype))
        except MPI.Exception as error:
            comm.fail(call, error.error_class, f"MPI cannot apply this operator to this datatype: {error}")
    if callback.count and not layout.is_dense:
        callback.earlier = new_spread(comm, call, callback.count, callback.datatype, layout)
        callback.later = new_spread(comm, call, callback.count, callback.datatype, layout)
    if not is_blocking:
        callback.held = hold(comm, callback.datatype)  # The program may free it meanwhile.
        allow_callbacks(comm.pml, MPI.Query_thread() == MPI.THREAD_MULTIPLE)
    return callback

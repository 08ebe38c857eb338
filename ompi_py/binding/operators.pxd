from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll.call cimport Call
from ompi_py.coll.executor cimport Callback
from ompi_py.datatype.typemap cimport Typemap
from ompi_py.kernels.elements cimport OTHER_OPERATOR, Operator
from ompi_py.system.libmpi cimport Handle


cdef tuple OPERATORS  # By Operator.

cdef Operator operator_with(Handle handle) noexcept nogil
cdef Operator operator_equal_to(op) except <Operator>-1
cdef Callback callback_for(Communicator comm, str name, op, Typemap typemap, const Call* call)


cdef inline Operator operator_of(op) except <Operator>-1:
    cdef int index
    for index in range(<int>OTHER_OPERATOR):
        if op is OPERATORS[index]:
            return <Operator>index
    return operator_equal_to(op)

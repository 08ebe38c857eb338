from ompi_py.coll.call cimport Call
from ompi_py.coll.group cimport Group
from ompi_py.datatype.block cimport Block
from ompi_py.system.caller cimport Caller, Outcome


cdef Outcome give_block(Group* group, Caller* caller, Block* block, unsigned readers) noexcept nogil
cdef Outcome take_block(const Group* group, Block* block, bint is_elastic) noexcept nogil
cdef Outcome exchange_in_segment(Group* group, Caller* caller, const Call* call) noexcept nogil

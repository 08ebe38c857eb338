from libc.stdint cimport int64_t
cimport cython

from ompi_py.datatype.block cimport Block
from ompi_py.datatype.reporter cimport Reporter
from ompi_py.datatype.spec cimport Spec


cdef enum:
    FEW_BLOCKS = 4


@cython.final
cdef class Vector:
    cdef Block* blocks
    cdef int count
    cdef Block few[FEW_BLOCKS]
    cdef object owner
    cdef list stagings  # By block. None if no block is staged.
    cdef bint owns_pieces
    cdef char* snapshot
    cdef Vector original  # Of a snapshot.

    cdef int pack(self) except -1
    cdef int unpack(self) except -1


cdef Vector new_vector(int count)
cdef int read_numbers(object numbers, int count, int64_t* first, size_t stride) except -1
cdef Vector open_even(Reporter reporter, str call, object spec, bint writable, int count)
cdef Vector open_repeated(Reporter reporter, str call, object spec, bint writable, int count)
cdef Vector open_vector(Reporter reporter, str call, object spec, bint writable, int count)
cdef Vector open_mixed(Reporter reporter, str call, object spec, bint writable, int count)
cdef bint overlaps(Vector one, Vector other) noexcept
cdef Vector snapshot_of(Vector original)

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.datatype.layout cimport Arena


cdef enum:
    # Beside the bits of `contents.TYPE_NAMES`.
    BYTES = 1 << 8  # Integers and characters of one byte.
    UNTYPED = 1 << 9  # MPI.BYTE, MPI.PACKED and what else may stand for anything.


cdef struct Digest:
    uint32_t types
    uint64_t value
    uint64_t power  # The base, to the power of the number of bytes.


cdef struct Signature


cdef struct Part:
    uint64_t count
    const Signature* item


cdef struct Signature:
    uint64_t size
    uint32_t types
    Digest digest
    const Part* parts  # NULL if it has one type, or is untyped.


cdef uint32_t type_of_number(str kind, size_t size) except 0
cdef const Signature* uniform(Arena arena, uint32_t types, uint64_t size) except NULL
cdef const Signature* joined(Arena arena, const Part* parts, size_t count) except NULL
cdef uint32_t types_of_first(const Signature* item, uint64_t size) noexcept

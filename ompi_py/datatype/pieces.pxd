from libc.stdint cimport uint64_t


cdef struct Part:
    char* data  # BYTES_HEAD into a block from malloc. NULL once an object has taken that.
    uint64_t size
    # The offsets in the skeleton of its opcode, and of where it would lie.
    size_t opcode_place
    size_t place
    const char* source  # In an outline, whence it is yet to be copied.


cdef enum Reading:
    AN_OPCODE
    ITS_ARGUMENT
    SKELETON_BYTES
    A_PART


cdef struct Pieces:
    uint64_t length  # Of the whole pickle.
    char* skeleton
    uint64_t skeleton_size
    bint is_split  # Or else the skeleton is all of it, and follows this struct.
    # Of one that is split.
    size_t skeleton_room
    Part* parts
    size_t count
    size_t room
    uint64_t left  # Of the pickle, to come.
    uint64_t wanted  # Of what is being read, to come.
    Reading reading
    size_t opcode_place


cdef void ask_for_huge_pages(char* data, size_t size) noexcept nogil
cdef Pieces* new_pieces(uint64_t length, bint is_split) noexcept nogil
cdef void free_pieces(Pieces* pieces) noexcept nogil
cdef void free_part(Part* part) noexcept nogil
cdef bint make_room(Pieces* pieces, size_t skeleton_size) noexcept nogil
cdef char* next_room(Pieces* pieces, uint64_t* size) noexcept nogil
cdef bint count_filled(Pieces* pieces, uint64_t size) noexcept nogil
cdef bint feed(Pieces* pieces, const char* data, uint64_t size) noexcept nogil
cdef void join_pieces(const Pieces* pieces, char* target) noexcept nogil
cdef bint outline(Pieces* pieces, const char* pickle) noexcept nogil

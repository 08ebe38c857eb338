from ompi_py.datatype.block cimport Block
from ompi_py.datatype.pieces cimport Pieces


cdef object loads(const char* data, size_t size)
cdef object load_pieces(Pieces* pieces, bint is_last_use)
cdef object load_block(Block* pickle)

from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime.world cimport World


cdef object move_at(World world, const Place* place, size_t extent, dtype, offsets, values, pe, ctx)

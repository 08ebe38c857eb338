"""Regions and blocks of symmetric memory, and the arrays over them.

An array is symmetric if its chain of bases ends in a Block. That takes a few loads to check, and catches a
view that outlived `free` even after its addresses have gone to another block. The chain also keeps the memory
mapped, so such a view cannot crash the interpreter.
"""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport calloc, free
cimport cython

import numpy

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    """
    #define oshmem_py_new_array(descr, nd, dims, strides, data, flags) \\
        PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)(descr), nd, dims, strides, data, flags, NULL)
    """
    object new_array "oshmem_py_new_array"(
        object descr, int nd, cnp.npy_intp* dims, cnp.npy_intp* strides, void* data, int flags
    )


cdef enum:
    LONGEST_CHAIN = 1000


@cython.final
cdef class Region:
    """This PE's part of one segment of the heap. By `keys`, each PE knows its own part."""

    def __cinit__(self, Segment segment not None, size_t own_start, size_t size, keys):
        self.segment = segment
        self.own_start = own_start
        self.size = size
        self.base = segment.base + own_start
        self.keys = <uint32_t*>calloc(len(keys), sizeof(uint32_t))
        if self.keys == NULL:
            raise MemoryError
        for pe, key in enumerate(keys):
            self.keys[pe] = key

    def __dealloc__(self):
        free(self.keys)


@cython.final
cdef class Block:
    """One allocation. It exports its bytes."""

    def __cinit__(self, Region region not None, size_t offset, size_t size):
        self.region = region
        self.offset = offset
        self.size = size
        self.is_live = True
        self.place = Place(region.base + offset, region.base, region.size, region.keys)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.place.address, self.size, 0, flags)


cpdef Block find_block(object holder):
    """The block behind an array or memoryview, however it was derived; or None."""
    for _ in range(LONGEST_CHAIN):
        if holder is None or type(holder) is Block:
            return holder
        if isinstance(holder, memoryview):
            holder = holder.obj if exporter_of(<PyObject*>holder) != NULL else None
        else:
            holder = getattr(holder, "base", None)
    return None


def array_over(memory, shape, dtype, order):
    """An array over a memoryview, with that as its base. NumPy alone would skip to the exporter."""
    cdef cnp.ndarray model = numpy.ndarray(shape, dtype, memory, order=order)
    descr = model.dtype
    Py_INCREF(descr)  # The call takes this reference.
    array = new_array(
        descr, cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), cnp.PyArray_STRIDES(model),
        cnp.PyArray_DATA(model), cnp.PyArray_FLAGS(model) & cnp.NPY_ARRAY_WRITEABLE
    )
    cnp.set_array_base(array, memoryview(memory))  # A view of its own, which outlives a release of `memory`.
    return array

"""NumPy arrays that are not contiguous. Their elements travel in C order of their indices."""

from libc.stdlib cimport llabs

from ompi_py.datatype.convertor cimport new_convertor
from ompi_py.datatype.layout cimport Layout, repeated, run_of

import numpy

cnp.import_array()


cdef enum:
    HOLDS_OBJECTS = 1  # NPY_ITEM_HASOBJECT.


cdef int check_array(cnp.ndarray array, bint writable) except -1:
    if cnp.PyDataType_FLAGS(<cnp.dtype>cnp.PyArray_DESCR(array)) & HOLDS_OBJECTS and cnp.PyArray_SIZE(array):
        raise BufferError(
            f"message: an array of dtype {array.dtype} holds Python objects, which are only addresses in "
            "this process; the methods in lower case send it by pickle"
        )
    if writable and not cnp.PyArray_ISWRITEABLE(array):
        raise BufferError("message: buffer source array is read-only")
    return 0


cdef bint has_nested_axes(cnp.ndarray view) noexcept:
    """Each stride clears all that the shorter ones span, as it does after any slicing and transposing."""
    cdef const cnp.npy_intp* shape = cnp.PyArray_DIMS(view)
    cdef const cnp.npy_intp* strides = cnp.PyArray_STRIDES(view)
    cdef int axis, other
    cdef Py_ssize_t spanned
    for axis in range(cnp.PyArray_NDIM(view)):
        spanned = cnp.PyArray_ITEMSIZE(view)
        for other in range(cnp.PyArray_NDIM(view)):
            if other != axis and llabs(strides[other]) <= llabs(strides[axis]):
                spanned += (shape[other] - 1) * llabs(strides[other])
        if shape[axis] > 1 and llabs(strides[axis]) < spanned:
            return False
    return True


cdef bint overlaps_itself(view, const Layout* layout) except -1:
    if layout.size > <size_t>(layout.high - layout.low):
        return True
    offsets = sum(numpy.ix_(*[numpy.arange(n) * stride for n, stride in zip(view.shape, view.strides)]))
    return numpy.diff(numpy.sort(offsets, axis=None)).min() < view.itemsize


cdef Convertor open_view(cnp.ndarray view, bint writable):
    cdef int axis, dimensions = cnp.PyArray_NDIM(view)
    cdef Convertor convertor = new_convertor(cnp.PyArray_BYTES(view), dimensions + 1, view)
    cdef Layout* loops = convertor.loops
    loops[dimensions] = run_of(cnp.PyArray_ITEMSIZE(view))
    for axis in range(dimensions - 1, -1, -1):
        loops[axis] = repeated(&loops[axis + 1], cnp.PyArray_DIM(view, axis), cnp.PyArray_STRIDE(view, axis))
    convertor.take_layout(loops)
    if writable and not has_nested_axes(view) and overlaps_itself(view, loops):
        raise BufferError(
            f"message: cannot receive into a view whose elements overlap (shape {(<object>view).shape}, "
            f"strides {(<object>view).strides})"
        )
    return convertor


def check_buffer(cnp.ndarray array not None, bint writable) -> None:
    check_array(array, writable)
    if not cnp.PyArray_ISONESEGMENT(array):
        open_view(array, writable)

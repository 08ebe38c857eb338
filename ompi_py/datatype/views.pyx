"""NumPy arrays that are not contiguous. Their elements travel in C order of their indices."""

from libc.stdlib cimport llabs

from ompi_py.datatype.convertor cimport new_convertor
from ompi_py.datatype.layout cimport repeated, run_of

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


cdef bint are_nested(const Axes* axes) noexcept nogil:
    """Each stride clears all that the shorter ones span, as it does after any slicing and transposing."""
    cdef const Py_ssize_t* strides = axes.strides
    cdef int axis, other
    cdef Py_ssize_t spanned
    for axis in range(axes.count):
        spanned = axes.item_size
        for other in range(axes.count):
            if other != axis and llabs(strides[other]) <= llabs(strides[axis]):
                spanned += (axes.shape[other] - 1) * llabs(strides[other])
        if axes.shape[axis] > 1 and llabs(strides[axis]) < spanned:
            return False
    return True


cdef void lay_out(const Axes* axes, Layout* loops) noexcept nogil:
    """`loops` has room for one more than there are axes. Its first becomes the view's layout."""
    cdef int axis
    loops[axes.count] = run_of(axes.item_size)
    for axis in range(axes.count - 1, -1, -1):
        loops[axis] = repeated(&loops[axis + 1], axes.shape[axis], axes.strides[axis])


cdef bint overlaps_itself(view, const Layout* layout) except -1:
    if layout.size > <size_t>(layout.high - layout.low):
        return True
    offsets = sum(numpy.ix_(*[numpy.arange(n) * stride for n, stride in zip(view.shape, view.strides)]))
    return numpy.diff(numpy.sort(offsets, axis=None)).min() < view.itemsize


cdef Convertor open_view(cnp.ndarray view, bint writable):
    cdef Axes axes = Axes(
        cnp.PyArray_NDIM(view), <Py_ssize_t*>cnp.PyArray_DIMS(view), <Py_ssize_t*>cnp.PyArray_STRIDES(view),
        cnp.PyArray_ITEMSIZE(view)
    )
    cdef Convertor convertor = new_convertor(cnp.PyArray_BYTES(view), axes.count + 1, view)
    lay_out(&axes, convertor.loops)
    convertor.take_layout(convertor.loops)
    if writable and not are_nested(&axes) and overlaps_itself(view, convertor.loops):
        raise BufferError(
            f"message: cannot receive into a view whose elements overlap (shape {(<object>view).shape}, "
            f"strides {(<object>view).strides})"
        )
    return convertor


def check_buffer(cnp.ndarray array not None, bint writable) -> None:
    check_array(array, writable)
    if not cnp.PyArray_ISONESEGMENT(array):
        open_view(array, writable)

from libc.stdint cimport int64_t, uint32_t, uint64_t
cimport cython
cimport numpy as cnp

from ompi_py.datatype.contents cimport order_of
from ompi_py.datatype.reporter cimport Reporter
from ompi_py.datatype.staging cimport Staging
from ompi_py.datatype.typemap cimport Typemap
from ompi_py.kernels.elements cimport Element
from ompi_py.system.arrays cimport element_count, is_exactly_array


cdef extern from *:
    bint product_overflows "__builtin_mul_overflow"(int64_t one, int64_t other, int64_t* product)


cdef struct Span:
    char* data  # It may be a packed address.
    uint64_t size
    Element element
    uint32_t contents
    void* typemap


cdef struct ArrayType:
    size_t item_size  # 0: not for the fast path.
    Element element
    uint32_t types
    void* typemap


@cython.final
cdef class Spec:
    cdef object buffer, count, displacement, datatype  # None for those left out.
    cdef Py_buffer view
    cdef char* data
    cdef int64_t length
    cdef bint is_on_device
    cdef Typemap typemap  # None for DATATYPE_NULL.
    cdef uint32_t contents  # But for the types. The order holds only if all of it is used.
    cdef object convertors  # One, or a tuple of it and the earlier ones.


cdef enum:
    BUILTIN_TYPES = 24


cdef ArrayType array_types[BUILTIN_TYPES]  # By NumPy's type number.
cdef bint checks_types

cdef object parse_spec(Reporter reporter, str call, object spec, bint writable, int blocks, Span* span)
cdef bint views_device(buffer) except -1
cdef Spec read_spec(Reporter reporter, str call, object spec, bint writable, bint counts_may_be_list)
cdef int64_t items_in(Reporter reporter, str call, Spec spec, Typemap typemap, int blocks) except -1
cdef object open_items(
    Reporter reporter, str call, Spec whole, int64_t offset, int64_t count, datatype, Typemap typemap,
    Span* span
)
cdef uint32_t contents_of_first(object owner, uint32_t contents, uint64_t size) except? 0


cdef inline bint is_usable_array(object candidate, bint writable) noexcept:
    if not is_exactly_array(candidate):
        return False
    cdef int flags = cnp.PyArray_FLAGS(<cnp.ndarray>candidate)
    return flags & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS) and (
        flags & cnp.NPY_ARRAY_WRITEABLE or not writable
    )


cdef inline const ArrayType* array_type_of(cnp.ndarray array) noexcept:
    """NULL unless the array holds numbers that MPI knows, in this machine's byte order."""
    cdef int number = cnp.PyArray_TYPE(array)  # -1 for a dtype of NumPy 2's new kind.
    if 0 <= number < BUILTIN_TYPES and array_types[number].item_size and cnp.PyArray_ISNOTSWAPPED(array):
        return &array_types[number]
    return NULL


cdef inline uint32_t order_in(cnp.ndarray array) noexcept:
    if cnp.PyArray_NDIM(array) < 2 or not checks_types:
        return 0
    return order_of(
        cnp.PyArray_NDIM(array), <Py_ssize_t*>cnp.PyArray_DIMS(array), cnp.PyArray_ISFORTRAN(array)
    )


cdef inline object open_blocks(
    Reporter reporter, str call, object spec, bint writable, int blocks, Span* span
):
    """Fill in `span` with `blocks` times the spec's count, and return what keeps its memory in place.

    Call `pack_staged` on that owner before reading the span, and `unpack_staged` after writing it.
    """
    cdef const ArrayType* known = NULL
    cdef size_t count
    if is_usable_array(spec, writable):
        known = array_type_of(<cnp.ndarray>spec)
    if known != NULL:
        count = element_count(<cnp.ndarray>spec)
        if blocks == 1 or count % blocks == 0:
            span[0] = Span(
                cnp.PyArray_BYTES(<cnp.ndarray>spec), count * known.item_size, known.element,
                known.types | order_in(<cnp.ndarray>spec) if count else 0, known.typemap
            )
            return spec
    return parse_spec(reporter, call, spec, writable, blocks, span)


cdef inline object open_spec(Reporter reporter, str call, object spec, bint writable, Span* span):
    return open_blocks(reporter, call, spec, writable, 1, span)


cdef inline int pack_staged(object owner) except -1:
    return (<Staging>owner).pack() if type(owner) is Staging else 0


cdef inline int unpack_staged(object owner, uint64_t size) except -1:
    return (<Staging>owner).unpack(size) if type(owner) is Staging else 0

from libc.stdint cimport uint64_t
cimport numpy as cnp

from ompi_py.comm.communicator cimport Communicator
from ompi_py.kernels.elements cimport Element
from ompi_py.system.arrays cimport element_count, is_exactly_array


cdef struct Span:
    char* data
    uint64_t size
    Element element
    uint64_t datatype  # MPI's handle.


cdef struct ArrayType:
    size_t item_size  # 0: not for the fast path.
    Element element
    uint64_t datatype


cdef enum:
    BUILTIN_TYPES = 24


cdef ArrayType array_types[BUILTIN_TYPES]  # By NumPy's type number.
cdef object UNSUPPORTED

cdef object parse_spec(Communicator comm, str call, object spec, bint writable, Span* span)
cdef int refuse_spec(str call) except -1


cdef inline object open_spec(Communicator comm, str call, object spec, bint writable, Span* span):
    """Fill in `span`, and return what keeps its memory in place; or UNSUPPORTED for a derived datatype."""
    cdef int number, flags
    if is_exactly_array(spec):
        number = cnp.PyArray_TYPE(<cnp.ndarray>spec)
        flags = cnp.PyArray_FLAGS(<cnp.ndarray>spec)
        if (
            0 <= number < BUILTIN_TYPES  # A dtype of NumPy 2's new kind has the number -1.
            and array_types[number].item_size
            and flags & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS)
            and (flags & cnp.NPY_ARRAY_WRITEABLE or not writable)
            and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>spec)
        ):
            span.data = cnp.PyArray_BYTES(<cnp.ndarray>spec)
            span.size = element_count(<cnp.ndarray>spec) * array_types[number].item_size
            span.element = array_types[number].element
            span.datatype = array_types[number].datatype
            return spec
    return parse_spec(comm, call, spec, writable, span)

"""mpi4py's specifications of a buffer that holds a block for each peer: `[buf, counts, displs, datatype]`...

Every block is checked against the buffer, and staged by itself if need be.
"""

from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLong
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport UINTPTR_MAX, uint64_t
from libc.stdlib cimport free, malloc
cimport cython
cimport numpy as cnp

from ompi_py.compat.free_threading cimport IS_FREE_THREADED
from ompi_py.datatype.block cimport new_block
from ompi_py.datatype.convertor cimport Reach, copy_data, intersect, reach_of
from ompi_py.datatype.pieces cimport free_pieces
from ompi_py.datatype.spec cimport Span, is_usable_array, items_in, open_items
from ompi_py.datatype.spec cimport array_type_of, open_blocks, open_spec, product_overflows, pack_staged
from ompi_py.datatype.spec cimport read_spec
from ompi_py.datatype.spec cimport unpack_staged
from ompi_py.datatype.staging cimport Staging
from ompi_py.datatype.typemap cimport Typemap, types_in
from ompi_py.datatype.typemap_cache cimport typemap_of

from mpi4py import MPI

cnp.import_array()


cdef enum:
    MOST_COMPARED_PAIRS = 1024


cdef type Datatype = MPI.Datatype
cdef object BOTTOM = MPI.BOTTOM, BYTE = MPI.BYTE


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Vector:
    def __dealloc__(self):
        cdef int index
        for index in range(self.count if self.owns_pieces else 0):
            free_pieces(self.blocks[index].pieces)
        if self.blocks != self.few:
            free(self.blocks)
        free(self.snapshot)

    cdef int pack(self) except -1:
        cdef int index
        cdef Block* block
        pack_staged(self.owner)
        for staging in self.stagings or ():
            pack_staged(staging)
        if self.original is not None:
            self.original.pack()
            for index in range(self.count):
                block = &self.blocks[index]
                copy_data(block.data, self.original.blocks[index].data, block.size)
        return 0

    cdef int unpack(self) except -1:
        cdef int index
        for index in range(0 if self.stagings is None else self.count):
            unpack_staged(self.stagings[index], min(self.blocks[index].length, self.blocks[index].size))
        return 0


cdef Vector new_vector(int count):
    """Of empty blocks, each for the peer of its own number."""
    cdef Vector vector = Vector.__new__(Vector)
    cdef int index
    vector.blocks = <Block*>vector.few if count <= FEW_BLOCKS else <Block*>malloc(count * sizeof(Block))
    if vector.blocks == NULL:
        raise MemoryError
    vector.count = count
    for index in range(count):
        vector.blocks[index] = new_block(NULL, 0, index)
    return vector


cdef inline int64_t* nth(int64_t* first, size_t stride, int index) noexcept:
    return <int64_t*>(<char*>first + index * stride)


cdef int check_length(items, int count) except -1:
    if len(items) != count:
        raise ValueError(f"expecting {count} items, got {len(items)}")
    return 0


cdef int read_numbers(object numbers, int count, int64_t* first, size_t stride) except -1:
    cdef int index, kind = -1
    check_length(numbers, count)
    if is_usable_array(numbers, False) and cnp.PyArray_NDIM(<cnp.ndarray>numbers) == 1:
        if cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>numbers):
            kind = cnp.PyArray_TYPE(<cnp.ndarray>numbers)
    for index in range(count):
        if kind == cnp.NPY_INT64:
            nth(first, stride, index)[0] = (<int64_t*>cnp.PyArray_DATA(<cnp.ndarray>numbers))[index]
        elif kind == cnp.NPY_INT:
            nth(first, stride, index)[0] = (<int*>cnp.PyArray_DATA(<cnp.ndarray>numbers))[index]
        elif not IS_FREE_THREADED and type(numbers) is list and index < len(<list>numbers):
            nth(first, stride, index)[0] = PyLong_AsLongLong(<object>PyList_GET_ITEM(numbers, index))
        else:
            nth(first, stride, index)[0] = PyLong_AsLongLong(numbers[index])
    return 0


cdef inline bint is_one_number(candidate) noexcept:
    if type(candidate) is list or not PyIndex_Check(candidate):
        return False
    return not cnp.PyArray_Check(candidate) or cnp.PyArray_NDIM(<cnp.ndarray>candidate) == 0


# While a specification is being read, a block's `size` holds its count and its `length` its displacement.

cdef inline int read_counts(Vector vector, counts) except -1:
    return read_numbers(counts, vector.count, <int64_t*>&vector.blocks[0].size, sizeof(Block))


cdef inline int read_displacements(Vector vector, displacements) except -1:
    return read_numbers(displacements, vector.count, <int64_t*>&vector.blocks[0].length, sizeof(Block))


cdef int refuse_displacement(Reporter reporter, str call, int64_t displacement) except -1:
    return reporter.fail(call, MPI.ERR_COUNT, f"displacement {displacement} is more than memory can hold")


cdef inline int locate_block(
    Reporter reporter, str call, Vector vector, int index, Spec whole, datatype, Typemap typemap, int64_t unit
) except -1:
    cdef Block* block = &vector.blocks[index]
    cdef int64_t count = block.size, offset = 0, size = 0
    cdef Span span
    if count and product_overflows(<int64_t>block.length, unit, &offset):
        refuse_displacement(reporter, call, block.length)
    block.length = 0
    if typemap is not None and typemap.is_dense and not whole.is_on_device and count >= 0 <= offset:
        if not product_overflows(count, typemap.size, &size) and size <= whole.length - offset:
            block.data, block.size, block.contents = whole.data + offset, size, types_in(typemap, size)
            return 0
    if whole.buffer is None and count > 0 and typemap is not None and typemap.size and typemap.true_lb == 0:
        reporter.fail(call, MPI.ERR_BUFFER, f"the buffer is None, but a count is {count}")
    owner = open_items(reporter, call, whole, offset, count, datatype, typemap, &span)
    block.data, block.size, block.contents = span.data, span.size, span.contents
    if type(owner) is Staging:
        vector.stagings = vector.stagings or [None] * vector.count
        vector.stagings[index] = owner
    return 0


cdef inline Vector with_order(Vector vector, Spec whole):
    """If the blocks make up the whole array, each stands for its shape and order."""
    cdef uint64_t total = 0
    cdef int index
    for index in range(vector.count if whole.contents else 0):
        total += vector.blocks[index].size
    for index in range(vector.count if total and total == <uint64_t>whole.length else 0):
        vector.blocks[index].contents |= whole.contents if vector.blocks[index].size else 0
    return vector


cdef Vector open_vector(Reporter reporter, str call, object spec, bint writable, int count):
    cdef Spec whole = read_spec(reporter, call, spec, writable, True)
    cdef Typemap typemap = whole.typemap
    cdef Vector vector = new_vector(count)
    cdef int64_t number = 0, position = 0
    cdef int index
    vector.owner = whole
    displacements, whole.displacement = whole.displacement, None
    if whole.count is None:
        number = items_in(reporter, call, whole, typemap, 1)
        for index in range(count):
            vector.blocks[index].size = number // count + (index < number % count)
    elif is_one_number(whole.count):
        number = PyNumber_Index(whole.count)
        for index in range(count):
            vector.blocks[index].size = number
    else:
        read_counts(vector, whole.count)

    if displacements is None:
        for index in range(count):
            vector.blocks[index].length = position
            position += vector.blocks[index].size  # A count that makes this wrap is refused first.
    elif is_one_number(displacements):
        number = PyNumber_Index(displacements)
        for index in range(count):
            if product_overflows(number, index, <int64_t*>&vector.blocks[index].length):
                refuse_displacement(reporter, call, number)
    else:
        read_displacements(vector, displacements)
    for index in range(count):
        locate_block(
            reporter, call, vector, index, whole, whole.datatype, typemap,
            0 if typemap is None else typemap.extent
        )
    return with_order(vector, whole)


cdef Vector open_even(Reporter reporter, str call, object spec, bint writable, int count):
    """For an ordinary specification, whose count is that of one block."""
    cdef Vector vector = new_vector(count)
    cdef Span span
    cdef int index
    if count and is_usable_array(spec, writable) and array_type_of(<cnp.ndarray>spec) != NULL:
        vector.owner = open_blocks(reporter, call, spec, writable, count, &span)
        span.size //= count
        for index in range(count):
            vector.blocks[index].data, vector.blocks[index].size = span.data + index * span.size, span.size
            vector.blocks[index].contents = span.contents
        return vector
    cdef Spec whole = read_spec(reporter, call, spec, writable, False)
    cdef Typemap typemap = whole.typemap
    cdef int64_t each = items_in(reporter, call, whole, typemap, max(count, 1)) // max(count, 1)
    vector.owner = whole
    for index in range(count):
        vector.blocks[index].size, vector.blocks[index].length = each, index * each
        locate_block(
            reporter, call, vector, index, whole, whole.datatype, typemap,
            0 if typemap is None else typemap.extent
        )
    return with_order(vector, whole)


cdef Vector open_repeated(Reporter reporter, str call, object spec, bint writable, int count):
    """For one block, which is that of every peer."""
    cdef Span span
    cdef Vector vector = new_vector(count)
    cdef int index
    vector.owner = open_spec(reporter, call, spec, writable, &span)
    for index in range(count):
        vector.blocks[index].data, vector.blocks[index].size = span.data, span.size
        vector.blocks[index].contents = span.contents
    return vector


cdef Vector open_mixed(Reporter reporter, str call, object spec, bint writable, int count):
    """For the w forms, which have displacements in bytes and a datatype for each block."""
    if not 2 <= len(spec) <= 4:
        raise ValueError("message: expecting 2 to 4 items")
    buffer, *numbers, datatypes = spec
    counts, displacements = numbers[0] if len(numbers) == 1 else numbers or (None, None)
    if (buffer is None or buffer is BOTTOM) and (counts is None or displacements is None):
        raise ValueError(f"message: BOTTOM requires {'counts' if counts is None else 'displs'}")
    cdef Spec whole = read_spec(reporter, call, [buffer, BYTE], writable, False)
    cdef Vector vector = new_vector(count)
    cdef int index
    vector.owner = whole
    if counts is None and displacements is None:
        for index in range(count):
            vector.blocks[index].size = 1
    else:
        read_counts(vector, counts)
        read_displacements(vector, displacements)
    check_length(datatypes, count)
    for index in range(count):
        datatype = datatypes[index]
        if not isinstance(datatype, Datatype):
            raise TypeError(
                f"message: expecting an MPI.Datatype for each rank, got {type(datatype).__name__}"
            )
        datatype = datatype if vector.blocks[index].size else BYTE
        locate_block(
            reporter, call, vector, index, whole, datatype, typemap_of(reporter, call, datatype), 1
        )
    return vector


cdef inline Reach reach_of_block(Vector vector, int index) noexcept:
    return reach_of(vector.blocks[index].data, vector.blocks[index].size)


cdef inline Reach reach_of_all(Vector vector) noexcept:
    cdef Reach one, whole = Reach(UINTPTR_MAX, 0)
    cdef int index
    for index in range(vector.count):
        if vector.blocks[index].size:
            one = reach_of_block(vector, index)
            whole = Reach(min(whole.low, one.low), max(whole.high, one.high))
    return whole


cdef bint overlaps(Vector one, Vector other) noexcept:
    """Of many blocks, or of blocks with gaps, it may say so when they only lie among each other."""
    cdef int i, j
    if not intersect(reach_of_all(one), reach_of_all(other)):
        return False
    if <int64_t>one.count * other.count > MOST_COMPARED_PAIRS:
        return True
    for i in range(one.count):
        for j in range(other.count):
            if intersect(reach_of_block(one, i), reach_of_block(other, j)):
                return True
    return False


cdef Vector snapshot_of(Vector original):
    """Blocks of their own, into which `pack` copies those of the original."""
    cdef Vector vector = new_vector(original.count)
    cdef uint64_t total = 0
    cdef int index
    for index in range(vector.count):
        total += original.blocks[index].size
    vector.original, vector.snapshot = original, <char*>malloc(total + 1)
    if vector.snapshot == NULL:
        raise MemoryError
    total = 0
    for index in range(vector.count):
        vector.blocks[index] = original.blocks[index]
        vector.blocks[index].data = vector.snapshot + total
        total += original.blocks[index].size
    return vector

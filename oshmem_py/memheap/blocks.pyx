"""Regions and blocks of symmetric memory, and the arrays over them.

An array is symmetric if its chain of bases ends in a Block, which takes a few loads to check. A view that
came by way of DLPack or ctypes hides that chain, and is found by its address. Either kind keeps its Block,
which keeps the memory mapped, so a view that outlives `free` or `finalize` cannot crash the interpreter.
"""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.errno cimport errno
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memmove
from posix.mman cimport MADV_REMOVE, MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE
from posix.mman cimport madvise, mmap, munmap
cimport cython

from ompi_py.compat.free_threading cimport destroy_promptly, try_incref
from ompi_py.system.atomics cimport acquire_fence, fetch_add, load_acquire, load_relaxed, release_fence
from ompi_py.system.atomics cimport store_pointer, store_release
from ompi_py.system.linux cimport getpagesize

import os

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


cdef extern from "<sys/mman.h>":
    enum: MREMAP_FIXED
    enum: MREMAP_MAYMOVE
    void* mremap(void* address, size_t size, size_t new_size, int flags, void* new_address)


cdef enum:
    LONGEST_CHAIN = 1000


cdef struct Entry:
    char* address
    size_t size
    PyObject* block  # Borrowed.


# Every Block that exists, in order of address and then of age. Writers hold the GIL, and keep `edits` odd
# meanwhile. Compiled loops read without it, so a table that has been outgrown is never freed.
cdef Entry* entries = NULL
cdef uint32_t entry_count = 0, entry_room = 0, edits = 0


cdef inline size_t entries_up_to(const char* address) noexcept nogil:
    cdef size_t middle, low = 0, high = load_acquire(&entry_count)  # So the table holds at least that many.
    while low < high:
        middle = (low + high) // 2
        if entries[middle].address <= address:
            low = middle + 1
        else:
            high = middle
    return low


cdef int enter(Block block) except -1:
    global entry_room
    cdef Entry* longer
    if entry_count == entry_room:
        longer = <Entry*>calloc(2 * entry_room + 16, sizeof(Entry))
        if longer == NULL:
            raise MemoryError
        if entry_count:
            memmove(longer, entries, entry_count * sizeof(Entry))
        store_pointer(<void**>&entries, longer)
        entry_room = 2 * entry_room + 16
    cdef size_t index = entries_up_to(block.place.address)
    fetch_add(&edits, 1)
    release_fence()  # Pairs with the fence in `block_around`.
    memmove(entries + index + 1, entries + index, (entry_count - index) * sizeof(Entry))
    entries[index] = Entry(block.place.address, block.size, <PyObject*>block)
    store_release(&entry_count, entry_count + 1)
    fetch_add(&edits, 1)
    return 0


cdef void strike(PyObject* block, const char* address) noexcept:
    cdef size_t after = entries_up_to(address)
    while after and entries[after - 1].block != block:
        after -= 1
    if after:
        fetch_add(&edits, 1)
        release_fence()
        memmove(entries + after - 1, entries + after, (entry_count - after) * sizeof(Entry))
        store_release(&entry_count, entry_count - 1)
        fetch_add(&edits, 1)


cdef PyObject* block_around(const char* address) noexcept nogil:
    """The Block that holds the address or ends there, borrowed. NULL if none does, or if the table is being
    changed, which a thread with the GIL never sees."""
    cdef uint32_t before = load_acquire(&edits)
    cdef size_t after = entries_up_to(address)
    if after == 0:
        return NULL
    cdef Entry entry = entries[after - 1]
    acquire_fence()
    if before & 1 or load_relaxed(&edits) != before:
        return NULL
    return entry.block if address <= entry.address + entry.size else NULL


cdef Block block_at(const char* address):
    cdef PyObject* block = block_around(address)
    if block == NULL or not try_incref(block):
        return None
    found = <Block>block
    Py_DECREF(found)
    return found


def expire_blocks() -> None:
    """The heap is closing, so no block is live any more."""
    cdef size_t index
    for index in range(entry_count):
        (<Block>entries[index].block).is_live = False


def align_segment(Segment segment not None, size_t alignment) -> None:
    """Move a mapping that nothing uses yet to a multiple of `alignment`, or raise OSError."""
    if <uintptr_t>segment.base % alignment == 0:
        return
    cdef size_t page = getpagesize()
    cdef size_t size = (segment.size + page - 1) // page * page
    cdef int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
    cdef char* room = <char*>mmap(NULL, size + alignment, PROT_NONE, flags, -1, 0)
    cdef size_t skipped = -<uintptr_t>room % alignment
    cdef int failure = errno if room == MAP_FAILED else 0
    if not failure and mremap(
        segment.base, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, room + skipped
    ) == MAP_FAILED:
        failure = errno
        munmap(room, size + alignment)
    if failure:
        raise OSError(failure, f"aligning to {alignment} bytes: {os.strerror(failure)}")
    segment.base = room + skipped
    munmap(room, skipped)
    munmap(segment.base + size, alignment - skipped)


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

    def release(self, size_t offset, size_t size) -> bool:
        """Give whole pages back to the system, if it takes them. They stay mapped, and read as zeros."""
        if offset > self.size or size > self.size - offset:
            raise ValueError(f"{size} bytes at {offset} lie outside a region of {self.size}")
        with nogil:
            failure = madvise(self.base + offset, size, MADV_REMOVE)
        return failure == 0


@cython.final
@cython.no_gc
cdef class Lease:
    """Held by every view of an extent. When the last one goes, it notes its serial number in `dropped`."""

    cdef readonly long long serial
    cdef set dropped

    def __cinit__(self, long long serial, set dropped not None):
        self.serial = serial
        self.dropped = dropped

    def __dealloc__(self):
        if self.dropped is not None:
            self.dropped.add(self.serial)


@cython.final
@cython.no_gc
cdef class Block:
    """One allocation. It exports its bytes."""

    def __cinit__(self, Region region not None, size_t offset, size_t size, Lease lease not None):
        self.region = region
        self.offset = offset
        self.size = size
        self.lease = lease
        self.is_live = True
        self.place = Place(region.base + offset, region.base, region.size, region.keys)
        destroy_promptly(self)
        enter(self)

    def __dealloc__(self):
        strike(<PyObject*>self, self.place.address)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.place.address, self.size, 0, flags)


@cython.final
cdef class NeighboursCopy:
    """Exports a block's bytes on another PE of the node. They are not symmetric, but they hold the block."""

    cdef Block block
    cdef char* address

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.address, 0 if self.block is None else self.block.size, 0, flags)


cpdef Block find_block(object holder):
    """The block behind an array or memoryview, however it was derived; or None."""
    cdef object list_item = holder
    for _ in range(LONGEST_CHAIN):
        if type(list_item) is Block:
            return list_item
        if type(list_item) is NeighboursCopy:
            return None
        if cnp.PyArray_Check(list_item) and cnp.PyArray_BASE(<cnp.ndarray>list_item) != NULL:
            list_item = <object>cnp.PyArray_BASE(<cnp.ndarray>list_item)
        elif is_memoryview(<PyObject*>list_item) and exporter_of(<PyObject*>list_item) != NULL:
            list_item = <object>exporter_of(<PyObject*>list_item)
        else:
            break
    if cnp.PyArray_Check(holder):
        return block_at(cnp.PyArray_BYTES(<cnp.ndarray>holder))
    if is_memoryview(<PyObject*>holder) and exporter_of(<PyObject*>holder) != NULL:
        return block_at(<char*>PyMemoryView_GET_BUFFER(holder).buf)
    return None


cpdef cnp.ndarray neighbours_view(cnp.ndarray array, Py_ssize_t distance):
    """What a symmetric array is on the PE `distance` regions away. ValueError if it leaves its block."""
    cdef Block block = block_of(array)
    if block is None:
        raise ValueError("this is not symmetric memory")
    cdef NeighboursCopy copy = NeighboursCopy.__new__(NeighboursCopy)
    copy.block = block
    copy.address = block.place.address + distance * <Py_ssize_t>block.place.region_size
    cdef object model = array
    if model.nbytes and not block.size:  # NumPy checks the bounds of any buffer but an empty one.
        raise ValueError("the array reaches outside its block of symmetric memory")
    offset = cnp.PyArray_BYTES(array) - block.place.address if model.size else 0
    view = numpy.ndarray(model.shape, model.dtype, copy, offset, model.strides)
    view.flags.writeable = model.flags.writeable
    return view


def array_over(memory, shape, dtype, order, strides=None):
    """An array over a memoryview, with that as its base. NumPy alone would skip to the exporter."""
    cdef cnp.ndarray model = numpy.ndarray(shape, dtype, memory, 0, strides, order)
    descr = model.dtype
    Py_INCREF(descr)  # The call takes this reference.
    array = new_array(
        descr, cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), cnp.PyArray_STRIDES(model),
        cnp.PyArray_DATA(model), cnp.PyArray_FLAGS(model) & cnp.NPY_ARRAY_WRITEABLE
    )
    cnp.set_array_base(array, memoryview(memory))  # A view of its own, which outlives a release of `memory`.
    return array

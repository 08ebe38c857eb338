"""Objects as the bytes of `MPI.pickle.dumps`, which the program may have set up in its own way.

If it has not, a Pickler hands us its output in chunks, among them each long array itself. A pickle that may
*borrow* those is a layout over the chunks, so it is never put together.
"""

from cpython.buffer cimport Py_buffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from libc.stdint cimport int64_t
cimport cython

from ompi_py.compat.free_threading cimport IS_FREE_THREADED, call_unlocked
from ompi_py.compat.glibc cimport prepare_heap
from ompi_py.compat.mpi4py_abi cimport fields_show_settings, have_equal_fields
from ompi_py.datatype.contents cimport IN_PIECES
from ompi_py.datatype.convertor cimport Convertor, copy_data, new_convertor
from ompi_py.datatype.layout cimport Arena, Layout, Member, run_of
from ompi_py.datatype.opcodes cimport CLASSES, FRAME, FULL_FRAME, NUMPY, PROTOCOL, little_endian
from ompi_py.datatype.pieces cimport ask_for_huge_pages
from ompi_py.datatype.plain_dumps cimport dump_plain
from ompi_py.instrument.meter cimport note_pickle, time_if_recording

import _pickle
import pickle as pickle_module

from mpi4py import MPI

from ompi_py.compat import cpython_pickles, numpy_pickles


cdef enum:
    LARGEST_FOR_REUSE = 20 << 10  # A Pickler's memo never shrinks, and clearing a long one takes long.


cdef object settings = MPI.pickle, default_settings = MPI.Pickle()
cdef object configured_dumps = settings.dumps


cdef bint agrees_with_pickle(samples) except -1:
    """It may not, under another default protocol or in a later Python or NumPy."""
    return all([dump_plain(sample, NUMPY | CLASSES) == default_settings.dumps(sample) for sample in samples])


cdef bint knows_default_settings = (
    fields_show_settings(MPI)
    and pickle_module.dumps is _pickle.dumps and pickle_module.loads is _pickle.loads
    and agrees_with_pickle([None, 7, ["a", ("a", b"", -1.5, 300, -1, ()), {1: True}, {2: [3], (4,): False}]])
)
shortcuts = (
    NUMPY * agrees_with_pickle(numpy_pickles.samples())
    | CLASSES * agrees_with_pickle(cpython_pickles.samples())
)


cdef bint has_default_settings() noexcept:
    return knows_default_settings and have_equal_fields(settings, default_settings)


@cython.final
@cython.internal
cdef class Chunks:
    """The file to which a Pickler writes."""

    cdef list written

    def write(self, chunk) -> None:
        self.written.append(chunk if type(chunk) is bytes else memoryview(chunk))  # A view holds it in place.


cdef list idle_picklers = []  # Each with its file. Making one takes as long as pickling a small object.


cdef list chunks_of(object obj):
    cdef Chunks chunks
    if idle_picklers:
        idle = idle_picklers.pop()
    else:
        chunks = Chunks()
        pickler = _pickle.Pickler(chunks, PROTOCOL)
        idle = chunks, pickler.dump, pickler.clear_memo, pickler.__sizeof__
    chunks, dump, clear_memo, size_of_pickler = <tuple>idle
    cdef list written = []
    chunks.written = written
    call_unlocked(dump, obj)
    chunks.written = None
    if len(written) == 1 and <Py_ssize_t>size_of_pickler() <= LARGEST_FOR_REUSE:
        clear_memo()
        idle_picklers.append(idle)
    return written


cdef inline Member member_for(chunk, const Layout* byte) noexcept:
    if type(chunk) is bytes:
        return Member(byte, 1, len(<bytes>chunk), <int64_t>PyBytes_AS_STRING(chunk))
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(chunk)
    return Member(byte, 1, view.len, <int64_t>view.buf)


cdef inline bint is_frame(const Member* chunk) noexcept:
    """Or rather begins with one, unlike a long string. A wrong guess would only cost a copy."""
    cdef const unsigned char* start = <const unsigned char*>chunk.offset
    return start[0] == FRAME and little_endian(start + 1, 8) < <size_t>chunk.count


cdef Convertor gather(list chunks, Block* pickle):
    cdef Arena arena = Arena()
    cdef Layout byte = run_of(1)
    cdef Convertor convertor = new_convertor(NULL, 0, (chunks, arena))
    cdef Member* members = <Member*>arena.allocate(len(chunks) * sizeof(Member))
    cdef Py_ssize_t index
    for index in range(len(chunks)):
        members[index] = member_for(chunks[index], &byte)
        if index and members[index].count >= FULL_FRAME and not is_frame(&members[index]):
            pickle.contents = IN_PIECES
    convertor.take_layout(arena.join(members, len(chunks)))
    convertor.may_move = True
    pickle.data, pickle.size = convertor.packed, convertor.layout.size
    return convertor


cdef inline bytes point_at(Block* pickle, bytes data):
    pickle.data, pickle.size = PyBytes_AS_STRING(data), len(data)
    return data


cdef bytes dump_as_configured(object obj):
    data = call_unlocked(configured_dumps, obj)
    if not isinstance(data, bytes):
        raise TypeError(f"MPI.pickle.dumps gave {type(data).__name__}, not bytes")
    prepare_heap(len(data))
    return <bytes>data if type(data) is bytes else bytes(memoryview(data))


cdef void fill_fresh(char* fresh, const char* data, size_t size) noexcept:
    """A long copy. The source's address may be packed."""
    ask_for_huge_pages(fresh, size)
    if IS_FREE_THREADED:
        with nogil:
            copy_data(fresh, data, size)
    else:
        copy_data(fresh, data, size)


cdef bytes snapshot_at(const char* data, size_t size):
    cdef bytes snapshot = PyBytes_FromStringAndSize(NULL, size)
    fill_fresh(PyBytes_AS_STRING(snapshot), data, size)
    return snapshot


cdef object dump_by_pickler(object obj, bint borrows, Block* pickle):
    cdef list chunks = chunks_of(obj)
    if len(chunks) == 1:
        return point_at(pickle, chunks[0])
    cdef Convertor convertor = gather(chunks, pickle)
    prepare_heap(pickle.size)
    return convertor if borrows else point_at(pickle, snapshot_at(pickle.data, pickle.size))


cdef object dumps(object obj, bint borrows, Block* pickle):
    """Set the block's data, size and contents, and return their owner: a `bytes`, unless it borrows."""
    cdef int64_t began = time_if_recording()
    pickle.contents = 0
    if has_default_settings():
        owner = dump_plain(obj, shortcuts)
        owner = dump_by_pickler(obj, borrows, pickle) if owner is None else point_at(pickle, <bytes>owner)
    else:
        owner = point_at(pickle, dump_as_configured(obj))
    if began:
        note_pickle(began, False, pickle.size)
    return owner

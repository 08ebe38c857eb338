"""Objects as bytes, through `MPI.pickle`, which the program may have set up in its own way."""

from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp

from ompi_py.comm.plain_pickles cimport NOT_PLAIN, dump_plain, load_plain

from mpi4py import MPI

cdef object pickler = MPI.pickle
cdef object pickle_dumps = pickler.dumps
cdef object pickle_loads = pickler.loads
cdef object memory_at = MPI.buffer.fromaddress
cdef object untouched_pickler = MPI.Pickle()


cdef bint agrees_with_pickle() except -1:
    """It may not, under another default protocol or in a later Python."""
    text = "shared"
    samples = None, 7, [text, (text, b"", -1.5, 300, -1, ()), {1: True}, {2: [3], (4,): False}]
    return all([dump_plain(sample) == untouched_pickler.dumps(sample) for sample in samples])


cdef size_t setup_size = Py_TYPE(pickler).tp_basicsize - sizeof(PyObject)
cdef bint has_shortcut = type(pickler) is MPI.Pickle and agrees_with_pickle()


cdef inline bint takes_shortcut() noexcept:
    """mpi4py does not show its functions and protocol. They are the defaults if all its fields are."""
    return has_shortcut and memcmp(<PyObject*>pickler + 1, <PyObject*>untouched_pickler + 1, setup_size) == 0


cdef enum:
    LEAST_MAPPED = 128 << 10
    MOST_KEPT_BY_MALLOC = 31 << 20


cdef size_t heap_serves = LEAST_MAPPED


cdef extern from *:
    "static void *volatile heap_probe;  /* Or the compiler would drop the calls that make and free it. */"
    void* heap_probe


cdef inline void prepare_heap(size_t size) noexcept:
    """See that the next pickle of this size reuses memory, instead of faulting in fresh pages.

    glibc maps each long block afresh until one as long has been freed. pickle's blocks never teach it, since
    they shrink first. So we free one, untouched, that would hold all the copies of a message.
    """
    global heap_serves, heap_probe
    if size >= <size_t>LEAST_MAPPED and heap_serves < min(3 * size, <size_t>MOST_KEPT_BY_MALLOC):
        heap_serves = min(4 * size, <size_t>MOST_KEPT_BY_MALLOC)
        heap_probe = malloc(heap_serves)
        free(heap_probe)


cdef bytes dumps(object obj):
    cdef object data = dump_plain(obj) if takes_shortcut() else None
    if data is not None:
        return <bytes>data
    data = pickle_dumps(obj)
    if not isinstance(data, bytes):
        raise TypeError(f"MPI.pickle.dumps gave {type(data).__name__}, not bytes")
    prepare_heap(len(data))
    return <bytes>data if type(data) is bytes else bytes(memoryview(data))


cdef object loads(const char* data, size_t size):
    """As in mpi4py, an empty message stands for None."""
    if size == 0:
        return None
    obj = load_plain(data, size) if takes_shortcut() else NOT_PLAIN
    prepare_heap(size)
    return pickle_loads(memory_at(<uintptr_t>data, size)) if obj is NOT_PLAIN else obj

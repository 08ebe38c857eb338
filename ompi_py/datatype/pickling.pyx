"""Objects as bytes, through `MPI.pickle`, which the program may have set up in its own way."""

from libc.stdint cimport int64_t, uintptr_t

from ompi_py.compat.glibc cimport prepare_heap
from ompi_py.compat.mpi4py_abi cimport fields_show_settings, have_equal_fields
from ompi_py.datatype.plain_pickles cimport NOT_PLAIN, dump_plain, load_plain
from ompi_py.instrument.meter cimport note_pickle, time_if_recording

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


cdef bint has_shortcut = fields_show_settings(MPI) and agrees_with_pickle()


cdef inline bint takes_shortcut() noexcept:
    """Without it, a ping-pong of a small dict takes 2.2 times as long."""
    return has_shortcut and have_equal_fields(pickler, untouched_pickler)


cdef inline bytes pickle_of(object obj):
    cdef object data = dump_plain(obj) if takes_shortcut() else None
    if data is not None:
        return <bytes>data
    data = pickle_dumps(obj)
    if not isinstance(data, bytes):
        raise TypeError(f"MPI.pickle.dumps gave {type(data).__name__}, not bytes")
    prepare_heap(len(data))
    return <bytes>data if type(data) is bytes else bytes(memoryview(data))


cdef bytes dumps(object obj):
    cdef int64_t began = time_if_recording()
    cdef bytes data = pickle_of(obj)
    if began:
        note_pickle(began, False, len(data))
    return data


cdef object loads(const char* data, size_t size):
    """As in mpi4py, an empty message stands for None."""
    if size == 0:
        return None
    cdef int64_t began = time_if_recording()
    obj = load_plain(data, size) if takes_shortcut() else NOT_PLAIN
    if obj is NOT_PLAIN:
        obj = pickle_loads(memory_at(<uintptr_t>data, size))
    if began:
        note_pickle(began, True, size)
    return obj

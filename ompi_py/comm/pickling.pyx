"""Objects as bytes, through `MPI.pickle`, which the program may have set up in its own way."""

from libc.stdint cimport uintptr_t

from mpi4py import MPI

cdef object pickle_dumps = MPI.pickle.dumps
cdef object pickle_loads = MPI.pickle.loads
cdef object memory_at = MPI.buffer.fromaddress


cdef bytes dumps(object obj):
    data = pickle_dumps(obj)
    if type(data) is bytes:
        return <bytes>data
    if not isinstance(data, bytes):
        raise TypeError(f"MPI.pickle.dumps gave {type(data).__name__}, not bytes")
    return bytes(memoryview(data))


cdef object loads(const char* data, size_t size):
    """As in mpi4py, an empty message stands for None."""
    return pickle_loads(memory_at(<uintptr_t>data, size)) if size else None

"""A contiguous copy of a buffer: of one that only MPI can read, or that its own call is going to overwrite.

MPI copies by a message from this rank to itself, which it takes from a device if it can, at any length, and
up to any byte.
"""

from libc.limits cimport INT_MAX
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
cimport cython

from ompi_py.datatype.convertor cimport copy_data
from ompi_py.system.libmpi cimport mpi_is_finalized

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original

cdef object native_sendrecv = original(MPI.Comm, "Sendrecv")
cdef object alone = None  # A native communicator of this rank.
cdef int latest_tag = 0  # Tags keep threads apart.


def open_staging() -> None:
    """MPI must be running."""
    global alone
    alone = original(MPI.Comm, "Split")(MPI.COMM_SELF)
    alone.Set_errhandler(MPI.ERRORS_RETURN)


cdef int refuse(Reporter reporter, str call, int error) except -1:
    return reporter.fail(
        call, MPI.Get_error_class(error), f"MPI cannot use this buffer: {MPI.Get_error_string(error)}"
    )


cdef int send_to_self(Reporter reporter, str call, source, target) except -1:
    global latest_tag
    tag = latest_tag = (latest_tag + 1) % 32768
    try:
        native_sendrecv(alone, source, 0, tag, target, 0, tag)
    except MPI.Exception as error:
        refuse(reporter, call, error.error_code)
    return 0


cdef int check_committed(Reporter reporter, str call, object datatype) except -1:
    # Open MPI checks in the first of these, and would crash in the second. MPICH checks only in the second.
    send_to_self(reporter, call, (None, 0, datatype), (None, 0, MPI.BYTE))
    try:
        datatype.Pack_size(0, alone)
    except MPI.Exception as error:
        refuse(reporter, call, error.error_code)
    return 0


@cython.final
@cython.no_gc
cdef class HeldType:
    """Our own equal of a datatype, which the program may free while a transfer is under way."""

    def __dealloc__(self):
        if self.engine_failure != NULL and not self.engine_failure[0] and not mpi_is_finalized():
            self.datatype.Free()


cdef HeldType hold(Reporter reporter, object datatype):
    cdef HeldType held = HeldType()
    if datatype.is_predefined:
        held.datatype = MPI.Datatype(datatype)
    else:
        held.datatype = datatype.Create_contiguous(1).Commit()  # Dup would run the program's callbacks.
        held.engine_failure = reporter.engine_failure
    return held


cdef HeldType hold_record(Reporter reporter, object dtype):
    from mpi4py.util.dtlib import from_numpy_dtype

    cdef HeldType held = HeldType()
    held.datatype, held.engine_failure = from_numpy_dtype(dtype).Commit(), reporter.engine_failure
    return held


cdef inline object memory_at(char* address):
    return MPI.buffer.fromaddress(<uintptr_t>address, 0)  # Given a count, mpi4py ignores the length.


cdef object one_type_of(uint64_t size):
    """For more bytes than an int can count."""
    gibibyte = MPI.BYTE.Create_contiguous(1 << 30)
    whole, rest = divmod(size, 1 << 30)
    datatype = MPI.Datatype.Create_struct((whole, rest), (0, size - rest), (gibibyte, MPI.BYTE))
    gibibyte.Free()
    return datatype.Commit()


cdef int copy_by_message(Staging staging, uint64_t size, bint packs) except -1:
    unit = MPI.BYTE if size <= INT_MAX else one_type_of(size)
    packed = memory_at(staging.packed), size if size <= INT_MAX else 1, unit
    spread = memory_at(staging.address), staging.count, staging.held.datatype
    source, target = (spread, packed) if packs else (packed, spread)
    try:
        return send_to_self(staging.reporter, staging.call, source, target)
    finally:
        unit.free()


cdef Staging new_staging(Reporter reporter, str call, object owner, char* address, uint64_t size):
    cdef Staging staging = Staging.__new__(Staging)
    staging.reporter, staging.call, staging.owner = reporter, call, owner
    staging.address, staging.size, staging.packed = address, size, <char*>malloc(size)
    if staging.packed == NULL:
        reporter.fail(call, MPI.ERR_NO_MEM, f"no memory to pack {size} bytes")
    return staging


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Staging:
    def __dealloc__(self):
        free(self.packed)

    cdef int pack(self) except -1:
        if self.held is not None:
            return copy_by_message(self, self.size, True)
        with nogil:
            copy_data(self.packed, self.address, self.size)
        return 0

    cdef int unpack(self, uint64_t size) except -1:
        """Hand the program the first `size` bytes."""
        return size and copy_by_message(self, size, False)

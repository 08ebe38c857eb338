"""Contiguous scratch for a buffer that the engine cannot copy: one with gaps, or on a device.

Only MPI touches the program's side. MPI_Pack serves whole items in host memory. Anything else is a message
from this rank to itself, which MPI takes from a device if it can, at any length, and up to any byte.
"""

from libc.limits cimport INT_MAX
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free
cimport cython

from ompi_py.kernels.copy cimport copy_bytes
from ompi_py.system.libmpi cimport handle_of, mpi_is_finalized, mpi_pack, mpi_unpack

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original

cdef object native_sendrecv = original(MPI.Comm, "Sendrecv")
cdef object alone = None  # A native communicator of this rank.
cdef Handle alone_handle
cdef int latest_tag = 0  # Tags keep threads apart.


def open_staging() -> None:
    """MPI must be running."""
    global alone, alone_handle
    alone = original(MPI.Comm, "Split")(MPI.COMM_SELF)
    alone.Set_errhandler(MPI.ERRORS_RETURN)
    alone_handle = handle_of(alone)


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
    held.handle = handle_of(held.datatype)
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


cdef inline bint suits_pack(Staging staging, uint64_t size) noexcept:
    if staging.is_on_device or staging.address == NULL:  # Not every MPI takes BOTTOM there.
        return False
    return size <= INT_MAX and size % staging.item_size == 0


cdef void copy_pairs(Staging staging, size_t count, bint packs) noexcept:
    cdef size_t value_size = staging.item_size - sizeof(int)
    cdef char* packed = staging.packed
    cdef char* spread = staging.address
    for _ in range(count):
        if packs:
            copy_bytes(packed, spread, value_size)
            copy_bytes(packed + value_size, spread + staging.index_offset, sizeof(int))
        else:
            copy_bytes(spread, packed, value_size)
            copy_bytes(spread + staging.index_offset, packed + value_size, sizeof(int))
        packed += staging.item_size
        spread += staging.pair_extent


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Staging:
    def __dealloc__(self):
        free(self.packed)

    cdef int pack(self) except -1:
        cdef int error
        if not suits_pack(self, self.size):
            return copy_by_message(self, self.size, True)
        if self.pair_extent:
            copy_pairs(self, self.count, True)
            return 0
        with nogil:
            error = mpi_pack(
                self.address, self.count, self.held.handle, self.packed, self.size, alone_handle
            )
        return error and refuse(self.reporter, self.call, error)

    cdef int unpack(self, uint64_t size) except -1:
        """Hand the program the first `size` bytes."""
        cdef int error
        if size == 0:
            return 0
        if not suits_pack(self, size):
            return copy_by_message(self, size, False)
        if self.pair_extent:
            copy_pairs(self, size // self.item_size, False)
            return 0
        with nogil:
            error = mpi_unpack(
                self.packed, size, self.address, size // self.item_size, self.held.handle, alone_handle
            )
        return error and refuse(self.reporter, self.call, error)

"""Telling the program what a receive got."""

from ompi_py.comm.communicator cimport constants
from ompi_py.pml.matching cimport Key

from mpi4py import MPI

cdef object Status = MPI.Status
cdef object BYTE = MPI.BYTE


cdef int check_status(object status) except -1:
    if not isinstance(status, Status):
        raise TypeError(f"status must be an MPI.Status or None, not {type(status).__name__}")
    return 0


cdef int fill_status(object status, const Receipt* receipt) except -1:
    # Through mpi4py, since each MPI lays its status out in its own way.
    status.source = receipt.key.source
    status.tag = receipt.key.tag
    status.Set_elements(BYTE, min(receipt.length, receipt.capacity))
    status.Set_cancelled(False)
    return 0


cdef Receipt empty_receipt() noexcept:
    """That of a send, or of a null request."""
    return Receipt(Key(0, constants.ANY_SOURCE, constants.ANY_TAG), 0, 0)


cdef Receipt null_receipt() noexcept:
    """That of a receive from PROC_NULL."""
    return Receipt(Key(0, constants.PROC_NULL, constants.ANY_TAG), 0, 0)


cdef str describe_truncation(const Receipt* receipt):
    return (
        f"message truncated: rank {receipt.key.source} sent {receipt.length} bytes "
        f"with tag {receipt.key.tag}, but the buffer holds {receipt.capacity}"
    )

"""Telling the program what a receive got."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.string cimport memmove

from ompi_py.comm.communicator cimport constants
from ompi_py.pml.matching cimport Key
from ompi_py.system.libmpi cimport AddressOf, find_address_of, mpi_set_status

from mpi4py import MPI

from ompi_py.errors import StartupError

cdef type Status = MPI.Status
cdef AddressOf address_of_status = find_address_of("Status")
cdef size_t STATUS_SIZE = MPI._sizeof(MPI.Status)


cdef int place_of(str field) except -1:
    """Which of an MPI_Status's ints the field is. Each MPI lays them out in its own way."""
    status = Status()
    setattr(status, field, 0x5EED)
    for place in range(STATUS_SIZE // sizeof(int)):
        if (<int*>address_of_status(status))[place] == 0x5EED:
            return place
    raise StartupError(f"cannot find the {field} in this MPI's status")


cdef int SOURCE = place_of("source"), TAG = place_of("tag"), ERROR = place_of("error")


cdef int check_status(object status) except -1:
    if status is not None and not PyObject_TypeCheck(status, <PyTypeObject*>Status):
        raise TypeError(f"status must be an MPI.Status or None, not {type(status).__name__}")
    return 0


cdef int fill_status(object status, const Receipt* receipt) except -1:
    """As in MPI, this leaves the error field alone."""
    if status is None:
        return 0
    cdef int* fields = <int*>address_of_status(status)
    fields[SOURCE] = receipt.key.source
    fields[TAG] = receipt.key.tag
    cdef int error = mpi_set_status(fields, min(receipt.length, receipt.capacity), receipt.is_cancelled)
    if error:
        raise MPI.Exception(error)
    return 0


cdef int set_error(object status, int error) except -1:
    if status is not None:
        (<int*>address_of_status(status))[ERROR] = error
    return 0


cdef int clear_status(object status) except -1:
    """Make it the empty status, that of a null or inactive request."""
    cdef Receipt receipt = empty_receipt()
    fill_status(status, &receipt)
    return set_error(status, 0)


cdef int copy_status(object status, object source) except -1:
    memmove(address_of_status(status), address_of_status(source), STATUS_SIZE)
    return 0


cdef list statuses_for(object statuses, Py_ssize_t count):
    """`count` of them. As in mpi4py, a short list is extended and another short sequence is not."""
    if isinstance(statuses, list):
        statuses += [Status() for _ in range(len(statuses), count)]
    given = list(statuses[:count])
    for status in given:
        if not PyObject_TypeCheck(status, <PyTypeObject*>Status):
            raise TypeError(f"statuses must hold MPI.Status objects, not {type(status).__name__}")
    return given + [Status() for _ in range(len(given), count)]


cdef Receipt empty_receipt() noexcept:
    """That of a send, or of a null request."""
    return Receipt(Key(0, constants.ANY_SOURCE, constants.ANY_TAG), 0, 0, NULL, False)


cdef Receipt null_receipt() noexcept:
    """That of a receive from PROC_NULL."""
    return Receipt(Key(0, constants.PROC_NULL, constants.ANY_TAG), 0, 0, NULL, False)


cdef str describe_truncation(const Receipt* receipt):
    return (
        f"message truncated: rank {receipt.key.source} sent {receipt.length} bytes "
        f"with tag {receipt.key.tag}, but the buffer holds {receipt.capacity}"
    )

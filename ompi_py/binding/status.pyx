"""Telling the program what a receive got."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.string cimport memmove

from ompi_py.binding.communicator cimport constants
from ompi_py.compat.mpi4py_abi cimport find_address_of, size_of
from ompi_py.pml.matching cimport Key
from ompi_py.system.libmpi cimport AddressOf, mpi_set_status

from mpi4py import MPI

from ompi_py.errors import StartupError

cdef type StatusType = MPI.Status
cdef AddressOf address_of_status = find_address_of("Status")
cdef size_t STATUS_SIZE = size_of(MPI.Status)


cdef int place_of(str field) except -1:
    """Which of an MPI_Status's ints the field is. Each MPI lays them out in its own way."""
    status = StatusType()
    setattr(status, field, 0x5EED)
    for place in range(STATUS_SIZE // sizeof(int)):
        if (<int*>address_of_status(status))[place] == 0x5EED:
            return place
    raise StartupError(f"cannot find the {field} in this MPI's status")


cdef int SOURCE = place_of("source"), TAG = place_of("tag"), ERROR = place_of("error")


cdef int check_status(object status) except -1:
    if status is not None and not PyObject_TypeCheck(status, <PyTypeObject*>StatusType):
        raise TypeError(f"status must be an MPI.Status or None, not {type(status).__name__}")
    return 0


cdef int source_in(const int* fields) noexcept nogil:
    return fields[SOURCE]


cdef int tag_in(const int* fields) noexcept nogil:
    return fields[TAG]


cdef int write_status(int* fields, const Status* pml_status) noexcept nogil:
    """Gives MPI's error code. As in MPI, this leaves the error field alone."""
    fields[SOURCE] = pml_status.key.source
    fields[TAG] = pml_status.key.tag
    return mpi_set_status(fields, min(pml_status.length, pml_status.capacity), pml_status.is_cancelled)


cdef int fill_status(object status, const Status* pml_status) except -1:
    cdef int error = 0 if status is None else write_status(<int*>address_of_status(status), pml_status)
    if error:
        raise MPI.Exception(error)
    return 0


cdef int set_error(object status, int error) except -1:
    if status is not None:
        (<int*>address_of_status(status))[ERROR] = error
    return 0


cdef int clear_status(object status) except -1:
    """Make it the empty status, that of a null or inactive request."""
    cdef Status pml_status = empty_status()
    fill_status(status, &pml_status)
    return set_error(status, 0)


cdef int copy_status(object status, object source) except -1:
    memmove(address_of_status(status), address_of_status(source), STATUS_SIZE)
    return 0


cdef list statuses_for(object statuses, Py_ssize_t count):
    """`count` of them. As in mpi4py, a short list is extended and another short sequence is not."""
    if isinstance(statuses, list):
        statuses += [StatusType() for _ in range(len(statuses), count)]
    given = list(statuses[:count])
    for status in given:
        if not PyObject_TypeCheck(status, <PyTypeObject*>StatusType):
            raise TypeError(f"statuses must hold MPI.Status objects, not {type(status).__name__}")
    return given + [StatusType() for _ in range(len(given), count)]


cdef Status empty_status() noexcept nogil:
    """That of a send, or of a null request."""
    return Status(Key(0, constants.ANY_SOURCE, constants.ANY_TAG), 0, 0, NULL, False, 0)


cdef Status proc_null_status() noexcept nogil:
    """That of a receive from PROC_NULL."""
    return Status(Key(0, constants.PROC_NULL, constants.ANY_TAG), 0, 0, NULL, False, 0)


cdef str describe_truncation(const Status* pml_status):
    return (
        f"message truncated: rank {pml_status.key.source} sent {pml_status.length} bytes "
        f"with tag {pml_status.key.tag}, but the buffer holds {pml_status.capacity}"
    )

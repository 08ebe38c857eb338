"""Keeping the helper thread from running Python inside MPI.

Whichever thread makes MPI poll runs the operators of pending reductions, and deletes the attributes of an
object that was freed while in use. The helper would wait for the GIL while it holds a lock of MPI's, for
which a call that keeps the GIL may be waiting. So while such a callback is due, the helper leaves the polling
to the program's calls, ours or native, and only acts on what they bring in.

MPI runs the other callbacks, those of Idup and of generalized requests, in the program's own calls.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport realloc

from ompi_py.compat.free_threading cimport destroy_promptly
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.typemap_cache cimport forget_datatype
from ompi_py.runtime.helper cimport ban_from_polling, ban_while_pending, lift_ban
from ompi_py.system.libmpi cimport AddressOf, Handle, handle_of, mpi_is_finalized, read_handle

from mpi4py import MPI

cdef type Op = MPI.Op, Datatype = MPI.Datatype
cdef object comm_key = None, datatype_key = None
cdef AddressOf address_of_handle = find_address_of("Request")
cdef Handle NULL_REQUEST = handle_of(MPI.REQUEST_NULL)
cdef list requests = []
cdef const void** handles = NULL  # Of `requests`.
Py_INCREF(requests)  # The helper may outlive the interpreter.


cdef int watch(request) except -1:
    """Add a request, and let go of those that have become null. The helper is banned."""
    global handles
    cdef list released = []  # Freed on return: a finalizer might start another reduction.
    cdef size_t kept = 0
    cdef void* larger = realloc(handles, (len(requests) + 1) * sizeof(void*))
    if larger == NULL:
        raise MemoryError("no memory to keep track of a reduction")
    handles = <const void**>larger
    requests.append(request)
    for request in requests:
        handles[kept] = address_of_handle(request)
        if read_handle(handles[kept]) == NULL_REQUEST:
            released.append(request)
        else:
            requests[kept] = request
            kept += 1
    del requests[kept:]
    ban_while_pending(handles, kept, NULL_REQUEST)
    return 0


cdef guarded_reduction(Py_ssize_t position):
    """`op` has that place among the arguments, `self` included."""

    def around(native, *args, **kwargs):
        op = args[position] if position < len(args) else kwargs.get("op")
        if not isinstance(op, Op) or op.is_predefined:
            return native(*args, **kwargs)
        with nogil:
            ban_from_polling()
        try:
            request = native(*args, **kwargs)
            watch(request)
        finally:
            lift_ban()
        return request

    return around


REDUCTIONS = {
    name: guarded_reduction(4 if blocking == "Reduce_scatter" else 3)
    for blocking in ("Reduce", "Allreduce", "Reduce_scatter", "Reduce_scatter_block", "Scan", "Exscan")
    for name in (f"I{blocking.lower()}", f"{blocking}_init")
}


@cython.final
cdef class Ban:
    """Once imposed, it lasts until the last reference to it goes."""

    cdef bint is_imposed

    def __cinit__(self):
        destroy_promptly(self)

    cdef void impose(self) noexcept:
        if not self.is_imposed:
            self.is_imposed = True
            with nogil:
                ban_from_polling()

    def __dealloc__(self):
        if self.is_imposed:
            lift_ban()


def create_keys() -> None:
    """From now on, an object with attributes of the program's gets a Ban as one more, which Free imposes."""
    global comm_key, datatype_key
    comm_key, datatype_key = [kind.Create_keyval(copy_fn=lambda *_: Ban()) for kind in (MPI.Comm, Datatype)]


def Set_attr(native, handle, keyval, attrval):
    native(handle, keyval, attrval)
    key = datatype_key if isinstance(handle, Datatype) else comm_key
    if handle.Get_attr(key) is None:
        native(handle, key, Ban())


def Free(native, handle):
    cdef bint is_datatype = isinstance(handle, Datatype)
    key = datatype_key if is_datatype else comm_key
    if is_datatype:
        forget_datatype(handle)
    if key is not None and handle and not mpi_is_finalized():
        is_predefined = handle.is_predefined if is_datatype else handle in (MPI.COMM_WORLD, MPI.COMM_SELF)
        ban = None if is_predefined else handle.Get_attr(key)
        if ban is not None:
            (<Ban>ban).impose()
        del ban  # MPI must hold the last reference.
    native(handle)

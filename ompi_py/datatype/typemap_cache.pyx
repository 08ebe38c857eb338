"""Each datatype is read once. A derived one's handle may come back for another, so it holds its own entry."""

from cpython.object cimport PyObject
cimport cython

from ompi_py.compat.free_threading cimport destroy_promptly
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.datatype.staging cimport check_committed
from ompi_py.datatype.typemap cimport read_datatype, read_record
from ompi_py.system.libmpi cimport AddressOf, Handle, handle_of, read_handle

import functools

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original


cdef enum:
    RECENT = 256


cdef AddressOf address_of_datatype = find_address_of("Datatype")
cdef Handle null_datatype = handle_of(MPI.DATATYPE_NULL)
cdef dict predefined = {}
cdef PyObject* recent[RECENT]  # Typemaps, borrowed from their entries.
cdef object entry_key = None
cdef bint has_derived = False, checks_types = True


cdef inline size_t slot_of(Handle handle) noexcept:
    return (handle * 0x9E3779B97F4A7C15ULL >> 32) % RECENT


@cython.final
@cython.no_gc
@cython.internal
cdef class Entry:
    cdef Typemap typemap

    def __cinit__(self):
        destroy_promptly(self)  # Before MPI gives the handle to another type.

    def __dealloc__(self):
        if self.typemap is not None and recent[slot_of(self.typemap.handle)] == <PyObject*>self.typemap:
            recent[slot_of(self.typemap.handle)] = NULL


cdef int open_typemaps(bint type_check) except -1:
    """MPI must be running."""
    global entry_key, checks_types
    entry_key, checks_types = MPI.Datatype.Create_keyval(), type_check
    return 0


cdef Entry new_entry(Reporter reporter, str call, object datatype):
    global has_derived
    cdef Entry entry = Entry()
    if datatype.is_predefined:
        entry.typemap = read_datatype(datatype, checks_types)
        return predefined.setdefault(datatype.handle, entry)
    check_committed(reporter, call, datatype)
    entry.typemap = read_datatype(datatype, checks_types)
    original(MPI.Datatype, "Set_attr")(datatype, entry_key, entry)
    has_derived = True
    return entry


cdef Typemap typemap_of(Reporter reporter, str call, object datatype):
    """None for DATATYPE_NULL."""
    cdef Handle handle = read_handle(address_of_datatype(datatype))
    cdef PyObject** slot = &recent[slot_of(handle)]
    if slot[0] != NULL and (<Typemap>slot[0]).handle == handle:
        return <Typemap>slot[0]
    if handle == null_datatype:
        return None
    cdef Entry entry = (
        predefined.get(datatype.handle) or datatype.Get_attr(entry_key) or new_entry(reporter, call, datatype)
    )
    slot[0] = <PyObject*>entry.typemap
    return entry.typemap


cdef int forget_datatype(object datatype) except -1:
    """Call before it is freed. What we hold of it may refer to it, and would keep it for ever."""
    if has_derived and datatype and datatype.Get_attr(entry_key) is not None:
        datatype.Delete_attr(entry_key)
    return 0


@functools.lru_cache(RECENT)
def _read_record_once(dtype):
    return read_record(dtype, checks_types)


cdef Typemap typemap_of_record(object dtype):
    return _read_record_once(dtype)

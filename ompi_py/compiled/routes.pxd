from cpython.object cimport PyObject
from libc.stdint cimport uint32_t

from ompi_py.binding.communicator cimport Communicator
from ompi_py.compiled.argument cimport Argument
from ompi_py.compiled.failures cimport orphan
from ompi_py.instrument.record cimport is_recording
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport fetch_add, load_relaxed


cdef struct Route:
    Route* next
    size_t handle
    uint32_t stamp  # It holds while this equals `routing_changes`. 0: it is empty.
    uint32_t users
    bint is_lasting  # It is never emptied, so its users are not counted.
    PyObject* communicator  # NULL: it is native.
    PyObject* collectives  # NULL: they are not ours.
    Engine* engine
    int own_size  # Of the local group.


cdef Engine* known_engine  # From the first route to it.

cdef Py_ssize_t offset_of_handle(str class_name, sample) except -1
cdef Route* find_route(PyObject* comm) noexcept nogil
cdef Route* take_route(const Argument* comm) noexcept nogil


cdef inline void leave_route(Route* route) noexcept nogil:
    if route != NULL and not route.is_lasting:
        fetch_add(&route.users, <uint32_t>-1)


cdef inline Communicator communicator_of(const Route* route):
    return <Communicator>route.communicator


cdef inline bint needs_python(const Engine* engine) noexcept nogil:
    """The profile measures only Python's calls. An orphan must be raised before any further wait."""
    return is_recording or orphan is not None or load_relaxed(&engine.failure)

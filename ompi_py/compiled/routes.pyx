"""Finding our side of a communicator without the GIL, and keeping it alive while a call or request uses it.

A route is what `ours` has said of a handle. All go stale when any communicator is accelerated or freed, and
are then learnt again. They change only under the GIL, and their memory lasts, so any thread may search them.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport calloc

from ompi_py.binding.collective_calls cimport serves
from ompi_py.binding.communicator cimport ours, routing_changes
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compat.mpi4py_abi cimport find_address_of
from ompi_py.compiled.argument cimport is_object_of
from ompi_py.compiled.failures cimport keep_error
from ompi_py.system.atomics cimport full_fence, load_acquire, load_pointer, store_pointer, store_relaxed
from ompi_py.system.atomics cimport store_release
from ompi_py.system.libmpi cimport Handle, handle_of, read_handle

from mpi4py import MPI

from ompi_py.errors import ParameterError


cdef enum:
    CHAIN_BITS = 6


cdef Route* chains[1 << CHAIN_BITS]
cdef object Comm = MPI.Comm
cdef Handle WORLD = handle_of(MPI.COMM_WORLD)
cdef Py_ssize_t HANDLE_OFFSET = offset_of_handle("Comm", MPI.COMM_WORLD)


cdef Py_ssize_t offset_of_handle(str class_name, sample) except -1:
    """Where the objects of one of mpi4py's classes keep their handle, or their MPI_Status."""
    return <char*>find_address_of(class_name)(sample) - <char*><PyObject*>sample


cdef inline Route** chain_of(Handle handle) noexcept nogil:
    return &chains[handle * 0x9E3779B97F4A7C15ULL >> 64 - CHAIN_BITS]


cdef inline bint is_current(const Route* route, Handle handle) noexcept nogil:
    return load_acquire(&route.stamp) == load_acquire(&routing_changes) and route.handle == handle


cdef inline Route* search(Handle handle) noexcept nogil:
    cdef Route* route = <Route*>load_pointer(<void**>chain_of(handle))
    while route != NULL:
        if is_current(route, handle):
            if route.is_lasting:
                return route
            fetch_add(&route.users, 1)  # Either `empty_stale` sees this, or we see that the route is stale.
            if is_current(route, handle):
                return route
            leave_route(route)
        route = route.next
    return NULL


cdef list empty_stale():
    """Gives their communicators, whose end may drop the GIL."""
    cdef list communicators = []
    cdef Route* route
    cdef int chain
    cdef bint is_stale
    full_fence()
    for chain in range(1 << CHAIN_BITS):
        route = chains[chain]
        while route != NULL:
            is_stale = route.stamp and route.stamp != routing_changes and not route.is_lasting
            if is_stale and not load_acquire(&route.users):
                store_relaxed(&route.stamp, 0)
                if route.communicator != NULL:
                    communicators.append(communicator_of(route))
                    Py_DECREF(communicator_of(route))
            route = route.next
    return communicators


cdef Route* new_route(Handle handle) except NULL:
    cdef Route* route = <Route*>calloc(1, sizeof(Route))
    if route == NULL:
        raise MemoryError
    route.next, route.is_lasting = chain_of(handle)[0], handle == WORLD
    store_pointer(<void**>chain_of(handle), route)
    return route


cdef Route* room_for(Handle handle, PyObject* communicator) except NULL:
    """An empty route, or the lasting one that has led there before."""
    cdef Route* route = chain_of(handle)[0]
    while route != NULL:
        if route.is_lasting and route.communicator == communicator if handle == WORLD else not route.stamp:
            return route
        route = route.next
    return new_route(handle)


cdef int learn(comm, Handle handle) except -1:
    global known_engine
    cdef uint32_t stamp = routing_changes
    cdef Communicator communicator = ours(comm)
    cdef bint has_collectives = False
    cdef int own_size = 0
    if communicator is not None and not communicator.engine.failure:
        own_size = Comm.Get_size(comm)
        try:
            has_collectives = serves(communicator)
        except ParameterError:  # For the first collective to raise.
            pass
    _stale = empty_stale()
    cdef PyObject* target = NULL if communicator is None else <PyObject*>communicator
    cdef Route* route = room_for(handle, target)
    if not route.stamp:
        route.handle, route.own_size, route.communicator, route.collectives = handle, own_size, target, NULL
        if communicator is not None:
            Py_INCREF(communicator)
            route.collectives = <PyObject*>communicator.collectives if has_collectives else NULL
            route.engine = known_engine = communicator.engine
    store_release(&route.stamp, stamp)
    return 0


cdef bint has_learnt(PyObject* comm, Handle handle) noexcept with gil:
    try:
        learn(<object>comm, handle)
    except BaseException as error:  # It may be a signal handler's, which Python would not meet again.
        keep_error(error, False, True)
        return False
    return True


cdef Route* find_route(PyObject* comm) noexcept nogil:
    """Of an MPI.Comm; or NULL if that cannot be told. The caller is one of its users."""
    cdef Handle handle = read_handle(<char*>comm + HANDLE_OFFSET)
    cdef Route* route = search(handle)
    while route == NULL:
        halt_if_python_is_ending()
        if not has_learnt(comm, handle):
            break
        route = search(handle)
    return route


cdef Route* take_route(const Argument* comm) noexcept nogil:
    """The same for a call's argument. NULL if the call is for Python to make."""
    if not is_object_of(comm, Comm):
        return NULL
    cdef Route* route = find_route(<PyObject*>comm.address)
    if route != NULL and (route.communicator == NULL or needs_python(route.engine)):
        leave_route(route)
        return NULL
    return route

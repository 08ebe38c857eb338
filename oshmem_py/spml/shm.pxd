"""spml shm: every PE maps the heaps of its node, so a put or a get is a copy."""

from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.waiting cimport wake_memory_watchers
from ompi_py.kernels.copy cimport move_bytes
from ompi_py.system.atomics cimport acquire_fence
from oshmem_py.memheap.blocks cimport Place
from ompi_py.kernels.strided cimport Runs, move_runs


cdef struct Neighbour:
    Mailbox* mailbox
    Py_ssize_t distance  # In regions, from ours.


cdef inline char* address_on(const Neighbour* neighbour, const Place* place) noexcept nogil:
    return place.address + neighbour.distance * <Py_ssize_t>place.region_size


cdef inline void put(
    const Neighbour* neighbour, const Place* target, const char* source, size_t size
) noexcept nogil:
    move_bytes(address_on(neighbour, target), source, size)
    wake_memory_watchers(neighbour.mailbox)


cdef inline void get(
    const Neighbour* neighbour, char* target, const Place* source, size_t size
) noexcept nogil:
    move_bytes(target, address_on(neighbour, source), size)
    acquire_fence()  # A get is complete on return, so nothing that follows may be seen to come before it.


cdef inline void put_runs(
    const Neighbour* neighbour, const Place* target, const char* source, Runs runs
) noexcept nogil:
    move_runs(address_on(neighbour, target), source, runs)
    wake_memory_watchers(neighbour.mailbox)


cdef inline void get_runs(
    const Neighbour* neighbour, char* target, const Place* source, Runs runs
) noexcept nogil:
    move_runs(target, address_on(neighbour, source), runs)
    acquire_fence()  # As in `get`.

"""Native windows, which MPI serves only when it is called. So our waits do not sleep while one is open.

A window of shared memory needs its target only to be locked and unlocked. So there the origin keeps the
target awake, for just the length of those calls.
"""

from cpython.array cimport array
from libc.stdint cimport uint32_t

from ompi_py.channel.layout cimport Mailbox
from ompi_py.channel.node cimport mailbox_of
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport Engine
from ompi_py.system.atomics cimport fetch_add, full_fence

from ompi_py.binding import table
from ompi_py.binding.communicator import world_ranks_in
from ompi_py.binding.install import install_rows
from ompi_py.runtime.startup import running


cdef enum:
    TESTS_PER_CALL = 8


cdef Engine* engine = (<Pml>running().pml).engine
cdef set open_handles = set()
cdef dict neighbours_by_handle = {}  # Of the shared ones: each member's rank in the node.


def create(native, *args, **kwargs):
    return keep_serving(native(*args, **kwargs))


cdef object keep_serving(window):
    open_handles.add(window.handle)
    fetch_add(&engine.mailbox.window_users, 1)
    return window


def Allocate_shared(native, *args, **kwargs):
    window = native(*args, **kwargs)
    group = window.Get_group()
    neighbours = [-1 if rank < 0 else engine.node.node_ranks[<int>rank] for rank in world_ranks_in(group)]
    group.Free()
    if -1 in neighbours:
        return keep_serving(window)
    install_rows(table.HAS_SHARED_WINDOW)
    neighbours_by_handle[window.handle] = array("i", neighbours)
    return window


def Free(native, window):
    handle = window.handle
    native(window)
    neighbours_by_handle.pop(handle, None)
    if handle in open_handles:
        open_handles.remove(handle)
        fetch_add(&engine.mailbox.window_users, <uint32_t>-1)


cdef void count_user(const int* neighbours, int count, int change) noexcept:
    cdef Mailbox* mailbox
    cdef int neighbour
    for neighbour in neighbours[:count]:
        mailbox = mailbox_of(&engine.node, neighbour)
        fetch_add(&mailbox.window_users, <uint32_t>change)
        if change > 0:
            full_fence()  # Pairs with the sleeper's, which looks at the count once more.
            wake(&mailbox.sleepers)


cdef object call_waking(native, window, target, tuple args, dict kwargs):
    """None stands for all members."""
    cdef array neighbours = neighbours_by_handle.get(window.handle)
    if neighbours is None:
        return native(window, *args, **kwargs)
    cdef int first = 0, count = len(neighbours)
    if type(target) is int and 0 <= target < count:
        first, count = target, 1
    count_user(neighbours.data.as_ints + first, count, 1)
    try:
        return native(window, *args, **kwargs)
    finally:
        count_user(neighbours.data.as_ints + first, count, -1)


def wake_target(native, window, *args, **kwargs):
    return call_waking(native, window, args[0] if args else None, args, kwargs)


def wake_members(native, window, *args, **kwargs):
    return call_waking(native, window, None, args, kwargs)


def Test(native, window):
    """Programs count on a barrier to have given MPI the turns that this needs, and ours may give it none."""
    for _ in range(TESTS_PER_CALL):
        if native(window):
            return True
    return False

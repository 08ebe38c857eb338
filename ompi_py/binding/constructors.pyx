"""The communicators that are made from an accelerated one are accelerated too.

mpi4py makes them, so their classes, attributes, topologies and errors are its own. What C code or mpi4py
duplicates for itself never passes through here, and stays native. The ranks first meet in a barrier of ours,
since MPI would wait in silence for one that has gone or is in another call.

No signal handler may run between the making and the counting of a child, or one that raises would leave this
rank's count behind. These functions run no bytecode there.
"""

from cpython.array cimport array
from libc.stdint cimport uint64_t

from ompi_py.binding.collective_calls cimport meet_first, serve, serves
from ompi_py.binding.communicator cimport SUBGROUP_CONTEXT, Communicator, enroll, ours, unregister, watch
from ompi_py.binding.communicator cimport enroll_intercomm, world_ranks_of
from ompi_py.coll.call cimport BLOCKING, CONSTRUCTOR, NONBLOCKING, Call, describe_call
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport Transfer, exchange
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, retake_gil

from mpi4py import MPI

from ompi_py.binding.communicator import world_ranks_in
from ompi_py.coll.mismatch import CONSTRUCTORS
from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.runtime.startup import new_context

cdef type Group = MPI.Group, Info = MPI.Info


# These say whether mpi4py will take the arguments of a constructor, as far as their number and types go.

def _fits_dup(info=None):
    return info is None or isinstance(info, Info)


def _fits_split(int color=0, int key=0):
    return True


def _fits_split_type(int split_type, int key=0, info=None):
    return _fits_dup(info)


def _fits_create(group):
    return isinstance(group, Group)


cdef dict FITS = {
    "Dup": _fits_dup, "Split": _fits_split, "Split_type": _fits_split_type, "Create": _fits_create
}
cdef dict described = {}  # By mpi4py's function: its name, its place in CONSTRUCTORS, and one of the above.


cdef tuple description_of(native):
    if native not in described:
        name = native.__name__
        kind = name if name in CONSTRUCTORS else "Dup"
        described[native] = name, CONSTRUCTORS.index(kind), FITS.get(kind)
    return described[native]


cdef bint will_be_refused(fits, tuple args, dict kwargs) except -1:
    try:
        return fits is not None and not fits(*args, **kwargs)
    except (TypeError, ValueError, OverflowError):
        return True


cdef object construct(Communicator parent, native, comm, tuple args, dict kwargs):
    """A call that mpi4py refuses has not been made. If we did not foresee that, the others are now in MPI."""
    cdef Call call
    parent = None if parent is None else parent.everyone()
    if parent is None or not serves(parent):
        return native(comm, *args, **kwargs)
    name, kind, fits = description_of(native)
    if will_be_refused(fits, args, kwargs):
        return native(comm, *args, **kwargs)
    if parent.met_for is not native:
        describe_call(&call, CONSTRUCTOR, BLOCKING, kind)
        meet_first(parent, name, &call)
    parent.met_for = None
    try:
        return native(comm, *args, **kwargs)
    except (TypeError, ValueError, OverflowError):
        parent.met_for = native
        raise


def duplicate(native, comm, *args, **kwargs):
    cdef Communicator parent = ours(comm)
    child = construct(parent, native, comm, args, kwargs)
    if parent is not None:
        parent.register_duplicate(child)
    return child


class DuplicateRequest(MPI.Request):
    """That of an Idup. Its wait is ours until all ranks have come."""

    __hash__ = object.__hash__  # For `asyncio.gather`.

    def Wait(self, status=None):
        self.meeting.Wait()
        return super().Wait(status)

    def wait(self, status=None):
        self.meeting.Wait()
        return super().wait(status)

    def __await__(self):
        yield from self.meeting.__await__()
        return super().wait()


def start_duplicate(native, comm, *args, **kwargs):
    """The child may not be touched yet, so it inherits the attribute by which we watch it."""
    cdef Communicator parent = ours(comm)
    cdef Call call
    if parent is None:
        return native(comm, *args, **kwargs)
    if not parent.is_watched:
        watch(comm)
        parent.is_watched = True
    child, request = native(comm, *args, **kwargs)
    parent.register_duplicate(child)
    if serves(parent.everyone()):
        request = DuplicateRequest(request)
        describe_call(&call, CONSTRUCTOR, NONBLOCKING, CONSTRUCTORS.index("Idup"))
        request.meeting = serve(parent.everyone(), "Idup", &call, None, None, None)
    return child, request


cdef register_child(Communicator parent, child, uint64_t context):
    cdef array members = world_ranks_of(child)
    cdef int rank = 0
    while members.data.as_ints[rank] != parent.engine.rank:
        rank += 1
    watch(child)
    enroll(child, parent.pml, parent.selector, rank, members, context)


def derive(native, comm, *args, **kwargs):
    cdef Communicator parent = ours(comm)
    child = construct(parent, native, comm, args, kwargs)
    if parent is not None:
        context = parent.next_context()  # Ranks that are left out count the call too.
        if child and parent.local_members is not None and child.Is_inter():
            enroll_intercomm(child, parent, context)
        elif child:
            register_child(parent, child, context)
    return child


def spawn(native, comm, *args, **kwargs):
    """The children are another job, so the way to them stays native."""
    return construct(ours(comm), native, comm, args, kwargs)


cdef int meet_among(Communicator parent, str name, list members, uint64_t context, int tag) except -1:
    """A dissemination barrier by plain messages, since the group has no calls to count."""
    cdef int distance = 1, rank = parent.engine.rank, size = len(members), source
    cdef Transfer outgoing, incoming
    cdef Caller caller = collective_caller()
    cdef Outcome outcome
    if rank not in members or not set(members) <= set(parent.members):
        return 0
    cdef int place = members.index(rank)
    while distance < size:
        source = members[(place + size - distance) % size]
        outgoing = Transfer(Key(context, rank, tag), members[(place + distance) % size], NULL, 0, 0)
        incoming = Transfer(Key(context, source, tag), source, NULL, 0, 0)
        outcome = exchange(parent.engine, &caller, &outgoing, &incoming, NULL)
        retake_gil(&caller)
        if outcome != OK:
            parent.raise_outcome(name, outcome, None)
        distance *= 2
    return 0


def Create_group(native, comm, group, int tag=0):
    """Only the members call this, and a count per tag and group would grow for good. So they confer."""
    cdef Communicator parent = ours(comm)
    if parent is not None and isinstance(group, MPI.Group) and group and tag >= 0:
        meet_among(parent, "Create_group", world_ranks_in(group), parent.context + SUBGROUP_CONTEXT, tag)
    child = native(comm, group, tag)
    if parent is not None and child:
        register_child(parent, child, uninterrupted(new_context)(child))
    return child


def Revoke(native, comm):
    """MPI fails every later call, if we let it have them."""
    native(comm)
    if comm.Is_revoked():
        unregister(comm)

"""The one table of mpi4py's methods: who serves each, and what is counted or checked.

`install` wraps the methods by it, `stats()` and the profile count by it, and the manual's page of methods is
made from it. A method that no row names stays as mpi4py has it. Nothing here imports mpi4py.
"""

from collections.abc import Iterator
from dataclasses import dataclass

# Who serves a method on an accelerated communicator.
OURS = "ours"
CONSTRUCTOR = "native, result ours"
NATIVE = "native"
LOCAL = "native, untouched"  # It hears nothing from other ranks, so it is not even wrapped.

# When a row is installed.
STARTED = "the engine has started"
ACCELERATED = "a communicator is accelerated"
SEVERAL_NODES = "the job has several nodes"
HELPER_POLLS_OPEN_MPI = "the helper thread polls Open MPI"
HAS_SHARED_WINDOW = "a window of shared memory has been made"
LACKS_HELPER = "OpenSHMEM runs on several nodes below THREAD_MULTIPLE"


@dataclass(frozen=True, eq=False, repr=False)
class Row:
    title: str
    served_by: str
    methods: str
    """Names, each run of them after its class and a colon."""
    implementation: str = ""
    """`module`, which has a function for each method; or `module:name` of one function for all of them, of a
    dictionary of functions, or of our stand-in for the class. method.pyx says how each is called."""
    when: str = ACCELERATED
    is_counted: bool = False
    """By `stats()`, on accelerated communicators."""
    is_traffic: bool = False
    """It moves the program's data over its communicator."""
    is_measured: bool = True
    """By the profile and the trace."""
    unchecked: str = ""
    """The kind of call as which pml csum warns of it."""

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The class and the name of each method."""
        for word in self.methods.split():
            if word.endswith(":"):
                class_name = word[:-1]
            else:
                yield class_name, word


def _nonblocking(methods: str) -> str:
    return " ".join(word if word.endswith(":") else f"I{word.lower()}" for word in methods.split())


def _persistent(methods: str) -> str:
    return " ".join(word if word.endswith(":") else f"{word}_init" for word in methods.split())


def _messages(title: str, methods: str, module: str) -> Row:
    return Row(title, OURS, f"Comm: {methods}", module, is_traffic=True)


def _collectives(title: str, methods: str, module: str) -> Row:
    return Row(title, OURS, methods, module, is_counted=True, is_traffic=True)


_EVEN = "Barrier Bcast Reduce Allreduce Gather Scatter Allgather Alltoall"
_UNEVEN = "Gatherv Scatterv Allgatherv Alltoallv Alltoallw Reduce_scatter Reduce_scatter_block"
_ON_BUFFERS = f"Comm: {_EVEN} {_UNEVEN} Intracomm: Scan Exscan"
_ON_OBJECTS = f"Comm: {_EVEN.lower()} Intracomm: scan exscan"
_NEIGHBOURHOOD = (
    "Topocomm: Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw"
)
_IN_EVERY_FORM = f"{_ON_BUFFERS} {_NEIGHBOURHOOD}"
_REDUCTIONS = "Comm: Reduce Allreduce Reduce_scatter Reduce_scatter_block Intracomm: Scan Exscan"
_WAITS = "Waitany Waitsome Waitall waitany waitsome waitall"
_TESTS = "Testany Testsome Testall testany testsome testall"
_READS = (
    "Read Read_all Read_at Read_at_all Read_shared Read_ordered Iread Iread_all Iread_at Iread_at_all "
    "Iread_shared Read_all_begin Read_all_end Read_at_all_begin Read_at_all_end Read_ordered_begin "
    "Read_ordered_end"
)
ON_INTERCOMMUNICATORS = "what MPI carries on intercommunicators"
_STAYING_NATIVE = "communicators that stay native"

# fmt: off
COMMUNICATORS = (
    _messages("Sends", "Send Ssend Bsend Rsend Isend Issend Ibsend Irsend", "pt2pt"),
    _messages("Sends", "send ssend bsend isend issend ibsend", "pt2pt_objects"),
    _messages("Receives", "Recv Irecv", "pt2pt"),
    _messages("Receives", "recv irecv", "pt2pt_objects"),
    _messages("Exchanges", "Sendrecv Sendrecv_replace Isendrecv Isendrecv_replace", "pt2pt"),
    _messages("Exchanges", "sendrecv", "pt2pt_objects"),
    Row("Probes", OURS, "Comm: Probe Iprobe probe iprobe", "probe"),
    _messages("Probes", "Mprobe Improbe mprobe improbe", "probe"),
    _messages("Persistent messages", "Send_init Ssend_init Bsend_init Rsend_init Recv_init", "persistent"),
    _collectives("Collectives on buffers", _IN_EVERY_FORM, "collectives"),
    _collectives("Nonblocking collectives", _nonblocking(_IN_EVERY_FORM), "collectives_nonblocking"),
    _collectives("Persistent collectives", _persistent(_IN_EVERY_FORM), "collectives_persistent"),
    _collectives("Collectives on objects", "Comm: barrier bcast gather scatter allgather alltoall "
                 "Topocomm: neighbor_allgather neighbor_alltoall", "object_collectives"),
    _collectives("Collectives on objects", "Comm: reduce allreduce Intracomm: scan exscan",
                 "object_reductions"),
    Row("Constructors", CONSTRUCTOR, "Comm: Dup Clone Dup_with_info", "constructors:duplicate"),
    Row("Constructors", CONSTRUCTOR, "Comm: Idup Idup_with_info", "constructors:start_duplicate"),
    Row("Constructors", CONSTRUCTOR, "Intracomm: Create_group", "constructors"),
    Row("Constructors", CONSTRUCTOR, "Comm: Split Split_type Create Intracomm: Create_cart Create_graph "
        "Create_dist_graph Create_dist_graph_adjacent Cartcomm: Sub Intercomm: Merge", "constructors:derive"),
    Row("Partitioned messages", NATIVE, "Comm: Psend_init Precv_init", is_counted=True, is_traffic=True,
        unchecked="partitioned messages"),
    Row("Making intercommunicators", NATIVE, "Intracomm: Create_intercomm Accept Connect",
        "intercommunicators:join", is_counted=True),
    Row("Making them without a parent", CONSTRUCTOR, "Comm: Join Intercomm: Create_from_groups",
        "intercommunicators:join_without_parent"),
    Row("Spawning", NATIVE, "Intracomm: Spawn Spawn_multiple", "constructors:spawn", is_counted=True,
        unchecked=ON_INTERCOMMUNICATORS),
    Row("Fault tolerance", NATIVE, "Comm: Revoke", "constructors", is_counted=True),
    Row("Fault tolerance", NATIVE, "Comm: Agree Iagree", is_counted=True),
    Row("Fault tolerance", NATIVE, "Comm: Shrink Ishrink", is_counted=True, unchecked=_STAYING_NATIVE),
    Row("Ending", NATIVE, "Comm: Free free Disconnect"),
    Row("Ending the job, with every rank's output flushed", OURS, "Comm: Abort", "communicator",
        is_measured=False),
    Row("Buffers for buffered sends", NATIVE, "Comm: Attach_buffer Detach_buffer Flush_buffer Iflush_buffer"),
    Row("Without an accelerated communicator", NATIVE, "Intracomm: Create_from_group",
        unchecked=_STAYING_NATIVE),
    Row("Queries", LOCAL, "Comm: Get_rank Get_size Get_group Compare Is_inter Is_intra Is_revoked Get_failed "
        "Ack_failed Get_parent Intercomm: Get_remote_group Get_remote_size"),
    Row("Topologies", LOCAL, "Comm: Get_topology Intracomm: Cart_map Graph_map Cartcomm: Get_dim Get_topo "
        "Get_cart_rank Get_coords Shift Graphcomm: Get_dims Get_topo Get_neighbors Get_neighbors_count "
        "Distgraphcomm: Get_dist_neighbors Get_dist_neighbors_count"),
    Row("Names, hints, attributes and error handlers", LOCAL, "Comm: Get_name Set_name Get_info Set_info "
        "Get_attr Set_attr Delete_attr Create_keyval Free_keyval Get_errhandler Set_errhandler "
        "Call_errhandler Create_errhandler"),
    Row("Handles", LOCAL, "Comm: py2f f2py toint fromint fromhandle"),
)
"""Every method of the communicator classes, once."""

OTHER_CLASSES = (
    Row("One request", OURS, "Request: Wait Test Get_status Cancel Free wait test get_status cancel free "
        "Prequest: Start", "request:Request"),
    Row("Lists of requests", OURS, f"Request: {_WAITS} {_TESTS} Get_status_any Get_status_some "
        "Get_status_all get_status_any get_status_some get_status_all", "wait_test:ON_LISTS"),
    Row("Lists of requests", OURS, "Prequest: Startall", "persistent"),
    Row("Partitions", NATIVE, "Prequest: Pready Pready_range Pready_list Parrived"),
    Row("Matched probes", OURS, "Message: Probe Iprobe probe iprobe", "probe:ON_MESSAGE_CLASS"),
    Row("Matched probes", OURS, "Message: Recv Irecv recv irecv free", "probe:Message"),
    Row("Datatypes", NATIVE, "Datatype: Free", "python_callbacks", is_measured=False),
    Row("Windows", NATIVE, "Win: Create Allocate Create_dynamic", "windows:create"),
    Row("Windows", NATIVE, "Win: Allocate_shared Free Test", "windows"),
    Row("Windows", NATIVE, "Win: Fence Start Complete Post Wait Lock Unlock Lock_all Unlock_all Flush "
        "Flush_all Flush_local Flush_local_all Sync"),
    Row("Windows", NATIVE, "Win: Put Get Accumulate Get_accumulate Rput Rget Raccumulate Rget_accumulate "
        "Fetch_and_op Compare_and_swap Shared_query", unchecked="windows"),
    Row("Files", NATIVE, "File: Open Close Sync Set_size Preallocate Set_view Set_atomicity Seek_shared"),
    Row("Files", NATIVE, f"File: {_READS} {_READS.replace('Read', 'Write').replace('read', 'write')}",
        unchecked="files"),
)

IN_SOME_JOBS = (
    Row("Lets a session that starts after `MPI.Finalize()` find the launcher", NATIVE, "Session: Init",
        "sessions", STARTED),
    Row("Keeps Python callbacks off the helper thread", NATIVE, "Comm: Set_attr Free Datatype: Set_attr Free",
        "python_callbacks", SEVERAL_NODES),
    Row("Keeps Python operators off the helper thread", NATIVE, f"{_nonblocking(_REDUCTIONS)} "
        f"{_persistent(_REDUCTIONS)}", "python_callbacks:REDUCTIONS", SEVERAL_NODES),
    Row("Keeps the helper thread from losing the new communicator's first messages", NATIVE,
        "Intracomm: Create_from_group Intercomm: Create_from_groups", "group_constructors",
        HELPER_POLLS_OPEN_MPI),
    Row("Wakes a target that waits in our engine", NATIVE, "Win: Lock Unlock", "windows:wake_target",
        HAS_SHARED_WINDOW),
    Row("Wakes the members that wait in our engine", NATIVE, "Win: Lock_all Unlock_all",
        "windows:wake_members", HAS_SHARED_WINDOW),
    Row("Serves other PEs while it waits", NATIVE, f"Request: Wait Test wait test {_WAITS} {_TESTS} "
        "Comm: Send Ssend Rsend Recv Sendrecv send ssend recv sendrecv Probe Iprobe Mprobe Improbe probe "
        "iprobe mprobe improbe", "native_waits:SERVING", LACKS_HELPER),
    Row("Serves other PEs until all members have come", NATIVE, f"{_ON_BUFFERS} {_ON_OBJECTS}",
        "native_waits:meet_first", LACKS_HELPER),
)
"""These give a method another implementation, in the same wrapper."""
# fmt: on

MEETING_OUTSIDERS = Row("", NATIVE, "Intracomm: Spawn Spawn_multiple Accept Connect Comm: Join")
"""After these, a rank may wait in MPI for processes outside the job."""

ROWS = (*COMMUNICATORS, *OTHER_CLASSES, *IN_SOME_JOBS)
COLLECTIVES = frozenset(name for row in ROWS if row.served_by == OURS and row.is_counted for _, name in row)

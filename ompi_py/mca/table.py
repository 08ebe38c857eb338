"""The one table of frameworks, components and parameters."""

from __future__ import annotations

from typing import NamedTuple

from .kinds import Chance, Choice, ComponentList, Duration, FileName, Kind, Number, Switch, Value

KIB = 2**10
MIB = 2**20
INT_MAX = 2**31 - 1
FAULT_KINDS = ("bit", "burst", "stale", "drop", "duplicate")


class Component(NamedTuple):
    name: str
    priority: int
    help: str


class Framework(NamedTuple):
    help: str
    components: tuple[Component, ...]


class Parameter(NamedTuple):
    name: str
    kind: Kind
    default: Value
    help: str
    must_match: bool = False
    """Whether all ranks need the same value."""


FRAMEWORKS = {
    "segment": Framework(
        "Where shared memory comes from",
        (
            Component("memfd", 50, "anonymous files: no name, no /dev/shm quota"),
            Component("posix", 40, "files in /dev/shm, removed once all have attached"),
            Component("sysv", 30, "System V segments, removed once all have detached"),
        ),
    ),
    "btl": Framework(
        "Byte transfer layer: carries frames to one peer",
        (
            Component("self", 100, "from a rank to itself"),
            Component("shm", 50, "shared memory, inside a node"),
            Component("mpi", 10, "the MPI library, to any rank"),
        ),
    ),
    "pml": Framework(
        "Point-to-point messaging layer: matching and protocols",
        (
            Component("ob1", 20, "eager and rendezvous messages"),
            Component("csum", 0, "the same, with checksums and repair; only when asked for"),
        ),
    ),
    "coll": Framework(
        "Collectives of a communicator",
        (
            Component("shm", 60, "blocking calls through shared memory, for up to 32 ranks of one node"),
            Component("p2p", 30, "by our own messages"),
            Component("native", 10, "the MPI library's"),
        ),
    ),
    "spml": Framework(
        "OpenSHMEM put and get, chosen per peer",
        (
            Component("shm", 50, "a copy into or out of the peer's mapped heap"),
            Component("am", 10, "active messages that the target applies"),
        ),
    ),
    "atomic": Framework(
        "OpenSHMEM atomics, chosen per peer",
        (
            Component("cpu", 50, "one instruction on the peer's mapped heap"),
            Component("am", 10, "active messages that the word's owner applies"),
        ),
    ),
    "scoll": Framework(
        "OpenSHMEM collectives, chosen per team",
        (
            Component("shm", 60, "through shared memory, for up to 32 PEs of one node"),
            Component("basic", 30, "by our own messages"),
            Component("mpi", 10, "the MPI library's"),
        ),
    ),
}


def _component_parameter(name: str, framework: Framework) -> Parameter:
    names = tuple(component.name for component in framework.components)
    default = "ob1" if name == "pml" else ",".join(names)  # A list that names csum asks for it.
    return Parameter(name, ComponentList(names), default, f"{framework.help}.", must_match=True)


_TUNING = (
    Parameter(
        "ranks_per_node",
        Number(0, INT_MAX),
        0,
        "Split each machine into pretend nodes of this many ranks, for testing. 0 does not split.",
        must_match=True,
    ),
    Parameter(
        "preconnect",
        Switch(),
        False,
        "Connect every pair of ranks at start instead of on first use.",
        must_match=True,
    ),
    Parameter(
        "shared_world",
        Switch(),
        False,
        "Leave COMM_WORLD's own traffic to MPI, for compiled code to share. Its children are accelerated.",
        must_match=True,
    ),
    Parameter(
        "start_warning",
        Duration(),
        10.0,
        "After this long in one step of start-up, a rank says what it may be waiting for.",
    ),
    Parameter("timing", Switch(), False, "Print the time of each start-up step, from rank 0."),
    Parameter(
        "profile",
        Switch(),
        False,
        "Report on standard error, when the job ends, where its time in communication went.",
        must_match=True,
    ),
    Parameter(
        "trace",
        FileName("ompi-py-trace.json"),
        "",
        "The file for a timeline of all calls, written when the job ends. on means ompi-py-trace.json.",
        must_match=True,
    ),
    Parameter(
        "trace_buffer",
        Number(4 * KIB, 1024 * MIB, in_bytes=True),
        8 * MIB,
        "Each rank's memory for the trace, at 48 bytes a call or message. When it is full, the oldest go.",
        must_match=True,
    ),
    Parameter(
        "abort_on_exception",
        Switch(),
        True,
        "Count an uncaught exception or a failing exit status as a failure, which ends the job.",
    ),
    Parameter(
        "exit_grace",
        Duration(),
        60.0,
        "After a failure, how long a rank may stay in one compiled call before the job is aborted.",
        must_match=True,
    ),
    Parameter(
        "wait_timeout",
        Duration(),
        0.0,
        "Raise WaitTimeout from any accelerated wait that lasts this long.",
    ),
    Parameter(
        "on_deadlock",
        Choice(("raise", "report", "abort", "ignore"), on="raise", off="ignore"),
        "raise",
        "After printing the table of a deadlock: raise in the waits and fail the job, go on waiting "
        "(report), or abort at once. With ignore there is no check.",
        must_match=True,
    ),
    Parameter(
        "type_check",
        Switch(),
        True,
        "Raise when data arrives as another element type, or in another memory order, than its buffer has.",
    ),
    Parameter(
        "pml_eager_limit",
        Number(8, 1024 * MIB, in_bytes=True),  # The reply to an atomic must arrive whole.
        64 * KIB,
        "The longest message that is sent without waiting for its receive.",
    ),
    Parameter(
        "pml_rndv_eager_limit",
        Number(0, 16 * KIB, in_bytes=True),
        8 * KIB,
        "Bytes of a longer message that go with its request to send, unless MPI carries its body.",
    ),
    Parameter(
        "pml_free_list_num",
        Number(0, 2**20),
        4,
        "First size of the pools of requests and of unexpected messages.",
    ),
    Parameter(
        "pml_free_list_max",
        Number(-1, INT_MAX),
        -1,
        "Cap on each of those pools; reaching it raises. -1 means no cap.",
    ),
    Parameter("pml_free_list_inc", Number(1, 2**20), 64, "Items by which a pool grows."),
    Parameter(
        "pml_send_pipeline_depth",
        Number(1, 1024),
        8,
        "Shared-memory cells that may be in flight to one peer.",
    ),
    Parameter(
        "pml_recv_pipeline_depth",
        Number(1, 1024),
        4,
        "Pieces of 256 KiB in one single-copy transfer; in an exchange, eight times as many.",
    ),
    Parameter(
        "pml_rdma_put_retries_limit",
        Number(1, 1000),
        5,
        "Failed single-copy transfers before a message falls back to fragments.",
    ),
    Parameter(
        "pml_unexpected_limit",
        Number(0, 64 * KIB, in_bytes=True),
        128,
        "Bytes of an unexpected message kept in its pool item; longer ones go to the allocator.",
    ),
    Parameter(
        "pml_unexpected_total",
        Number(0, 2**48, in_bytes=True),
        256 * MIB,
        "Memory for messages that come before their receives. Past it, messages wait at their senders.",
    ),
    Parameter(
        "pml_csum_retries",
        Number(0, 1000),
        5,
        "How often a damaged frame is asked for again before its link fails.",
    ),
    Parameter(
        "pml_allocator",
        Choice(("bucket", "malloc")),
        "bucket",
        "Where message buffers come from: size classes that keep freed blocks, or plain malloc.",
    ),
    Parameter(
        "btl_shm_single_copy",
        Choice(("auto", "always", "never"), on="always", off="never"),
        "auto",
        "When a long message is copied straight between two ranks' buffers; auto means where it is faster.",
    ),
    Parameter(
        "btl_shm_cells",
        Number(0, 4096),
        48,
        "Cells of 32 KiB in each rank's pool. With none free, data goes through the small rings.",
        must_match=True,
    ),
    Parameter(
        "btl_fault_rate",
        Chance(),
        0.0,
        "For testing: the chance that a frame to another rank is damaged on purpose.",
    ),
    Parameter(
        "btl_fault_kind",
        ComponentList(FAULT_KINDS, "kind"),
        ",".join(FAULT_KINDS),
        "The kinds of damage from which each fault is drawn.",
    ),
    Parameter("btl_fault_seed", Number(0, 2**32 - 1), 0, "Seeds the faults, together with the rank."),
    Parameter(
        "memheap_size",
        Number(64 * KIB, 2**44, in_bytes=True),
        64 * MIB,
        "Bytes per PE in the symmetric heap's first segment. The heap grows when it is full.",
        must_match=True,
    ),
)

PARAMETERS = {
    parameter.name: parameter
    for parameter in (*(_component_parameter(*item) for item in FRAMEWORKS.items()), *_TUNING)
}

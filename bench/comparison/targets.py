"""The project's speed and cost targets, as data: what is measured, against whom, and what must hold."""

import math
from dataclasses import dataclass, replace
from enum import Enum

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Figure:
    """One number from one benchmark."""

    benchmark: str
    case: int | str  # a size, or the name of a case
    metric: str = "us"
    ranks: int = 2
    tcp: bool = False  # each rank is a pretend node, with TCP on loopback between them
    checked: bool = False  # with pml=csum


@dataclass(frozen=True)
class Peer:
    """What our figure is set against. Of the MPIs that can run it, the fastest counts."""

    impl: str
    figure: Figure | None = None  # where it is not the row's own
    same_mpi: bool = False  # count only the MPI that ours ran on
    label: str = ""


class Goal(Enum):
    """How a row's bound is read."""

    SPEEDUP = "speedup"  # the peer's figure over ours is at least the bound
    WITHIN = "within"  # our figure over the peer's is at most the bound
    UNDER = "under"  # our figure itself is below the bound


@dataclass(frozen=True)
class Row:
    """One target. With no bound, the row is shown only for reference."""

    name: str
    figure: Figure
    peer: Peer | None
    bound: float | None
    goal: Goal = Goal.SPEEDUP
    on_request: bool = False  # always printed, but so long that it is measured only when asked for


MPI4PY = Peer("mpi4py")
MPI4PY_ALIKE = Peer("mpi4py", same_mpi=True)
SHMEM4PY = Peer("shmem4py")
BARE = Peer("bare", same_mpi=True)
WINDOW = Peer("mpi4py", Figure("window_put", 8), label="mpi4py window")
JOB_OF_2 = Peer("ours", Figure("latency", 8), same_mpi=True, label="job of 2")
FEW_PENDING = Peer("ours", Figure("matching", 1_000), same_mpi=True, label="1,000 pending")
WAITING = Figure("wait_cpu", "recv", "cpu_percent")
CROWD = 64
C_LOOP = Peer("c", label="C")
SINGLE_ADDS = Peer("ours", Figure("oshm_add_at", "loop", tcp=True), same_mpi=True, label="single atomics")


def _application(name: str, case: str) -> tuple[Row, ...]:
    """Return a program on OpenSHMEM beside its version for mpi4py, on one node and across nodes."""
    return tuple(
        Row(
            f"{name.title()}, {case}, {place}",
            Figure(f"oshm_{name}", case, tcp=tcp),
            Peer("mpi4py", Figure(name, case, tcp=tcp), same_mpi=tcp),
            None,
        )
        for place, tcp in (("one node", False), ("across nodes", True))
    )


def _ceilings(name: str, figure: Figure, bound: float) -> tuple[Row, Row]:
    """Return a bound that holds on one node and across nodes."""
    return (
        Row(f"{name}, one node", figure, None, bound, Goal.UNDER),
        Row(f"{name}, across nodes", replace(figure, tcp=True), None, bound, Goal.UNDER),
    )


def _checked(name: str, size: int, bound: float) -> Row:
    """Return a row for our checksummed messages, against the peer's unchecked ones."""
    unchecked = Figure("latency", size)
    return Row(f"With pml=csum, {name}", replace(unchecked, checked=True), Peer("mpi4py", unchecked), bound)


def _limit(name: str, ours: Figure, limit: Figure) -> Row:
    return Row(f"Limit: {name}", ours, Peer("bare", limit, label=limit.benchmark.replace("_", " ")), None)


def _in_c(name: str, size: int) -> Row:
    peer = Peer("bare", Figure("latency_in_c", size), same_mpi=True, label="C")
    return Row(f"Limit: Send/Recv {name}, MPI from C", Figure("latency", size), peer, None)


ROWS = (
    Row("Send/Recv 8 B", Figure("latency", 8), MPI4PY, 3),
    Row("Send/Recv 4 KiB", Figure("latency", 4 * KIB), MPI4PY, 3),
    Row("Send/Recv 64 KiB", Figure("latency", 64 * KIB), MPI4PY, 2.2),
    Row("Send/Recv 1 MiB", Figure("latency", MIB), MPI4PY, 1.7),
    Row("Send/Recv 16 MiB", Figure("latency", 16 * MIB), MPI4PY, 1.15),
    Row("64 Isend/Irecv 8 B, per message", Figure("bw", 8), MPI4PY, 3),
    Row("64 by Startall 8 B, per message", Figure("bw_persistent", 8), MPI4PY, 3),
    Row("send/recv of a two-key dict", Figure("pickled_dict", "dict"), MPI4PY, 1.5),
    Row("send/recv of a 1 MiB array", Figure("pickled_array", MIB), MPI4PY, 1.3),
    Row("Barrier", Figure("barrier", "barrier"), MPI4PY, 2),
    Row("Allreduce 8 B", Figure("allreduce", 8), MPI4PY, 5),
    Row("Allreduce 1 MiB", Figure("allreduce", MIB), MPI4PY, 1.5),
    *(
        Row(f"Stays native: {name}", Figure("native_call", case), MPI4PY_ALIKE, 0.95)
        for case, name in {
            "Send_Recv": "Send/Recv 8 B",
            "Allreduce": "Allreduce 8 B",
            "Iallreduce": "Iallreduce 8 B",
            "python_operator": "Allreduce with a Python operator",
            "Put_Flush": "Win.Put and Flush",
            "Put_Fence": "Win.Put and Fence",
        }.items()
    ),
    Row("Dup and Free", Figure("communicator", "Dup"), MPI4PY_ALIKE, 0.9),
    Row("Split and Free", Figure("communicator", "Split"), MPI4PY_ALIKE, 0.9),
    Row("Send/Recv 8 B on an intercommunicator", Figure("communicator", "intercomm"), MPI4PY, 2.5),
    _checked("8 B", 8, 2.5),
    _checked("64 KiB", 64 * KIB, 1.5),
    _checked("1 MiB", MIB, 1),
    Row("Between nodes over TCP, 8 B", Figure("latency", 8, tcp=True), MPI4PY_ALIKE, 0.9),
    Row("Between nodes over TCP, 1 MiB", Figure("latency", MIB, tcp=True), MPI4PY_ALIKE, 0.9),
    Row("put and quiet 8 B", Figure("oshm_put", 8), SHMEM4PY, 30),
    Row("put and quiet 8 B, against a window", Figure("oshm_put", 8), WINDOW, None),
    Row("put and quiet 1 MiB", Figure("oshm_put", MIB), SHMEM4PY, 0.95),
    Row("get 8 B", Figure("oshm_get", 8), SHMEM4PY, 30),
    Row("atomic_fetch_add", Figure("oshm_atomics", "fetch_add"), SHMEM4PY, 25),
    Row("atomic_set/wait_until ping-pong", Figure("oshm_ping_pong", "set_wait"), SHMEM4PY, 8),
    Row("barrier_all", Figure("oshm_barrier", "barrier"), SHMEM4PY, 1.5),
    Row("sum_reduce 8 B", Figure("oshm_reduce", 8), SHMEM4PY, 10),
    Row("sum_reduce 1 MiB", Figure("oshm_reduce", MIB), SHMEM4PY, 4),
    Row("put and quiet 8 B, from Numba", Figure("oshm_put_compiled", 8), C_LOOP, 1),
    Row("CPU waiting in Recv, one node", WAITING, MPI4PY, 3, Goal.UNDER),
    Row("A task of 0.1 ms, beside a busy process", Figure("busy_neighbour", "task"), MPI4PY, 0.9),
    Row("Allreduce 8 B, 8 ranks", Figure("allreduce", 8, ranks=8), MPI4PY, 1.5),
    Row("Ping-pong in a job of 32", Figure("latency", 8, ranks=32), JOB_OF_2, 1.3, Goal.WITHIN),
    Row("Matching against 100,000 pending", Figure("matching", 100_000), FEW_PENDING, 3, Goal.WITHIN),
    Row(
        f"Shared memory touched by {CROWD} ranks",
        Figure("shared_memory", MIB, "mib", ranks=CROWD),
        None,
        3 * CROWD + 16 * KIB / MIB * math.comb(CROWD, 2),  # 3 MiB a rank and 16 KiB a pair
        Goal.UNDER,
    ),
    Row("Start-up, MPI", Figure("startup", "MPI", "ms"), None, 60, Goal.UNDER),
    Row("Start-up, MPI and shmem", Figure("startup", "both", "ms"), None, 60, Goal.UNDER),
    Row("Build and install from source", Figure("build", "pip", "s"), None, 180, Goal.UNDER, on_request=True),
    _limit("Send/Recv 8 B, a cache line's trip", Figure("latency", 8), Figure("cache_line", "line")),
    _limit("Send/Recv 1 MiB, one memcpy", Figure("latency", MIB), Figure("memcpy", MIB)),
    _limit("put 1 MiB, one memcpy", Figure("oshm_put", MIB), Figure("memcpy", MIB)),
    _in_c("8 B", 8),
    _in_c("64 KiB", 64 * KIB),
    _in_c("1 MiB", MIB),
)

# These would add minutes to every run, so only --all or --rows brings them in.
FURTHER_ROWS = (
    Row("put and quiet 8 B, against bare", Figure("oshm_put", 8), BARE, 2, Goal.WITHIN),
    Row("atomic_add_at across nodes", Figure("oshm_add_at", "batched", tcp=True), SINGLE_ADDS, 20),
    *_application("stencil", "small"),
    *_application("stencil", "large"),
    *_application("histogram", "dense"),
    *_application("histogram", "sparse"),
    *_ceilings("Response asleep, median", Figure("oshm_response_asleep", "slowest", "median_ms"), 10),
    *_ceilings("Response asleep, worst", Figure("oshm_response_asleep", "slowest", "worst_ms"), 10),
    *_ceilings("Response busy, median", Figure("oshm_response_busy", "slowest", "median_ms"), 10),
    *_ceilings("Response busy, worst", Figure("oshm_response_busy", "slowest", "worst_ms"), 10),
    Row("CPU waiting in Recv, across nodes", replace(WAITING, tcp=True), None, 3, Goal.UNDER),
    *_ceilings("CPU of an idle job", Figure("idle_cpu", "sleep", "cpu_percent"), 3),
)

"""The project's speed and cost targets, as data, in the groups by which they can be chosen."""

import math
from collections.abc import Iterable
from dataclasses import replace

from suite.sizes import format_size

from .rows import KIB, MIB, Figure, Goal, Peer, Row

MPI4PY = Peer("mpi4py")
MPI4PY_ALIKE = Peer("mpi4py", same_mpi=True)
SHMEM4PY = Peer("shmem4py")
BARE = Peer("bare", same_mpi=True)
PLACES = ("one node", False), ("across nodes", True)
WINDOW = Peer("mpi4py", Figure("window_put", 8), label="mpi4py window")
JOB_OF_2 = Peer("ours", Figure("latency", 8), same_mpi=True, label="job of 2")
FEW_PENDING = Peer("ours", Figure("matching", 1_000), same_mpi=True, label="1,000 pending")
WAITING = Figure("wait_cpu", "recv", "cpu_percent")
BESIDE_A_WAIT = Figure("native_call", "beside_a_wait", best=True)
CROWD = 64
C_LOOP = Peer("c", label="C")
PING_PONG_IN_C = Peer("bare", Figure("latency_in_c", 8), label="C")
SINGLE_ADDS = Peer("ours", Figure("oshm_add_at", "loop", tcp=True), same_mpi=True, label="single atomics")
MILLION_WORDS = 8_000_000

V_FORMS_AND_OTHERS = (
    "Gatherv",
    "Allgatherv",
    "Alltoallv",
    "Reduce_scatter_block",
    "Iallreduce",
    "Neighbor_alltoall",
)
EVERY_SIZED_COLLECTIVE = (
    *("Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall", "Scatterv", "Scan"),
    *V_FORMS_AND_OTHERS,
)


def _further(*rows: Row) -> Iterable[Row]:
    return (replace(row, further=True) for row in rows)


def _collectives(calls: Iterable[str], size: int, bound: float) -> Iterable[Row]:
    return (
        Row(f"{call} {format_size(size)}", Figure("collective", f"{call}:{size}"), MPI4PY, bound)
        for call in calls
    )


def _collectives_over_tcp(per_node: int) -> Iterable[Row]:
    """Return every collective on two pretend nodes."""
    cases = {"Barrier": "Barrier", "Ibarrier": "Ibarrier"} | {
        f"{call} {format_size(size)}": f"{call}:{size}"
        for size in (8, 64 * KIB, 4 * MIB)
        for call in EVERY_SIZED_COLLECTIVE
    }
    for name, case in cases.items():
        figure = Figure("collective", case, ranks=2 * per_node, tcp=True, per_node=per_node, best=True)
        yield Row(f"{name} over TCP, {per_node} + {per_node}", figure, MPI4PY_ALIKE, 0.95)


def _native(name: str, case: str) -> Row:
    return Row(f"{name}, native", Figure("native_call", case, best=True), MPI4PY_ALIKE, 0.95)


def _long_objects(name: str, call: str) -> tuple[Row, Row]:
    """Return a call on 8 MiB against mpi4py's own, and against its out-of-band pickles."""
    figure = Figure("objects", f"{call}:{8 * MIB}")
    pkl5 = Peer("mpi4py", replace(figure, case=f"pkl5_{figure.case}"), label="pkl5")
    return Row(name, figure, MPI4PY, 2.5), Row(f"{name}, against pkl5", figure, pkl5, 1)


def _scattered(benchmark: str, case: str, tcp: bool = True) -> Figure:
    return Figure(benchmark, f"{case}:{MILLION_WORDS}", tcp=tcp)


def _by_hand(program: str, tcp: bool = True) -> Peer:
    return Peer("ours", _scattered("oshm_scatter", f"{program}_by_hand", tcp), same_mpi=True, label="by hand")


def _from_numba(name: str, program: str) -> Row:
    figure = _scattered("oshm_scatter_compiled", program)
    return Row(f"{name} from Numba, across nodes", figure, _by_hand(program), 4, Goal.WITHIN)


def _tool(name: str, parameter: str, bound: float) -> Row:
    """Return what a parameter adds to each call. A ping-pong's one way holds a Send and a Recv."""
    off = Figure("latency", 8, best=True)
    peer = Peer("ours", off, same_mpi=True, label="off")
    return Row(name, replace(off, parameter=parameter), peer, bound, Goal.EXTRA, calls=2)


def _application(name: str, case: str, title: str = "") -> tuple[Row, ...]:
    """Return a program on OpenSHMEM beside its version for mpi4py, on one node and across nodes."""
    return tuple(
        Row(
            f"{title or name.title() + ', ' + case}, {place}",
            Figure(f"oshm_{name}", case, tcp=tcp),
            Peer("mpi4py", Figure(name, case, tcp=tcp), same_mpi=tcp),
            1,
        )
        for place, tcp in PLACES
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
    return Row(
        f"With pml=csum, {name}", replace(unchecked, parameter="pml=csum"), Peer("mpi4py", unchecked), bound
    )


def _limit(name: str, ours: Figure, limit: Figure) -> Row:
    return Row(f"Limit: {name}", ours, Peer("bare", limit, label=limit.benchmark.replace("_", " ")), None)


def _in_c(name: str, size: int) -> Row:
    peer = Peer("bare", Figure("latency_in_c", size), same_mpi=True, label="C")
    return Row(f"Limit: Send/Recv {name}, MPI from C", Figure("latency", size), peer, None)


MESSAGES = (
    Row("Send/Recv 8 B", Figure("latency", 8), MPI4PY, 3),
    Row("Send/Recv 4 KiB", Figure("latency", 4 * KIB), MPI4PY, 3),
    Row("Send/Recv 64 KiB", Figure("latency", 64 * KIB), MPI4PY, 2.2),
    Row("Send/Recv 1 MiB", Figure("latency", MIB), MPI4PY, 1.7),
    Row("Send/Recv 16 MiB", Figure("latency", 16 * MIB), MPI4PY, 1.15),
    Row("Sendrecv 1 MiB both ways", Figure("exchange", MIB), MPI4PY, 0.95),
    Row("Sendrecv 1 MiB both ways, just written", Figure("exchange_fresh", MIB), MPI4PY, 0.95),
    Row("Sendrecv 1 MiB both ways, by 4 threads", Figure("exchange_threads", MIB), MPI4PY, 0.95),
    Row("64 Isend/Irecv 8 B, per message", Figure("bw", 8), MPI4PY, 3),
    Row("64 by Startall 8 B, per message", Figure("bw_persistent", 8), MPI4PY, 3),
    Row("Send/Recv 8 B on an intercommunicator", Figure("communicator", "intercomm"), MPI4PY, 2.5),
    _checked("8 B", 8, 2.5),
    _checked("64 KiB", 64 * KIB, 1.5),
    _checked("1 MiB", MIB, 1),
)
COMPILED = (
    Row("Send/Recv 8 B from Numba, against C", Figure("latency_numba", 8), PING_PONG_IN_C, 1.5),
    Row("Send/Recv 8 B from Cython, against C", Figure("latency_cython", 8), PING_PONG_IN_C, 1.5),
)
COLLECTIVES = (
    Row("Barrier", Figure("barrier", "barrier"), MPI4PY, 2),
    Row("Allreduce 8 B", Figure("allreduce", 8), MPI4PY, 5),
    Row("Allreduce 1 MiB", Figure("allreduce", MIB), MPI4PY, 1.5),
    Row("Allreduce 8 B, 8 ranks", Figure("allreduce", 8, ranks=8), MPI4PY, 1.5),
    *_collectives((*V_FORMS_AND_OTHERS, "Scan"), 8, 2.5),
    *_collectives(V_FORMS_AND_OTHERS, 64 * KIB, 1.5),
    *_collectives((*V_FORMS_AND_OTHERS, "Allgather", "Alltoall"), 4 * MIB, 1),
    Row("Ibarrier", Figure("collective", "Ibarrier"), MPI4PY, 2),
    Row("Allreduce_init 8 B, started", Figure("collective", "Allreduce_init:8"), MPI4PY, 2),
    Row("Allreduce with MINLOC", Figure("collective", "MINLOC"), MPI4PY, 2),
    Row(
        "Wait after Iallreduce 4 MiB and a sleep",
        Figure("overlap", 4 * MIB, "wait_percent"),
        MPI4PY,
        5,
        Goal.UNDER,
    ),
)
NATIVE = (
    _native("Send/Recv 8 B", "Send_Recv"),
    _native("Allreduce 8 B", "Allreduce"),
    _native("Iallreduce 8 B", "Iallreduce"),
    Row(
        "Allreduce by a Python operator",
        Figure("native_call", "python_operator", best=True),
        MPI4PY_ALIKE,
        0.95,
    ),
    Row("Isend of 16 MiB with gaps beside a wait of ours, native", BESIDE_A_WAIT, MPI4PY_ALIKE, 0.95),
    Row(
        "Isend of 16 MiB with gaps beside a wait of ours, native, in a job of two nodes",
        replace(BESIDE_A_WAIT, parameter="ranks_per_node=1"),
        replace(MPI4PY_ALIKE, figure=BESIDE_A_WAIT),
        0.95,
    ),
    _native("Win.Put and Flush", "Put_Flush"),
    _native("Win.Put and Fence", "Put_Fence"),
    Row("Dup and Free", Figure("communicator", "Dup", best=True), MPI4PY_ALIKE, 0.9),
    Row("Split and Free", Figure("communicator", "Split", best=True), MPI4PY_ALIKE, 0.9),
)
TCP = (
    Row("Between nodes over TCP, 8 B", Figure("latency", 8, tcp=True, best=True), MPI4PY_ALIKE, 0.9),
    Row("Between nodes over TCP, 1 MiB", Figure("latency", MIB, tcp=True, best=True), MPI4PY_ALIKE, 0.9),
    *_collectives_over_tcp(1),
    *_further(*_collectives_over_tcp(2)),
)
TRANSPOSE = Figure("datatype", f"transpose:{16 * MIB}")
DATATYPES = (
    Row("Send/Recv of [buf, 1, DOUBLE]", Figure("datatype", "one_double"), MPI4PY, 2.5),
    Row("A column of 64 doubles", Figure("datatype", f"column:{8 * 64}"), MPI4PY, 2),
    Row("A column of 1,024 doubles", Figure("datatype", f"column:{8 * 1024}"), MPI4PY, 1.4),
    Row("A cube's face, in runs of 512 B", Figure("datatype", "face_long_runs"), MPI4PY, 1.5),
    Row("A cube's face, in runs of 16 B", Figure("datatype", "face_short_runs"), MPI4PY, 1.3),
    Row("A column of 64 doubles, as a view", Figure("datatype", f"column_view:{8 * 64}"), MPI4PY, 2),
    Row("A cube's face, in runs of 16 B, as a view", Figure("datatype", "face_view"), MPI4PY, 1.3),
    Row("Alltoallw, transposing 16 MiB", TRANSPOSE, MPI4PY, 1),
    _limit("Alltoallw 16 MiB, one memcpy", TRANSPOSE, Figure("memcpy", 16 * MIB)),
    Row(
        "Extra memory for a vector of 256 MiB",
        Figure("datatype_memory", 256 * MIB, "mib"),
        MPI4PY,
        8,
        Goal.UNDER,
    ),
)
OBJECTS = (
    Row("send/recv of a two-key dict", Figure("pickled_dict", "dict"), MPI4PY, 1.5),
    Row("send/recv of a 1 MiB array", Figure("pickled_array", MIB), MPI4PY, 1.3),
    Row("send/recv of an 80 B array", Figure("objects", "send:80"), MPI4PY, 4),
    Row("bcast of an 80 B array", Figure("objects", "bcast:80"), MPI4PY, 4),
    Row("allreduce of an np.float64", Figure("objects", "allreduce_scalar"), MPI4PY, 5),
    *_long_objects("send/recv of an 8 MiB array", "send"),
    *_long_objects("send/recv of 8 MiB in a dict", "send_dict"),
    *_long_objects("bcast of an 8 MiB array", "bcast"),
    *_long_objects("bcast of 8 MiB in a dict", "bcast_dict"),
    Row("allreduce of an 8 MiB array", Figure("objects", f"allreduce:{8 * MIB}"), MPI4PY, 2),
    Row("send/recv of a 64 MiB array", Figure("objects", f"send:{64 * MIB}"), MPI4PY, 5),
    Row("await of a request, ping-pong", Figure("latency_await", 8), None, 30, Goal.UNDER),
)
SHMEM = (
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
    *_further(
        Row("put and quiet 8 B, against bare", Figure("oshm_put", 8), BARE, 2, Goal.WITHIN),
        Row("atomic_add_at across nodes", Figure("oshm_add_at", "batched", tcp=True), SINGLE_ADDS, 20),
    ),
)
SCATTER = (
    Row(
        "A million by atomic_add_at, across nodes",
        _scattered("oshm_scatter", "histogram_add_at"),
        _by_hand("histogram"),
        2,
    ),
    *(
        Row(f"A million by {call}, {place}", _scattered("oshm_scatter", case, tcp), _by_hand(program, tcp), 2)
        for call, case, program in (
            ("get_at", "gather_get_at", "gather"),
            ("exchange", "exchange", "exchange"),
        )
        for place, tcp in PLACES
    ),
    _from_numba("A million atomic_inc", "histogram"),
    _from_numba("A million get_nbi", "gather"),
    *_application("irregular", "histogram", "Histogram"),
    *_application("irregular", "gather", "Index-gather"),
    *_application("irregular", "sort", "Bucket sort"),
    *_application("irregular", "search", "Breadth-first search"),
)
PROGRAMS = tuple(
    _further(
        *_application("stencil", "small"),
        *_application("stencil", "large"),
        *_application("histogram", "dense"),
        *_application("histogram", "sparse"),
    )
)
WAITS = (
    Row("CPU waiting in Recv, one node", WAITING, MPI4PY, 3, Goal.UNDER),
    Row("Each of 1,000 tasks, beside a busy process", Figure("busy_neighbour", "task"), MPI4PY, 0.9),
    *_further(
        *_ceilings("Response asleep, median", Figure("oshm_response_asleep", "slowest", "median_ms"), 10),
        *_ceilings("Response asleep, worst", Figure("oshm_response_asleep", "slowest", "worst_ms"), 10),
        *_ceilings("Response busy, median", Figure("oshm_response_busy", "slowest", "median_ms"), 10),
        *_ceilings("Response busy, worst", Figure("oshm_response_busy", "slowest", "worst_ms"), 10),
        Row("CPU waiting in Recv, across nodes", replace(WAITING, tcp=True), None, 3, Goal.UNDER),
        *_ceilings("CPU of an idle job", Figure("idle_cpu", "sleep", "cpu_percent"), 3),
    ),
)
TOOLS = (
    _tool("The profile, added to each call", "profile=on", 0.2),
    _tool("The trace, added to each call", "trace=FILE", 0.3),
)
SCALE = (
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
)
LIMITS = (
    _limit("Send/Recv 8 B, a cache line's trip", Figure("latency", 8), Figure("cache_line", "line")),
    _limit("Send/Recv 1 MiB, one memcpy", Figure("latency", MIB), Figure("memcpy", MIB)),
    _limit("put 1 MiB, one memcpy", Figure("oshm_put", MIB), Figure("memcpy", MIB)),
    _in_c("8 B", 8),
    _in_c("64 KiB", 64 * KIB),
    _in_c("1 MiB", MIB),
)

GROUPS: dict[str, tuple[Row, ...]] = {
    "messages": MESSAGES,
    "compiled": COMPILED,
    "collectives": COLLECTIVES,
    "native": NATIVE,
    "tcp": TCP,
    "datatypes": DATATYPES,
    "objects": OBJECTS,
    "shmem": SHMEM,
    "scatter": SCATTER,
    "programs": PROGRAMS,
    "waits": WAITS,
    "tools": TOOLS,
    "scale": SCALE,
    "limits": LIMITS,
}
ROWS = tuple(row for rows in GROUPS.values() for row in rows if not row.further)
FURTHER_ROWS = tuple(row for rows in GROUPS.values() for row in rows if row.further)

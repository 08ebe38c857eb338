"""Shared memory and single copies where the system grants them and where it does not; signals and forks."""

import functools
import json
import os
import textwrap
from pathlib import Path

import pytest
from harness import run_script
from harness.data import KIB, MIB

PRELUDE = """
import contextlib, ctypes, errno, json, mmap, os, platform, signal, struct, sys
from pathlib import Path
import numpy as np
from harness.data import MIB, SHORT_AND_LONG, assert_same, noise
import ompi_py

libc = ctypes.CDLL(None, use_errno=True)

def engine():
    return ompi_py.stats()["engine"]

def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, inode, *name = line.split(maxsplit=5)
        yield range(*(int(bound, 16) for bound in span.split("-"))), inode, "".join(name)
"""
START = """
from ompi_py import MPI
world = MPI.COMM_WORLD
native = ompi_py.native(world)
rank, size = world.rank, world.size
right, left = (rank + 1) % size, (rank - 1) % size
"""


def run(*parts, ranks=2, **mca):
    """Run a program given in parts. Returns the JSON that each rank printed, and the result."""
    result = run_script("".join(map(textwrap.dedent, (PRELUDE, *parts))), ranks, mca=mca).check()
    return [json.loads(text) for text in result.stdout], result


USE_EVERYTHING = """
from oshmem_py import shmem
from ompi_py.runtime.startup import running

for length in SHORT_AND_LONG:
    target, incoming = shmem.zeros(length, np.uint8), np.empty(length, np.uint8)
    for distance in range(size):
        dest, source = (rank + distance) % size, (rank - distance) % size
        world.Sendrecv(noise(length, rank), dest, recvbuf=incoming, source=source)
        assert_same(incoming, noise(length, source))
        shmem.put(target, noise(length, rank), dest)
        shmem.barrier_all()
        assert_same(target, noise(length, source))
        world.Barrier()

addresses = running().node.segment.address, target.ctypes.data
print(json.dumps({
    "component": engine()["segment"],
    "neighbours": [peer for peer, vc in ompi_py.stats()["peers"].items() if vc["transport"] != "mpi"],
    "segments": [(inode, name) for span, inode, name in mappings() for at in addresses if at in span],
    "descriptors": [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()],
}))
"""
SEGMENT_NAMES = {"memfd": "/memfd:ompi-py-", "posix": "/dev/shm/ompi-py-", "sysv": "/SYSV"}


def assert_served_by(component, reports):
    system_v = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    for report in reports:
        assert report["component"] == component
        assert report["neighbours"] == list(range(len(reports)))
        assert len(report["segments"]) == 2  # The channel's and the heap's.
        for inode, name in report["segments"]:
            assert name.startswith(SEGMENT_NAMES[component])
            assert name.endswith(" (deleted)"), "it would outlive a job that is killed"
            assert not (component == "sysv" and inode in system_v)
        assert not [path for path in report["descriptors"] if path.startswith(tuple(SEGMENT_NAMES.values()))]


@pytest.mark.parametrize("component", SEGMENT_NAMES)
def test_a_segment_component_carries_everything_and_leaves_nothing(component):
    reports, _ = run(START, USE_EVERYTHING, ranks=3, segment=component)
    assert_served_by(component, reports)


SABOTAGE = """
from mpi4py import MPI
from ompi_py.channel.backing import BACKINGS
from ompi_py.channel.segment import map_anonymous

def refuse(*arguments):
    raise PermissionError(errno.EPERM, "refused by the test")

def replace(components=tuple(BACKINGS), **functions):
    for name in components:
        BACKINGS[name] = BACKINGS[name]._replace(**functions)

rank = MPI.COMM_WORLD.rank
"""


@pytest.mark.parametrize(
    ("sabotage", "component"),
    [
        ("os.memfd_create = refuse", "posix"),
        ("if rank == 1: replace(['memfd'], attach=refuse)", "posix"),
        ("del os.memfd_create; replace(['posix'], create=refuse)", "sysv"),
    ],
    ids=["memfd_refused", "one_rank_cannot_attach_memfd", "only_sysv"],
)
def test_the_next_segment_component_steps_in_silently(sabotage, component):
    reports, result = run(SABOTAGE, sabotage, START, USE_EVERYTHING)
    assert_served_by(component, reports)
    assert result.stderr == ["", ""]


TWO_CONTAINERS = """
side = str(rank % 2)
for name, real in list(BACKINGS.items()):
    @contextlib.contextmanager
    def create(size, real=real):
        with real.create(size) as (segment, locator):
            yield segment, side + locator

    def attach(locator, size, real=real):
        return real.attach(locator[1:], size) if locator[0] == side else refuse()

    replace([name], create=create, attach=attach)
"""


@pytest.mark.parametrize(
    ("sabotage", "nodes", "reason"),
    [
        (TWO_CONTAINERS, [[0, 2], [1, 3]], "refused by the test"),
        ("if rank == 1: replace(attach=lambda _, size: map_anonymous(size))", [[0, 2], [1]], "another one"),
        ("replace(create=refuse)", [[0], [1]], "refused by the test"),
    ],
    ids=["two_containers", "attaches_to_other_memory", "no_shared_memory"],
)
def test_ranks_that_cannot_share_a_segment_are_on_different_nodes(sabotage, nodes, reason):
    reports, result = run(SABOTAGE, sabotage, START, USE_EVERYTHING, ranks=sum(map(len, nodes)))
    for node in nodes:
        assert [reports[rank]["neighbours"] for rank in node] == [node] * len(node)
    assert "will be reached through MPI" in result.stderr[0]
    assert reason in result.stderr[0]


def test_shared_memory_follows_the_ranks_and_the_pairs_that_talk():
    body = """
    def touched(wanted=lambda span: True):
        native.Barrier()
        total = 0
        for span, _, name in mappings():
            if name.startswith("/memfd:ompi-py-") and wanted(span):
                pages = ctypes.create_string_buffer(len(span) // mmap.PAGESIZE)
                assert libc.mincore(ctypes.c_void_p(span.start), ctypes.c_size_t(len(span)), pages) == 0
                total += mmap.PAGESIZE * sum(page & 1 for page in pages.raw)
        native.Barrier()
        return total

    from ompi_py.runtime.startup import running
    channel_at_start = touched(lambda span: running().node.segment.address in span)
    incoming, outgoing = np.empty((size, MIB), np.uint8), [noise(MIB, rank, peer) for peer in range(size)]
    requests = [world.Irecv(incoming[peer], peer) for peer in range(size)]
    MPI.Request.Waitall(requests + [world.Isend(outgoing[peer], peer) for peer in range(size)])
    for peer in range(size):
        assert_same(incoming[peer], noise(MIB, peer, rank))
    print(json.dumps([channel_at_start // mmap.PAGESIZE, touched(), engine()["cells_touched"]]))
    """
    ranks, pairs = 8, 8 * 7 // 2
    reports, _ = run(START, body, ranks=ranks, segment="memfd", btl_shm_single_copy="never")
    pages_at_start, touched, _ = reports[0]
    in_cells = 32 * KIB * sum(cells for _, _, cells in reports)
    assert pages_at_start <= ranks
    assert 0 < in_cells < touched <= ranks * 3 * MIB + pairs * 16 * KIB


@functools.cache
def ranks_may_read_each_other():
    body = """
    word, copy = np.array([1]), np.array([0])
    pid, address = native.allgather((os.getpid(), word.ctypes.data))[right]
    local, remote = (struct.pack("PN", at, word.nbytes) for at in (copy.ctypes.data, address))
    one = ctypes.c_ulong(1)
    libc.process_vm_readv(pid, local, one, remote, one, ctypes.c_ulong(0))
    native.Barrier()
    print(copy[0])
    """
    return all(run(START, body)[0])


def require_single_copy():
    if not ranks_may_read_each_other():
        pytest.skip("this system forbids process_vm_readv between ranks")


FAILING_READS = """
def fail_reads(error, writes_instead=False):
    # A seccomp filter, on all this rank's threads, under which process_vm_readv gives the error.
    seccomp, readv = {"x86_64": (317, 310), "aarch64": (277, 270)}.get(platform.machine(), (-1, 0))
    LOAD, JUMP_IF_EQUAL, RETURN, ERRNO, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    NO_NEW_PRIVS, SET_MODE_FILTER, TSYNC = 38, 1, 1
    rules = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, readv + writes_instead),
        (RETURN, 0, 0, ERRNO | error),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    libc.prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return libc.syscall(*map(ctypes.c_long, (seccomp, SET_MODE_FILTER, TSYNC)), program) == 0

def exchange(seed):
    before, incoming = engine(), np.empty(MIB, np.uint8)
    native.Barrier()
    world.Sendrecv(noise(MIB, rank, seed), right, recvbuf=incoming, source=left)
    assert_same(incoming, noise(MIB, left, seed))
    return [engine()[name] - before[name] for name in ("single_copies", "single_copy_failures")]
"""


def failures_per_message(error, has_worked, **mca):
    """Make single copies fail with `error`, and count the attempts for each of three long messages."""
    if has_worked:
        require_single_copy()
    body = f"""
    if {has_worked}:
        assert exchange(0) == [1, 0]
    is_filtered = all(native.allgather(fail_reads(errno.{error})))
    print(json.dumps([exchange(seed) for seed in (1, 2, 3)] if is_filtered else None))
    """
    reports, result = run(START, FAILING_READS, body, pml="ob1", btl_shm_single_copy="always", **mca)
    if reports[0] is None:
        pytest.skip("this system does not let a process put a seccomp filter on itself")
    assert result.stderr == ["", ""]
    assert reports[0] == reports[1]
    copies, failures = zip(*reports[0], strict=True)
    assert not any(copies)
    return list(failures)


@pytest.mark.parametrize("has_worked", [False, True], ids=["from_the_start", "later"])
def test_a_refused_single_copy_is_dropped_silently_and_for_good(has_worked):
    assert failures_per_message("EPERM", has_worked) == [1, 0, 0]


@pytest.mark.parametrize(("has_worked", "limit"), [(True, 1), (True, 7), (False, 3)])
def test_a_failing_single_copy_is_retried_up_to_the_limit_for_each_message(has_worked, limit):
    assert failures_per_message("ENOMEM", has_worked, pml_rdma_put_retries_limit=limit) == [limit] * 3


SHARED_COPIES = """
if not all(native.allgather({filters})):
    print("null")
    sys.exit()
LONG, LENGTHS = 5 * MIB + 1, range(150_001, 1_500_000, 50_001)
if rank == 0:
    world.Send(noise(LONG, 1), 1)
    pushed = engine()["pushed_bytes"]
    world.Send(noise(2 * LONG, 2), 1)
    world.send(noise(LONG, 3), 1)
    MPI.Request.Waitall([world.Isend(noise(length, length), 1) for length in LENGTHS])
    print(pushed / LONG)
else:
    room = np.zeros(LONG + 2, np.uint8)
    world.Recv(room[1:-1], 0)
    assert_same(room, np.pad(noise(LONG, 1), 1))
    try:
        world.Recv(room[1:-1], 0)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_TRUNCATE
    assert_same(room, np.pad(noise(2 * LONG, 2)[:LONG], 1))
    assert_same(world.recv(), noise(LONG, 3))
    rooms = [np.zeros(length, np.uint8) for length in LENGTHS]
    MPI.Request.Waitall([world.Irecv(room, 0) for room in rooms])
    for room in rooms:
        assert_same(room, noise(room.size, room.size))
    print(0)
"""


@pytest.mark.parametrize(
    ("filters", "share"),
    [
        ("True", 0.5),
        ("rank == 0 or fail_reads(errno.EPERM)", 0.5),
        ("rank == 0 or fail_reads(errno.ENOMEM)", 0.5),
        ("fail_reads(errno.EPERM, writes_instead=True)", 0),
        ("fail_reads(errno.EPERM)", 0),
    ],
    ids=["allowed", "pull_refused", "pull_fails", "push_refused", "all_refused"],
)
def test_the_copy_of_a_very_long_message_is_shared_as_far_as_the_system_allows(filters, share):
    require_single_copy()
    reports, result = run(START, FAILING_READS, SHARED_COPIES.format(filters=filters), pml="ob1")
    if reports[0] is None:
        pytest.skip("this system does not let a process put a seccomp filter on itself")
    assert (reports[0], result.stderr) == (pytest.approx(share, abs=0.01), ["", ""])


def test_a_run_of_long_exchanges_stays_whole_as_the_ranks_change_their_way_of_copying():
    body = """
    data = [noise(2 * MIB, seed) for seed in range(size)]
    for step in range(600):  # Each rank judges its copies after some 200.
        spans = [slice(step + part, step + 100_000 * (1 + step % 7)) for part in range(1 + step % 5)]
        rooms = [np.zeros_like(data[left][span]) for span in spans]
        requests = [world.Irecv(room, left) for room in rooms]
        MPI.Request.Waitall(requests + [world.Isend(data[rank][span], right) for span in spans])
        for room, span in zip(rooms, spans):
            assert_same(room, data[left][span])
    print(engine()["requests_in_use"])
    """
    assert run(START, body)[0] == [0, 0]


ON_ONE_CPU = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"


@pytest.mark.parametrize(("overlaps", "share"), [(True, 1), (False, 0)])
def test_ranks_that_share_a_cpu_copy_a_long_exchange_once_though_one_side_ends_first(overlaps, share):
    require_single_copy()
    body = f"""
    outgoing, incoming = noise(2 * MIB, rank), np.zeros(2 * MIB, np.uint8)
    if rank == 0:
        early = world.Irecv(incoming, 1) if {overlaps} else None
        world.Send(outgoing, 1)
        (early or world.Irecv(incoming, 1)).Wait()
    else:
        world.Recv(incoming, 0)
        world.Send(outgoing, 0)
    assert_same(incoming, noise(2 * MIB, left))
    print(engine()["single_copy_bytes"] / incoming.size)
    """
    assert run(ON_ONE_CPU, START, body, pml="ob1")[0] == pytest.approx([share, 0], abs=0.01)


@pytest.mark.parametrize(("ranks", "cells"), [(2, {48}), (3, {1, 2})])
def test_over_two_ranks_to_a_cpu_reuse_their_cells_before_they_touch_more(ranks, cells):
    body = """
    token = noise(16_000) if rank == 0 else np.zeros(16_000, np.uint8)
    for _ in range(200):
        if rank == 0:
            world.Send(token, right)
        world.Recv(token, left)
        if rank != 0:
            world.Send(token, right)
    assert_same(token, noise(16_000))
    print(engine()["cells_touched"])
    """
    reports, _ = run(ON_ONE_CPU, START, body, ranks=ranks, pml="ob1", pml_send_pipeline_depth=2)
    assert set(reports) <= cells


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_an_interrupt_withdraws_an_unmatched_receive(ranks_per_node):
    body = """
    def interrupt_once_posted(*_):
        if engine()["requests_in_use"]:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    signal.signal(signal.SIGALRM, interrupt_once_posted)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    abandoned, later, seen = np.zeros(1, int), np.zeros(1, int), {}
    try:
        world.Recv(abandoned, left)
    except KeyboardInterrupt:
        seen["requests"] = engine()["requests_in_use"]
    native.Barrier()
    world.Send(np.array([7]), right)
    world.Recv(later, left)
    print(json.dumps(seen | {"abandoned": int(abandoned[0]), "later": int(later[0])}))
    """
    reports, _ = run(START, body, ranks_per_node=ranks_per_node)
    assert reports == [{"requests": 0, "abandoned": 0, "later": 7}] * 2


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_a_forked_child_cannot_communicate_and_its_exit_leaves_the_job_alone(ranks_per_node):
    body = """
    from oshmem_py import shmem

    word, incoming = shmem.zeros(1, int), np.zeros(1, int)
    request = world.Irecv(incoming, left)
    calls = {
        "Send": lambda: world.Send(np.array([-1]), right),
        "Isend": lambda: world.Isend(np.array([-1]), right),
        "Recv": lambda: world.Recv(incoming, left),
        "Wait": request.Wait,
        "Barrier": world.Barrier,
        "Allreduce": lambda: world.Allreduce(MPI.IN_PLACE, incoming),
        "put": lambda: shmem.put(word, np.array([-1]), right),
        "atomic_add": lambda: shmem.atomic_add(word, -1, right),
        "barrier_all": shmem.barrier_all,
    }
    child = os.fork()
    if child == 0:
        errors = dict.fromkeys(calls, "")
        for name, call in calls.items():
            try:
                call()
            except RuntimeError as error:
                errors[name] = str(error)
        Path(f"child-{rank}").write_text(json.dumps(errors))
        sys.exit()
    status = os.waitpid(child, 0)[1]

    native.Barrier()
    world.Send(np.array([7]), right)
    request.Wait()
    shmem.atomic_add(word, 8, right)
    shmem.barrier_all()
    errors = json.loads(Path(f"child-{rank}").read_text())
    print(json.dumps([status, int(incoming[0]), int(word[0]), errors]))
    """
    reports, _ = run(START, body, ranks_per_node=ranks_per_node)
    for status, received, word, errors in reports:
        assert (status, received, word) == (0, 7, 8)
        for call, error in errors.items():
            assert error.startswith(f"{call}() on "), call
            assert "this process is a forked child" in error

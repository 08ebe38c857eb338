"""Jobs whose nodes are joined by a real network stack: TCP on loopback, and two hosts."""

import json
from pathlib import Path

import pytest
from harness import launchers, run_python, run_script
from harness.hosts import two_hosts

SCRIPT = """
    import json, socket
    import numpy as np
    import ompi_py
    from ompi_py import MPI
    from oshmem_py import shmem
    from harness.absence import Absence
    from harness.data import SIZES, assert_same, noise

    world = MPI.COMM_WORLD
    rank, ranks = world.rank, range(world.size)
    for size in SIZES:
        incoming = np.zeros((world.size, size), np.uint8)
        requests = [world.Isend(noise(size, rank, peer), peer) for peer in ranks]
        requests += [world.Irecv(incoming[peer], peer) for peer in ranks]
        MPI.Request.Waitall(requests)
        assert_same(incoming, [noise(size, peer, rank) for peer in ranks])
    total = np.array([rank + 1])
    world.Allreduce(MPI.IN_PLACE, total)
    assert total[0] == sum(ranks) + world.size

    rows, counter = shmem.zeros((world.size, max(SIZES)), np.uint8), shmem.zeros(1, int)
    for pe in ranks:
        shmem.put(rows[rank], noise(max(SIZES), rank), pe)
        shmem.atomic_add(counter, rank + 1, pe)
    shmem.barrier_all()
    assert_same(rows, [noise(max(SIZES), pe) for pe in ranks])
    assert counter[0] == total[0]

    absence = Absence("absence", hold_gil=True)
    if rank == 1:
        absence.stay_away()
    elif rank == ranks[-1]:
        fetched = np.zeros_like(rows)
        with absence.while_away():
            shmem.get(fetched, rows, 1)
        assert_same(fetched, rows)
    shmem.barrier_all()
    shmem.sum_reduce(counter, counter)
    assert counter[0] == total[0] * world.size

    peers = ompi_py.stats()["peers"]
    print(json.dumps([socket.gethostname(), [peers[peer]["transport"] for peer in ranks]]))
"""


def run(launcher, **mca):
    """The ranks' host names, and each rank's transport to each other."""
    result = run_script(SCRIPT, 3, launcher=launcher, mca=mca).check()
    return zip(*map(json.loads, result.stdout), strict=True)


def test_tcp_on_loopback():
    # MPICH deals the ranks out to two nodes in turn. Open MPI reports one node, so we split it ourselves.
    if launchers.is_open_mpi():
        _, transports = run(launchers.loopback_tcp(), ranks_per_node=2)
        assert transports == (["self", "shm", "mpi"], ["shm", "self", "mpi"], ["mpi", "mpi", "self"])
    else:
        _, transports = run(launchers.loopback_tcp())
        assert transports == (["self", "mpi", "shm"], ["mpi", "self", "mpi"], ["shm", "mpi", "self"])


@pytest.mark.unshared
@pytest.mark.parametrize(
    ("launcher", "mca"),
    [
        (launchers.shared_memory, {}),
        (launchers.shared_memory, {"ranks_per_node": 1}),
        (launchers.loopback_tcp, {"ranks_per_node": 1, "pml": "csum"}),
    ],
    ids=["one_node", "two_nodes", "tcp_with_checksums"],
)
def test_a_send_that_has_returned_needs_its_sender_no_more(launcher, mca):
    program = Path(__file__).with_name("programs") / "stop_after_sending.py"
    run_python([program], launcher=launcher(), mca=mca).check()


def test_two_hosts(tmp_path):
    with two_hosts(tmp_path, ranks_per_host=(2, 1)) as launcher:
        hosts, transports = run(launcher)
    assert hosts == ("host-a", "host-a", "host-b")
    assert transports == (["self", "shm", "mpi"], ["shm", "self", "mpi"], ["mpi", "mpi", "self"])

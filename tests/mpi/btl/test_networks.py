"""Jobs whose nodes are joined by a real network stack: TCP on loopback, and two hosts."""

import json
from pathlib import Path

import pytest
from harness import launchers, run_python
from harness.hosts import two_hosts

PROGRAMS = Path(__file__).with_name("programs")


def run(launcher, **mca):
    """The ranks' host names, and each rank's transport to each other."""
    result = run_python([PROGRAMS / "use_every_pair.py"], 3, launcher=launcher, mca=mca).check()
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
    run_python([PROGRAMS / "stop_after_sending.py"], launcher=launcher(), mca=mca).check()


def test_two_hosts(tmp_path):
    with two_hosts(tmp_path, ranks_per_host=(2, 1)) as launcher:
        hosts, transports = run(launcher)
    assert hosts == ("host-a", "host-a", "host-b")
    assert transports == (["self", "shm", "mpi"], ["shm", "self", "mpi"], ["mpi", "mpi", "self"])

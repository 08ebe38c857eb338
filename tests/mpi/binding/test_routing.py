"""Which imports and calls put a communicator on the engine, and when peers are wired."""

import json

import pytest
from harness import launchers, run_script

COUNT = """
def carried(comm):
    before = ompi_py.stats()["transports"]["self"]["messages_sent"]
    comm.Sendrecv(b"x", comm.rank, recvbuf=bytearray(1))
    return ompi_py.stats()["transports"]["self"]["messages_sent"] - before
"""


def test_the_bare_packages_start_nothing():
    script = "import sys, ompi_py, oshmem_py; print('mpi4py.MPI' in sys.modules)"
    assert run_script(script, 1).check().stdout == ["False\n"]


def test_every_name_of_mpi4py_is_there_and_is_the_same_object():
    script = """
        import mpi4py.MPI
        from ompi_py import MPI
        names = [name for name in dir(mpi4py.MPI) if not name.startswith("_")]
        print([name for name in names if not hasattr(MPI, name)])
        print([name for name in ("Comm", "Request", "Status", "Exception", "COMM_WORLD", "INT", "SUM")
               if getattr(MPI, name) is not getattr(mpi4py.MPI, name)])
    """
    assert run_script(script, 1).check().stdout == ["[]\n[]\n"]


def test_shmem_alone_routes_nothing_and_install_reaches_earlier_references():
    script = """
import ompi_py
from mpi4py import MPI
from oshmem_py import shmem
world = MPI.COMM_WORLD
print(carried(world), world.sendrecv("object", world.rank))
ompi_py.install()
ompi_py.install()
print(carried(world), carried(MPI.COMM_SELF), carried(MPI.Intracomm(world)))
"""
    assert run_script(COUNT + script).check().stdout == ["0 object\n1 1 1\n"] * 2


def test_accelerate_moves_one_communicator_only():
    script = """
import ompi_py
from mpi4py import MPI
fast = ompi_py.accelerate(MPI.COMM_WORLD.Dup())
print(carried(fast), carried(MPI.COMM_WORLD), carried(ompi_py.native(fast)))
"""
    assert run_script(COUNT + script).check().stdout == ["1 0 0\n"] * 2


def test_install_moves_comm_self_though_the_world_has_been_moved():
    script = """
import ompi_py
from mpi4py import MPI
ompi_py.accelerate(MPI.COMM_WORLD)
ompi_py.install()
MPI.COMM_SELF.sendrecv(None, 0)
print(ompi_py.stats()["transports"]["self"]["messages_sent"])
"""
    assert run_script(script).check().stdout == ["1\n"] * 2


def test_accelerate_alone_prints_the_steps_of_start_up_once():
    script = """
        import ompi_py
        from mpi4py import MPI
        ompi_py.accelerate(MPI.COMM_WORLD.Dup())
        ompi_py.accelerate(MPI.COMM_WORLD.Dup())
    """
    [printed] = run_script(script, 1, mca={"timing": "on"}).check().stderr
    assert [printed.count(step) for step in ("start MPI", "routing and coll", "total")] == [1, 1, 1]


def test_without_fast_reduce_objects_are_reduced_from_left_to_right():
    script = """
        import mpi4py
        mpi4py.rc.fast_reduce = False
        import ompi_py
        from ompi_py import MPI
        for comm in (MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD)):
            print(comm.allreduce(comm.rank, "({} {})".format), comm.reduce(comm.rank, "({} {})".format, 3))
    """
    nested = "(((0 1) 2) 3)"
    assert run_script(script, 4).check().stdout == [f"{nested} None\n" * 2] * 3 + [f"{nested} {nested}\n" * 2]


def wired_peers(mca, body="", configure=""):
    script = f"""
import json, ompi_py
{configure}
from ompi_py import MPI
world = MPI.COMM_WORLD
{body}
print(json.dumps([(peer, row["transport"]) for peer, row in ompi_py.stats()["peers"].items()]))
world.Ibarrier().Wait()  # shutdown may wire more peers
"""
    return [dict(json.loads(text)) for text in run_script(script, 3, mca=mca).check().stdout]


def test_peers_are_wired_on_first_use(layout):
    exchange = "if world.rank != 1: world.Sendrecv(b'x', 2 - world.rank, recvbuf=bytearray(1))"
    wired = wired_peers(layout.mca, exchange)
    assert [set(peers) - {rank} for rank, peers in enumerate(wired)] == [{2}, set(), {0}]


@pytest.mark.parametrize(
    ("mca", "configure"),
    [
        ({"preconnect": "on", "ranks_per_node": 2}, ""),
        ({}, "ompi_py.configure(preconnect=True, ranks_per_node=2)"),
    ],
    ids=["environment", "configure"],
)
def test_preconnect_wires_every_pair(mca, configure):
    assert wired_peers(mca, configure=configure) == [
        {0: "self", 1: "shm", 2: "mpi"},
        {0: "shm", 1: "self", 2: "mpi"},
        {0: "mpi", 1: "mpi", 2: "self"},
    ]


def test_plain_python_is_a_job_of_one_rank():
    script = """
        from ompi_py import MPI
        from oshmem_py import shmem
        text, word = bytearray(2), shmem.full(1, 41)
        MPI.COMM_WORLD.Sendrecv(b"ok", 0, recvbuf=text)
        shmem.atomic_inc(word, 0)
        print(MPI.COMM_WORLD.size, shmem.n_pes(), text.decode(), shmem.atomic_fetch(word, 0))
    """
    assert run_script(script, 1, launcher=launchers.plain_python()).check().stdout == ["1 1 ok 42\n"]

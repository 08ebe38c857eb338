"""Which imports and calls put a communicator on the engine, and when peers are wired."""

import json
from pathlib import Path

import pytest
from harness import launchers, run_python, run_script

PROGRAMS = Path(__file__).with_name("programs")


def test_the_bare_packages_start_nothing():
    script = "import sys, ompi_py, oshmem_py; print('mpi4py.MPI' in sys.modules)"
    assert run_script(script, 1).check().stdout == ["False\n"]


def test_every_name_of_mpi4py_is_there_and_is_the_same_object():
    assert run_python([PROGRAMS / "every_name.py"], 1).check().stdout == ["[]\n[]\n"]


def test_shmem_alone_routes_nothing_and_install_reaches_earlier_references():
    assert run_python([PROGRAMS / "install_late.py"]).check().stdout == ["0 object\n1 1 1\n"] * 2


def test_accelerate_moves_one_communicator_only():
    assert run_python([PROGRAMS / "accelerate_one.py"]).check().stdout == ["1 0 0\n"] * 2


def test_install_moves_comm_self_though_the_world_has_been_moved():
    assert run_python([PROGRAMS / "accelerate_then_install.py"]).check().stdout == ["1\n"] * 2


def test_accelerate_alone_prints_the_steps_of_start_up_once():
    [printed] = run_python([PROGRAMS / "accelerate_twice.py"], 1, mca={"timing": "on"}).check().stderr
    assert [printed.count(step) for step in ("start MPI", "routing and coll", "total")] == [1, 1, 1]


def test_without_fast_reduce_objects_are_reduced_from_left_to_right():
    nested = "(((0 1) 2) 3)"
    result = run_python([PROGRAMS / "slow_reduce.py"], 4)
    assert result.check().stdout == [f"{nested} None\n" * 2] * 3 + [f"{nested} {nested}\n" * 2]


def wired_peers(mca, *steps):
    return [
        dict(json.loads(text))
        for text in run_python([PROGRAMS / "wired_peers.py", *steps], 3, mca=mca).check().stdout
    ]


def test_peers_are_wired_on_first_use(layout):
    wired = wired_peers(layout.mca, "exchange")
    assert [set(peers) - {rank} for rank, peers in enumerate(wired)] == [{2}, set(), {0}]


@pytest.mark.parametrize(
    ("mca", "steps"),
    [
        ({"preconnect": "on", "ranks_per_node": 2}, []),
        ({}, ["configure"]),
    ],
    ids=["environment", "configure"],
)
def test_preconnect_wires_every_pair(mca, steps):
    assert wired_peers(mca, *steps) == [
        {0: "self", 1: "shm", 2: "mpi"},
        {0: "shm", 1: "self", 2: "mpi"},
        {0: "mpi", 1: "mpi", 2: "self"},
    ]


def test_plain_python_is_a_job_of_one_rank():
    result = run_python([PROGRAMS / "one_rank.py"], 1, launcher=launchers.plain_python())
    assert result.check().stdout == ["1 1 ok 42\n"]

"""Whoever starts MPI, and in whatever way, the engine starts on it and it is finalized exactly once."""

from pathlib import Path

import pytest
from harness import run_python

PROGRAMS = Path(__file__).with_name("programs") / "startup"
ACROSS_NODES = {"ranks_per_node": 1}


def test_an_mpi_that_compiled_code_started_is_left_for_it_to_finalize():
    assert run_python([PROGRAMS / "started_from_c.py"]).check().stdout == ["met\n"] * 2


@pytest.mark.parametrize("first", ["ours_first", "mpi4py_first"])
def test_an_mpi_that_shmem_had_to_start_serves_peers_to_the_end(first):
    result = run_python([PROGRAMS / "started_by_shmem.py", first], mca=ACROSS_NODES)
    assert result.check().stdout == ["", "7\n"]


def test_init_by_hand_keeps_progress_between_nodes():
    run_python([PROGRAMS / "init_by_hand.py"], mca=ACROSS_NODES).check()


def run_with_one_low_level(**mca):
    program = PROGRAMS / "low_thread_level.py"
    return run_python([program], 3, mca=mca, rank_env={2: {"LEVEL": "funneled"}}).check()


def test_one_low_thread_level_between_nodes_leaves_all_ranks_native_and_is_said_once():
    result = run_with_one_low_level(ranks_per_node=2, pml="ob1")
    assert result.stdout == ["0\n"] * 3
    assert [text.count("communicators stay on the MPI library") for text in result.stderr] == [1, 0, 0]


def test_a_low_thread_level_between_nodes_refuses_checksums():
    for text in run_with_one_low_level(ranks_per_node=2, pml="csum").stdout:
        assert "pml=csum (environment OMPI_PY_MCA_pml) needs MPI at THREAD_MULTIPLE" in text


def test_a_low_thread_level_on_one_node_keeps_the_engine():
    result = run_with_one_low_level()
    assert int(result.stdout[0]) >= 2
    assert "THREAD_MULTIPLE" not in result.stderr[0]


def test_at_a_low_thread_level_openshmem_is_served_while_the_program_waits_in_mpi4py():
    program = PROGRAMS / "shmem_beside_native_waits.py"
    assert run_python([program], mca={**ACROSS_NODES, "pml": "ob1"}).check().stdout == ["True\n"] * 2


def test_a_low_thread_level_between_nodes_warns_and_as_an_error_stops_every_rank():
    for text in run_python([PROGRAMS / "warning_as_error.py"], mca=ACROSS_NODES).check().stdout:
        assert "'progress thread'" in text and "below THREAD_MULTIPLE" in text


@pytest.mark.parametrize("order", [("MPI", "shmem"), ("shmem", "MPI")], ids="-".join)
def test_the_two_libraries_are_cleaned_up_in_either_order(order):
    result = run_python([PROGRAMS / "finalize_both.py", *order], mca=ACROSS_NODES)
    assert result.check().stdout == ["10.0 True\n"] * 2


def test_a_lone_rank_without_btl_self_stays_inside_its_segment():
    assert run_python([PROGRAMS / "to_itself.py"], 1, mca={"btl": "^self"}).check().stdout == ["shm 0\n"]


def test_a_fatal_error_handler_still_shows_the_cause():
    result = run_python([PROGRAMS / "fatal_errors.py"], 1)
    assert result.status != 0 and result.stdout == [""]
    assert "Send() on rank 0: dest 5" in result.stderr[0]

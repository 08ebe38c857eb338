"""The memory of messages that come before their receives: bounded, given back, and no cause of deadlock."""

import os
from pathlib import Path

import pytest
from harness import Layout, run_python

PROGRAM = Path(__file__).parent / "programs" / "early_messages.py"
LAYOUTS = [Layout(2), Layout(2, ranks_per_node=1), Layout(2, pml="csum")]
with_plain_malloc = pytest.mark.skipif(
    "ASAN_OPTIONS" in os.environ, reason="the sanitizer keeps freed memory"
)


@with_plain_malloc
def test_their_memory_goes_back_once_they_are_received():
    run_python([PROGRAM, "returned"]).check()


@with_plain_malloc
@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
def test_senders_are_held_back_when_memory_is_short(layout):
    run_python([PROGRAM, "short_of_memory"], mca=layout.mca).check()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.slow
def test_the_limit_gives_way_to_a_receiver_that_waits_polls_or_is_in_native_mpi(layout):
    run_python([PROGRAM, "no_deadlock"], mca=layout.mca | {"pml_unexpected_total": "4M"}).check()


@pytest.mark.slow
def test_the_limit_holds_for_a_receiver_that_computes():
    run_python([PROGRAM, "held_while_computing"], mca={"pml_unexpected_total": "4M"}).check()

"""Collectives that cannot end, since a rank has gone or stays away: PeerError, Ctrl-C and WaitTimeout."""

from pathlib import Path

import pytest
from harness import Layout, run_python

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize(
    ("path", "mca"),
    [("segments", {}), ("messages", {}), ("messages", {"ranks_per_node": 1}), ("messages", {"pml": "csum"})],
    ids=["segments", "messages", "two_nodes", "csum"],
)
def test_every_collective_and_constructor_raises_for_a_rank_that_has_gone(path, mca):
    assert run_python([PROGRAMS / "gone_rank.py", path], mca=mca).check().stdout == ["", "done\n"]


@pytest.mark.parametrize("layout", [Layout(4), Layout(4, ranks_per_node=2)], ids=str)
def test_so_does_a_rank_that_needs_it_only_through_another(layout):
    result = run_python([PROGRAMS / "survivors.py"], layout.ranks, mca=layout.mca)
    assert result.check().stdout == ["done\n"] * 3 + [""]


@pytest.mark.parametrize("ranks_per_node", [2, 1])
@pytest.mark.parametrize("cause", ["ctrl_c", "time_out"])
def test_an_interrupted_call_is_over_but_a_request_lives_on(cause, ranks_per_node):
    impatient = {0: {"OMPI_PY_MCA_wait_timeout": "100 ms"}} if cause == "time_out" else {}
    arguments, mca = [PROGRAMS / "interrupted_calls.py", cause], {"ranks_per_node": ranks_per_node}
    assert run_python(arguments, mca=mca, rank_env=impatient).check().stdout == ["done\n"] * 2


def test_a_part_that_comes_after_a_link_has_failed_lands_in_no_freed_memory():
    faulty = {2: {"OMPI_PY_MCA_btl_fault_rate": "1", "OMPI_PY_MCA_btl_fault_kind": "bit"}}
    result = run_python([PROGRAMS / "failed_link.py"], 3, mca={"pml": "csum"}, rank_env=faulty)
    assert result.stdout[0] == "the buffer is kept\n", result

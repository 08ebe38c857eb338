"""No collective stops at 2**31, on any MPI."""

from pathlib import Path

import pytest
from harness import Layout, run_python
from harness.memory import skip_without_memory

PROGRAM = Path(__file__).with_name("programs") / "huge_collectives.py"


@pytest.mark.slow
@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1)], ids=str)
def test_more_than_two_gibibytes_arrive_whole(layout):
    skip_without_memory(gibibytes=9)
    result = run_python([PROGRAM], layout.ranks, mca=layout.mca, time_limit=300)
    assert result.check().stdout == ["done\n"] * 2

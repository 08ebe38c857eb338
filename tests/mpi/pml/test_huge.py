"""A buffer and an object of 2.1 GiB, where `int` counts and a single `process_vm_readv` both stop short."""

from pathlib import Path

import pytest
from harness import Layout, run_python
from harness.memory import skip_without_memory

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.slow
@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1)], ids=str)
def test_it_arrives_whole(layout):
    skip_without_memory(gibibytes=9)
    result = run_python([PROGRAMS / "huge_messages.py"], layout.ranks, mca=layout.mca, time_limit=180)
    assert result.check().stdout[1] == "True\n"

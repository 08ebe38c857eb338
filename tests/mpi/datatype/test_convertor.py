"""The convertor gives the right bytes from any position, in memory that does not grow with the data."""

from pathlib import Path

import pytest
from harness import Layout, run_for_json, run_python

HERE = Path(__file__).parent


def test_random_datatypes_and_views_agree_with_mpi_and_numpy_at_every_boundary(build_probe):
    arguments = [HERE / "programs/every_boundary.py", build_probe(HERE / "convertor_probe.pyx"), "300"]
    assert run_python(arguments, 1).check().stdout == ["done\n"]


@pytest.mark.parametrize(
    "layout", [Layout(1), Layout(2), Layout(2, pml="csum"), Layout(2, ranks_per_node=1)], ids=str
)
def test_no_call_makes_a_packed_copy(layout):
    for growth in run_for_json([HERE / "programs/peak_memory.py"], layout.ranks, **layout.mca)[0]:
        assert max(growth.values()) < 12, growth  # In MiB, of the 64 that each call moves.

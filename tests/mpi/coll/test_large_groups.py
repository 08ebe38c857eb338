"""The algorithms that only groups of more than 32 ranks use give the right answers."""

from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAM = Path(__file__).with_name("programs") / "large_group.py"
RANKS = 35


@pytest.mark.slow
@pytest.mark.parametrize(
    "mca", [{}, {"ranks_per_node": 8, "coll": "^native"}], ids=["one_node", "five_nodes"]
)
def test_every_collective_gives_what_mpi_gives(mca):
    result = run_python([PROGRAM], RANKS, mca=mca, env=launchers.napping(RANKS), time_limit=300)
    assert result.check().stdout == ["done\n"] * RANKS

from pathlib import Path

import pytest
from harness import run_python

PROGRAM = Path(__file__).with_name("programs") / "await_gone_rank.py"


@pytest.mark.parametrize("mca", [{}, {"ranks_per_node": 1}], ids=str)
@pytest.mark.parametrize(
    ("fate", "words"), [("exits", "rank 1 has exited"), ("fails", "ValueError: bad input")]
)
def test_a_rank_that_has_gone_raises_peer_error_through_the_await(fate, words, mca):
    result = run_python([PROGRAM, fate], mca=mca)
    lines = result.stdout[0].splitlines()
    assert [line.partition(":")[0] for line in lines] == ["receive", "any source", "send", "collective"], (
        result
    )
    assert all(words in line for line in lines), result

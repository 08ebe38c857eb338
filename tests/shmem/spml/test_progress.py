"""Below THREAD_MULTIPLE no helper serves other nodes, so each call that a program may poll with has to."""

from pathlib import Path

import pytest
from harness import run_python

PROGRAMS = Path(__file__).with_name("programs")


def test_polling_calls_bring_in_what_another_node_sends():
    result = run_python([PROGRAMS / "polling_calls.py"], mca={"ranks_per_node": 1})
    assert result.check().stdout == ["FUNNELED 2 1\n"] * 2


@pytest.mark.parametrize("level", ["multiple", "funneled"])
def test_a_burst_arrives_though_its_pe_exits(level):
    result = run_python(
        [PROGRAMS / "leave_after_a_burst.py"],
        mca={"ranks_per_node": 1},
        env={"MPI4PY_RC_THREAD_LEVEL": level},
    )
    assert result.check().stdout == ["", "1000\n"]

"""Below THREAD_MULTIPLE no helper serves other nodes, so each call that a program may poll with has to."""

from pathlib import Path

from harness import run_python

PROGRAMS = Path(__file__).with_name("programs")


def test_polling_calls_bring_in_what_another_node_sends():
    result = run_python([PROGRAMS / "polling_calls.py"], mca={"ranks_per_node": 1})
    assert result.check().stdout == ["FUNNELED 2 1\n"] * 2

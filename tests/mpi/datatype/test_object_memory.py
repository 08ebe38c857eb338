"""Long arrays in objects cost a blocking sender no copy, and the receiver only the memory of the result."""

import json
from pathlib import Path

import pytest
from harness.jobs import run_python
from harness.threads import IS_FREE_THREADED

PROGRAM = Path(__file__).parent / "programs" / "object_memory.py"
WANTED = {"send": [0, 128], "isend": [128, 128], "bcast": [128, 128], "scatter": [0, 128], "kept": [48, 48]}


@pytest.mark.skipif(IS_FREE_THREADED, reason="this Python has an allocator of its own")
@pytest.mark.parametrize("mca", [{}, {"ranks_per_node": 1}, {"pml": "csum"}], ids=str)
def test_the_memory_of_each_call(mca):
    found = json.loads(run_python([PROGRAM], mca=mca).check().stdout[0])
    assert found == {name: pytest.approx(wanted, abs=16) for name, wanted in WANTED.items()}


def test_python_with_an_allocator_of_its_own_gets_copies():
    found = json.loads(run_python(["-X", "dev", PROGRAM]).check().stdout[0])
    assert found["send"] == pytest.approx([0, 128 + 48], abs=16)

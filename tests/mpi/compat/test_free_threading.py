"""On Python without the GIL: it stays off, and no thread that is gone keeps the binding lock."""

from pathlib import Path

import pytest
from harness import run_python
from harness.threads import only_without_the_gil

PROGRAMS = Path(__file__).with_name("programs") / "free_threading"

pytestmark = only_without_the_gil


def test_importing_everything_leaves_the_gil_off():
    result = run_python([PROGRAMS / "import_everything.py"], 1).check()
    is_on, modules = result.stdout[0].split()
    assert (is_on, result.stderr[0]) == ("False", "")
    assert int(modules) > 100


@pytest.mark.parametrize("event", ["exit", "fork"])
def test_threads_that_compete_for_the_lock_hold_up_neither_the_end_nor_a_child(event):
    run_python([PROGRAMS / "contend.py", event], 1).check()


def test_a_thread_that_finds_the_lock_taken_does_not_yield_its_cpu_again_and_again():
    """CPython's own way to wait yields 40 times."""
    assert int(run_python([PROGRAMS / "share_one_cpu.py"], 1).check().stdout[0]) < 200

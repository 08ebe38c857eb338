"""Runs tests under mpiexec.

A test that needs a job of its own calls `run_python`, on a file in `programs/` beside it. Tests that can
share a job go in a file named `cases_*.py`, an ordinary pytest module that every rank runs:

    LAYOUTS = [*EVERY_LAYOUT, Layout(3, btl="^shm")]  # optional; the file is launched once for each

    @pytest.mark.min_ranks(2)
    @pytest.mark.parametrize("size", [1, 4096])
    def test_something(comm, size): ...
"""

from harness.jobs import CHECKOUT, Job, Result, run_for_json, run_python, run_script
from harness.layouts import (
    ACTIVE_MESSAGES,
    CHECKED,
    EVERY_LAYOUT,
    FOUR_LAYOUTS,
    MESSAGE_VARIANTS,
    THREE_LAYOUTS,
    Layout,
    is_checked,
)

__all__ = [
    "ACTIVE_MESSAGES",
    "CHECKED",
    "CHECKOUT",
    "EVERY_LAYOUT",
    "FOUR_LAYOUTS",
    "MESSAGE_VARIANTS",
    "THREE_LAYOUTS",
    "Job",
    "Layout",
    "Result",
    "is_checked",
    "run_for_json",
    "run_python",
    "run_script",
]

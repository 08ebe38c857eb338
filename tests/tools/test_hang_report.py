"""What the harness shows of a job that has passed its time limit."""

import faulthandler
import time
from pathlib import Path

import pytest
from harness import Job, Result
from harness.jobs import TIME_LIMIT

PROGRAMS = Path(__file__).with_name("programs")

pytestmark = pytest.mark.unit

OTHER_FRAMES = """\
  File "/site-packages/ompi_py/runner.py", line 7 in run_pytest
  File "/usr/lib/python3.10/runpy.py", line 86 in _run_code
  File "<frozen runpy>", line 198 in _run_module_as_main
"""


def test_stacks_leave_out_the_frames_of_pytest_pluggy_and_runpy(tmp_path):
    with open(tmp_path / "stack", "w") as file:
        faulthandler.dump_traceback(file, all_threads=False)
    stack = (tmp_path / "stack").read_text() + OTHER_FRAMES
    report = str(Result(1, True, [""], [stack], ""))
    for name in ("/_pytest/", "/pluggy/", "/runpy.py", "<frozen runpy>"):
        assert name in stack and name not in report
    assert "in test_stacks_leave_out_the_frames" in report and "in run_pytest" in report


def test_a_rank_that_is_slow_to_abort_shows_its_stack_too():
    with Job([PROGRAMS / "slow_to_abort.py"], 2) as job:
        deadline = time.monotonic() + TIME_LIMIT
        while not (job.read("0.out") and job.read("1.out")):
            assert time.monotonic() < deadline, "the ranks did not start"
            time.sleep(0.01)
        result = job.wait(0)
    assert result.timed_out
    assert all(" in hang" in text for text in result.stderr), str(result)

"""What the harness shows of a job that has passed its time limit."""

import faulthandler
import time

import pytest
from harness import Job, Result
from harness.jobs import TIME_LIMIT

pytestmark = pytest.mark.unit

OTHER_FRAMES = """\
  File "/site-packages/ompi_py/runner.py", line 7 in run_pytest
  File "/usr/lib/python3.10/runpy.py", line 86 in _run_code
  File "<frozen runpy>", line 198 in _run_module_as_main
"""
SLOW_TO_ABORT = """
import os, signal, time
from pathlib import Path
from harness.jobs import note_library_files

def hang():
    is_slow = Path("1.pid").exists() and Path("1.pid").read_text().strip() == str(os.getpid())
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGABRT] * is_slow)
    from mpi4py import MPI  # Only now, so that its threads inherit the mask.
    note_library_files()
    print("ready")
    while signal.SIGABRT not in signal.sigpending():
        time.sleep(0.01)
    time.sleep(0.5)  # gives the launcher the time to kill us for the end of rank 0
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGABRT])

hang()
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
    with Job(["-c", SLOW_TO_ABORT], 2) as job:
        deadline = time.monotonic() + TIME_LIMIT
        while not (job.read("0.out") and job.read("1.out")):
            assert time.monotonic() < deadline, "the ranks did not start"
            time.sleep(0.01)
        result = job.wait(0)
    assert result.timed_out
    assert all(" in hang" in text for text in result.stderr), str(result)

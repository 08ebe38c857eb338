"""What the tests of the harness and of the conformance run share."""

import time

import pytest
from harness.jobs import TIME_LIMIT, Job


@pytest.fixture
def time_only_the_hang(monkeypatch):
    """After a call, a job's time limit runs only once it hangs, so that it cannot cut off a slow start."""
    wait = Job.wait

    def patch(has_begun=lambda job: (job.folder / "hanging").exists()):
        def wait_for_the_hang(job, time_limit, progress=lambda: None):
            until = time.monotonic() + TIME_LIMIT
            return wait(
                job, time_limit, lambda: progress() if has_begun(job) else min(time.monotonic(), until)
            )

        monkeypatch.setattr(Job, "wait", wait_for_the_hang)

    return patch

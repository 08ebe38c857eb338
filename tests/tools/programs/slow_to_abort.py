"""Hangs. Rank 1 holds SIGABRT back until after rank 0 has ended."""

import os
import signal
import time
from pathlib import Path

from harness.jobs import note_library_files


def hang():
    is_slow = Path("1.pid").exists() and Path("1.pid").read_text().strip() == str(os.getpid())
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGABRT] * is_slow)
    from mpi4py import MPI  # noqa: F401  # Only now, so that its threads inherit the mask.

    note_library_files()
    print("ready")
    while signal.SIGABRT not in signal.sigpending():
        time.sleep(0.01)
    time.sleep(0.5)  # gives the launcher the time to kill us for the end of rank 0
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGABRT])


hang()

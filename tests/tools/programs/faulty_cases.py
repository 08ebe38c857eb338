"""A file of cases that hang or end their job, and one that passes."""

import atexit
import os
import signal
import time

from mpi4py import MPI

comm = MPI.COMM_WORLD


def test_passes(layout):
    assert comm.size == layout.ranks


def test_hangs():
    if comm.rank:
        open("hanging", "w").close()
        time.sleep(3600)


def test_crashes():
    os.kill(os.getpid(), signal.SIGKILL)


def test_exits_quietly():
    os._exit(0)


def test_spoils_the_exit():
    atexit.register(os._exit, 3)

"""`no_mixing.py NAME`: long waits beside compiled code, with a message from Python left for later."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
from harness.solver import solver
from harness.started import native, rank, world

LONG = 8  # Seconds. Twice what a true alarm takes.
number, room = world.py2f(), np.zeros(1, "i")


def a_slow_sender():
    """Rank 0 stays in MPI, and rank 2 in a receive beside a native message that is not for it."""
    if rank == 0:
        solver.send_int(number, 1, 2, 8)
        assert solver.receive_int(number, 1, 5) == 7
    elif rank == 1:
        assert solver.rest(LONG) == 0
        solver.send_int(number, 7, 0, 5)
        world.Send(room, 2, 8)
    else:
        world.Recv(room, 1, 8)
        solver.receive_int(number, 0, 8)


def a_busy_solver():
    if rank < 2:
        assert solver.converse(native.py2f(), rank, LONG) > 1


def a_slow_thread():
    if rank == 1:
        threading.Thread(target=lambda: time.sleep(LONG) or native.Send(room, 0), daemon=True).start()
    if rank < 2:
        native.Recv(room, 1 - rank)
    if rank == 0:
        native.Send(room, 1)


def a_long_transfer():
    """MPI packs it in many small steps, each of which needs a turn from the rank in our barrier."""
    from mpi4py import MPI

    count = 8 << 20
    spec = np.zeros(2 * count), 1, MPI.DOUBLE.Create_vector(count, 1, 2).Commit()
    request = native.Irecv(spec, 0) if rank else native.Isend(spec, 1)
    if rank:
        request.Wait()
    world.Barrier()
    request.Wait()


def a_long_write():
    """The samples of rank 0's stack cut no system call short."""
    data, end = bytes(64 << 20), time.monotonic() + LONG / 3
    if rank == 0:
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader:
            while time.monotonic() < end:
                assert os.write(reader.stdin.fileno(), data) == len(data)


world.send("for later", (rank + 1) % world.size, 9)
globals()[sys.argv[1]]()
world.Barrier()
assert world.recv(tag=9) == "for later"

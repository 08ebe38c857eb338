"""Rank 0's frames go unacknowledged for twice as long as a lost link takes to fail, on links that are sound.

Rank 1 is stopped. Rank 2 holds the GIL, and its pool is too small for the messages.
"""

import os
import signal
import time

from harness.absence import Absence
from harness.stopping import await_stop

import ompi_py
from ompi_py import MPI

world = MPI.COMM_WORLD
pids = ompi_py.native(world).allgather(os.getpid())
absence = Absence("absence", hold_gil=True)
if world.rank == 0:
    await_stop(pids[1])
    with absence.while_away():
        sends = [world.isend(number, peer) for number in range(5) for peer in (1, 2)]
        time.sleep(4.2)
    os.kill(pids[1], signal.SIGCONT)
    MPI.Request.waitall(sends)
else:
    if world.rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    else:
        absence.stay_away()
    assert [world.recv(source=0) for _ in range(5)] == list(range(5))

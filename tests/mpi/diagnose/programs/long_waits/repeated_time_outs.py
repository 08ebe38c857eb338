"""Rank 1 sends at about the pace at which the receives of rank 0 time out."""

import time
from pathlib import Path

from start import rank, world

from ompi_py import WaitTimeout

if rank == 1:
    number = 0
    while number < 400 or not Path("timed out").exists():
        time.sleep(0.002 + number % 20 * 1e-5)
        world.send(number, 0)
        number += 1
    world.send(-number, 0)
else:
    received, timeouts = [], 0
    while not received or received[-1] >= 0:
        try:
            received.append(world.recv(source=1))
        except WaitTimeout:
            timeouts += bool(received)
            if timeouts == 20:
                Path("timed out").touch()
    assert received[:-1] == list(range(-received[-1]))

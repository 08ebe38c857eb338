"""Rank 0 waits. Rank 1 runs until there is a file `go`, and then waits in native MPI."""

import time
from pathlib import Path

from start import native, rank, room, world

if rank == 1:
    world.Send(room, 0, 8)
    pending = world.Irecv(room, 0, 5)
    print("ready")
    while not Path("go").exists():
        time.sleep(0.01)
    print("in native MPI")
    native.Recv(room, 0)
else:
    while not world.Iprobe(1):
        pass
    print("ready")
    world.Recv(room, 1, 7)

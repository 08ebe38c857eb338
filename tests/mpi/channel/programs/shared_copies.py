"""`shared_copies.py FILTER`: sends very long messages, and prints the share that the sender wrote."""

import errno
import sys

import numpy as np
from filters import fail_reads
from harness.data import MIB, assert_same, noise
from harness.observing import engine
from harness.started import native, rank, world

from ompi_py import MPI

FILTERS = {
    "allowed": lambda: True,
    "pull_refused": lambda: rank == 0 or fail_reads(errno.EPERM),
    "pull_fails": lambda: rank == 0 or fail_reads(errno.ENOMEM),
    "push_refused": lambda: fail_reads(errno.EPERM, writes_instead=True),
    "all_refused": lambda: fail_reads(errno.EPERM),
}

if not all(native.allgather(FILTERS[sys.argv[1]]())):
    print("null")
    sys.exit()
LONG, LENGTHS = 5 * MIB + 1, range(150_001, 1_500_000, 50_001)
if rank == 0:
    world.Send(noise(LONG, 1), 1)
    pushed = engine()["pushed_bytes"]
    world.Send(noise(2 * LONG, 2), 1)
    world.send(noise(LONG, 3), 1)
    MPI.Request.Waitall([world.Isend(noise(length, length), 1) for length in LENGTHS])
    print(pushed / LONG)
else:
    room = np.zeros(LONG + 2, np.uint8)
    world.Recv(room[1:-1], 0)
    assert_same(room, np.pad(noise(LONG, 1), 1))
    try:
        world.Recv(room[1:-1], 0)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_TRUNCATE
    assert_same(room, np.pad(noise(2 * LONG, 2)[:LONG], 1))
    assert_same(world.recv(), noise(LONG, 3))
    rooms = [np.zeros(length, np.uint8) for length in LENGTHS]
    MPI.Request.Waitall([world.Irecv(room, 0) for room in rooms])
    for room in rooms:
        assert_same(room, noise(room.size, room.size))
    print(0)

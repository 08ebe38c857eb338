"""Sends 2.1 GiB as a buffer and as an object."""

import numpy as np

from ompi_py import MPI

world, words, step = MPI.COMM_WORLD, int(2.1 * 2**30) // 8, 1 << 16


def check(incoming):
    assert len(incoming) == words
    for start in range(0, words, step):
        assert (incoming[start : start + step] == np.arange(start, min(start + step, words))).all(), start


if world.rank == 0:
    outgoing = np.arange(words, dtype=np.int64)
    world.Send(outgoing.view(np.uint8), 1)
    request = world.isend(outgoing, 1)
    del outgoing
    request.wait()
else:
    incoming, status = np.zeros(words, np.int64), MPI.Status()
    world.Recv(incoming.view(np.uint8), 0, status=status)
    check(incoming)
    del incoming
    check(world.irecv(source=0).wait())
    print(status.Get_count(MPI.INT64_T) == words)

"""`use_extension.py FOLDER`: calls loops.pyx, which was built there, and holds it against Python's calls."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

sys.path.insert(0, sys.argv[1])
import loops

assert "mpi4py.MPI" not in sys.modules, "importing an extension has started MPI"
from harness.started import MPI, left, native, rank, right, size, world

from ompi_py.compiled.replay import replayed


def collectives_in_python(comm, mine, results, counts, op):
    comm.Bcast(results[0], 1)
    comm.Reduce(mine, results[1], op, 1)
    comm.Allreduce(MPI.IN_PLACE, results[2])
    comm.Scan(mine, results[3])
    comm.Exscan(mine, results[4], op)
    comm.Reduce_scatter_block(mine, results[5, :1])
    comm.Reduce_scatter(mine, results[6, :1], counts)
    comm.Gather(mine[:1], results[7], 1)
    comm.Gatherv(mine[:1], [results[8], counts])
    comm.Scatter(mine, results[9, :1], 1)
    comm.Scatterv([mine, counts, counts, MPI.LONG], results[10, :1])
    comm.Allgather(mine[:1], results[11])
    comm.Allgatherv(mine[:1], [results[12], counts])
    comm.Alltoall(mine, results[13])
    comm.Alltoallv([mine, counts], [results[14], counts])


def results_of(function, comm):
    results = np.full((15, size), rank)
    function(comm, np.arange(size) + 10 * rank, results, np.ones(size, np.intc), MPI.MAX)
    results[4] *= rank > 0
    return results.tolist()


expected = results_of(collectives_in_python, native)
for comm in world, native:
    for rows in 3, 20_000:
        grid = np.zeros((rows, 4))
        grid[:, 0] = np.arange(rows) + rank
        assert loops.shift(comm, grid) == ({"source": left, "tag": 3, "nbytes": rows * 8}, True)
        assert (np.arange(rows) + left == grid[:, 1:].T).all()
    assert results_of(loops.collectives, comm) == expected
    assert results_of(loops.collectives if rank % 2 else collectives_in_python, comm) == expected
    assert bool(replayed) == (comm is native), replayed
for comm in world, native:
    assert loops.complete_in_every_way(comm, left, right) == [0, 0, 0, 0, -1, 2, 2, 1, 1, -1, -1, 1, 1]

with ThreadPoolExecutor(1) as other_thread:
    for pause in [0] * 100 + [0.05]:  # Before its wait, as that begins, and during it.
        unmatched = loops.Unmatched(world)
        waiting = other_thread.submit(unmatched.wait)
        time.sleep(pause)
        unmatched.cancel()
        waiting.result()
with pytest.raises(MPI.Exception, match=r"(?i)request"):
    unmatched.cancel()

long = np.full(2 << 20, rank + 1, np.uint8)  # Between nodes MPI moves it, whoever calls.
(loops.broadcast if rank % 2 else MPI.Comm.Bcast)(world, long)
assert (long == 1).all()

loops.send_in_parallel(world, right, 1)
for tag in range(4):
    world.Recv(np.zeros(1), left, tag)
with pytest.raises(MPI.Exception, match=rf"Send\(\) on rank {rank}: dest 9 is not a rank"):
    loops.send_in_parallel(world, 9, 1)
with pytest.raises(ValueError, match="impossible count -1"):
    loops.send_in_parallel(world, right, -1)
with pytest.raises(TypeError, match=r"Send\(\) needs an MPI.Comm, not str"):
    loops.send_in_parallel("world", right, 1)

field = np.full((4, 5), float(rank))
assert loops.relax(world, field, left, right) == sum(range(size))
assert field[0].tolist() == [left, rank, rank, rank, right]

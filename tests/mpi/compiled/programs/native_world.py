"""Once the world is shared, each of numba-mpi's calls goes on to the library. They run uncompiled here."""

import os
import sys

os.environ["NUMBA_DISABLE_JIT"] = "1"
import numba_mpi as mpi
import numpy as np
from mpi4py import MPI

import ompi_py

world = MPI.COMM_WORLD
ompi_py.install()
mpi.barrier()
assert ompi_py.stats()["collectives"] == {"Barrier": 1}
ompi_py.share(world)
counts = ompi_py.stats()["collectives"]
assert type(sys.modules["numba_mpi.api.send"]._MPI_Send).__module__.startswith("ompi_py")
peer, mine, rows = 1 - world.rank, np.full(2, world.rank + 1.0), np.zeros((8, 2))

for index, complete in enumerate((mpi.wait, mpi.waitall, mpi.waitany, mpi.test, mpi.testall, mpi.testany)):
    _, request = mpi.irecv(rows[index], peer, index)
    world.Send(mine, peer, index)
    while complete(request) in ((0, False), (0, False, MPI.UNDEFINED)) and "test" in complete.__name__:
        pass
for send in mpi.send, lambda *arguments: mpi.wait(mpi.isend(*arguments)[1]):
    request = world.Isend(mine, peer, 7)
    assert mpi.recv(rows[6], peer, 7) == 0
    request.Wait()
    request = world.Irecv(rows[7], peer, 8)
    assert send(mine, peer, 8) == 0
    request.Wait()
assert (rows == peer + 1).all()

rows[:] = 0
assert mpi.sendrecv(mine, peer, rows[0], peer) == mpi.barrier() == mpi.allreduce(mine, rows[1]) == 0
assert mpi.reduce(mine, rows[2], mpi.Operator.MAX, 1) == mpi.gather(mine[:1], rows[3], 1, 1) == 0
assert mpi.allgather(mine[:1], rows[4], 1) == mpi.scatter(mine, rows[5, :1], 1, 1) == mpi.bcast(mine, 1) == 0
at_root = [[2, 2], [1, 2]] if world.rank else [[0, 0]] * 2
assert [*rows[:6].tolist(), mine.tolist()] == [[peer + 1] * 2, [3, 3], *at_root, [1, 2], [2, 0], [2, 2]]
assert ompi_py.stats()["collectives"] == counts
